"""Reduce each step's d outputs, some of them missing, to at most k with unit noise.

Whiten the outputs, and take the QR decomposition of the whitened observation matrix: B U. Then
z = B'y is U x plus standard normal noise, and the rest of y says nothing about the state
(Jungbacker and Koopman, 2015). The filter's cost no longer depends on d.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emkit import linalg
from emkit.data import Sequences
from emkit.linalg import LOG_2PI
from emkit.models.linear import patterns
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.scan import apply
from emkit.protocols import Array


class Series(NamedTuple):
    """Sequences end to end, with their p distinct patterns of missing cells."""

    y: Array  # (n, d)
    starts: NDArray[np.intp]
    seen: NDArray[np.bool_]  # (p, d)
    pattern: NDArray[np.intp]  # (n,)
    frame: Any

    @classmethod
    def of(cls, data: Sequences) -> Series:
        return cls(data.rows.x, data.starts, *patterns(data.rows), data.rows.frame)


class _Group(NamedTuple):
    steps: Any
    basis: Array  # (steps, d, m + r): m directions that the missing cells hide, then B
    hidden: int  # m


class Outputs:
    """The reduced outputs `z` (n, r) and their matrices `u` (n, r, k), where r = min(d, k).

    `loglik` is the part of the log-likelihood that z leaves out.
    """

    def __init__(self, series: Series, params: StateSpaceParams):
        (n, d), k = series.y.shape, len(params.transition)
        noise, seen = params.observation_covariance, series.seen
        self.whitener, log_det = linalg.whitener(noise)
        # A missing cell is simply blanked if its noise is independent of the others'. Otherwise it
        # is an unknown, whose direction among the whitened outputs is projected out.
        independent = np.count_nonzero(noise) == d
        hidden = ~seen & seen.any(1, keepdims=True) & (not independent)
        self.kept = (seen | hidden)[series.pattern]
        self.rest = np.where(seen[series.pattern], series.y - params.offset, 0) @ self.whitener.T
        if independent:
            self.loglik = -0.5 * self.kept.sum(0) @ np.log(linalg.diagonal(noise))
        else:
            self.loglik = -0.5 * log_det * self.kept[:, 0].sum()

        self.z, self.u = np.zeros((n, min(d, k))), np.zeros((n, min(d, k), k))
        self.groups: list[_Group] = []
        whitened = self.whitener @ params.observation
        for m, members, steps, own in _by_count(hidden.sum(1), series.pattern):
            unknowns = self.whitener.T[np.nonzero(hidden[members])[1]].reshape(len(members), m, d)
            design = [unknowns.mT, (seen | hidden)[members, :, None] * whitened]
            basis, upper = (part[own] for part in np.linalg.qr(np.concatenate(design, 2)))
            along, r = apply(basis.mT, self.rest[steps]), upper.shape[1] - m
            self.rest[steps] -= apply(basis, along)
            self.z[steps, :r], self.u[steps, :r] = along[:, m:], upper[:, m:, m:]
            self.loglik -= np.log(np.abs(linalg.diagonal(upper)[:, :m])).sum()
            self.groups.append(_Group(steps, basis, m))
        n_cells = np.bincount(series.pattern) @ seen.sum(1)
        self.loglik -= 0.5 * (np.vdot(self.rest, self.rest) + n_cells * LOG_2PI)

    def expand(self, pulls: Array, precisions: Array, links: Array) -> tuple[Array, Array, Array]:
        """Carry what the smoother found about the noise of z back to the noise of y.

        `pulls` (n, r) become (n, d); `precisions` (n, r, r) and `links` (n, r, k) are also summed
        over the steps, to (d, d) and (d, k).
        """
        d, whitener = len(self.whitener), self.whitener
        pull, precision = self.rest.copy(), np.diag(self.kept.sum(0) * 1.0)
        link = np.zeros((d, links.shape[2]))
        for steps, basis, m in self.groups:
            own, r = basis[..., m:], basis.shape[2] - m
            pull[steps] += apply(own, pulls[steps, :r])
            removed = basis.copy()
            removed[..., m:] -= own @ precisions[steps, :r, :r]
            precision -= np.tensordot(removed, basis, ([0, 2], [0, 2]))
            link += np.tensordot(own, links[steps, :r], ([0, 2], [0, 1]))
        return pull @ whitener, whitener.T @ precision @ whitener, whitener.T @ link


def _by_count(
    counts: NDArray[Any], pattern: NDArray[np.intp]
) -> Iterator[tuple[int, Any, Any, Any]]:
    """For each count: its patterns, its steps, and each such step's place among those patterns."""
    for m in np.unique(counts):
        members = np.flatnonzero(counts == m)
        steps = slice(None) if len(members) == len(counts) else np.flatnonzero(counts[pattern] == m)
        yield int(m), members, steps, np.searchsorted(members, pattern[steps])
