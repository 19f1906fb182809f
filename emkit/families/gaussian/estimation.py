"""The M-step: from sums, through the prior and the fixed values, to means and covariances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emkit import linalg
from emkit.families.gaussian import guard
from emkit.families.gaussian.held import Held, put
from emkit.families.gaussian.moments import GaussianParams, Moments, Summary, summarize
from emkit.families.gaussian.prior import Prior
from emkit.families.gaussian.slivers import find_slivers
from emkit.families.gaussian.structures import Structure, tie, times
from emkit.families.support import SLIVER
from emkit.protocols import Array, Flaw


def _pooled(summary: Summary) -> Summary:
    counts, means, *moments = summary
    shares = counts / np.add.reduce(counts, -1, keepdims=True)
    return Summary(counts, means, *(tie(m, shares) for m in moments))


class Estimator(NamedTuple):
    """In each method, `counts` is for moments that weigh rows unequally, as Student's t does."""

    structure: Structure
    prior: Prior | None
    held: Held | None

    def summary(self, stats: Moments, counts: Array | None) -> Summary:
        """The best means, and the sample whose plain likelihood the covariances must maximise."""
        summary = summarize(stats, self.structure.diagonal)
        prior, held = self.prior, self.held
        if self.structure.tied and held is None:  # the E-step may keep only the total scatter
            summary = _pooled(summary)
        if prior is None and held is None and counts is None:
            return summary
        mass, means, scatter, squares = summary
        counts = mass if counts is None else counts
        scatter, squares = times(mass, scatter), times(mass, squares)
        if prior is not None:
            share = mass / (mass + prior.shrinkage)
            offsets = means - prior.mean
            scatter += prior.scale + times(share * prior.shrinkage, self._outer(offsets))
            means = means - times(prior.shrinkage / (mass + prior.shrinkage), offsets)
            mass, counts = mass + prior.shrinkage, counts + prior.count
        if held is not None:
            best, means = means, put(held.means, means)
            scatter += times(mass, self._outer(best - means))
        return Summary(counts, means, times(1 / counts, scatter), times(1 / counts, squares))

    def _outer(self, offsets: Array) -> Array:
        return offsets**2 if self.structure.diagonal else offsets[..., None] * offsets[..., None, :]

    def maximize(
        self, stats: Moments, params: GaussianParams, counts: Array | None = None
    ) -> GaussianParams:
        structure, summary = self.structure, self.summary(stats, counts)
        free = self._free(summary, params)
        if free is not None:
            estimate = guard.covariances(structure, free[0], stats.floor, free[1])
            estimate = linalg.diagonal_matrices(estimate) if structure.diagonal else estimate
        if self.held is not None:
            covariances = put(self.held.covariances, params.covariances)
            if free is not None:
                covariances[..., self.held.free, :, :] = estimate
            estimate = covariances
        return GaussianParams(summary.means, estimate, prior=self.prior)

    def _free(self, summary: Summary, params: GaussianParams) -> tuple[Summary, Array] | None:
        """The summary and current covariances of the components that have one to estimate."""
        current = params.covariances
        current = linalg.diagonal(current) if self.structure.diagonal else current
        if self.held is None:
            return summary, current
        free, axis = self.held.free, summary.counts.ndim - 1
        *parts, current = (part.take(free, axis) for part in (*summary, current))
        return (Summary(*parts), current) if len(free) else None

    def flaws(
        self, stats: Moments, params: GaussianParams, counts: Array | None = None
    ) -> Iterator[Flaw]:
        summary = self.summary(stats, counts)
        free = self._free(summary, params)
        if free is None:
            return
        index = slice(None) if self.held is None else self.held.free
        collapsed, slivers = np.zeros((2, *summary.counts.shape), bool)
        collapsed[..., index] = guard.collapsed(self.structure, free[0], stats.floor, free[1])
        yield Flaw(collapsed, guard.COLLAPSED)
        if self.prior is None and params.means.shape[-2] > 1:  # a prior prices slivers itself
            needed = self.structure.rows_needed(len(stats.floor))
            slivers[..., index] = find_slivers(needed, summary.counts, params)[..., index]
            yield Flaw(slivers & ~collapsed, SLIVER, fatal=False)
