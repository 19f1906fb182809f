"""The half of the Kalman smoother that the observed values do not enter: covariances and gains.

They depend on a step only through its *kind*: its pattern of missing cells, and whether it starts
a sequence. Within a long run of one kind they settle, and the middle of the run is skipped.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emkit import linalg
from emkit.models.state_space.equation import symmetric
from emkit.models.state_space.scan import damping, lyapunov, riccati, transposed
from emkit.protocols import Array

type Index = NDArray[np.intp]
MARGIN = 64  # steps kept at each end of a run, at the first try


class Kinds(NamedTuple):
    """For each kind of step: x = slopes @ previous + noise, and z = u @ x + standard noise."""

    slopes: Array
    noises: Array
    u: Array


class Update(NamedTuple):
    """What seeing z does to a state whose covariance is P."""

    whitener: Array  # W, with W'W the inverse of U P U' + I
    log_det: Array
    seen: Array  # W U
    gain: Array  # K
    keep: Array  # I - K U
    covariance: Array

    @classmethod
    def of(cls, prior: Array, u: Array) -> Update:
        spread = u @ prior
        whitener, log_det = linalg.whitener(spread @ transposed(u) + np.eye(u.shape[1]))
        whitener = np.ascontiguousarray(whitener)
        gain = transposed(whitener @ spread) @ whitener
        keep = np.eye(u.shape[2]) - gain @ u
        # Joseph's form: a sum of squares, where P - K U P could round to less than zero.
        covariance = keep @ prior @ transposed(keep) + gain @ transposed(gain)
        return cls(whitener, log_det, whitener @ u, gain, keep, covariance)

    def precision(self, curvature: Array) -> Array:
        """The log-likelihood's curvature in the mean before the update, from that after it."""
        kept: Array = transposed(self.keep) @ curvature @ self.keep
        seen: Array = transposed(self.seen) @ self.seen
        return seen + kept


class Gains(NamedTuple):
    """A matrix for each step. The last four are what `Evidence` needs of the two noises."""

    update: Update
    prior: Array  # the state's covariance given the steps before
    onward: Array  # how the filtered mean moves with the one before
    smoothed: Array  # the state's covariance given all the steps
    precision: Array
    link: Array
    z_precision: Array
    z_link: Array


def gains(kinds: Kinds, kind: Index) -> tuple[Gains, Index]:
    """The gains of some of the steps, and for every step the one of those that stands for it."""
    n, margin = len(kind), MARGIN
    firsts = np.flatnonzero(np.diff(kind, prepend=-1))
    lengths = np.diff(firsts, append=n)
    position, length = np.arange(n) - np.repeat(firsts, lengths), np.repeat(lengths, lengths)
    while True:
        kept = (position <= margin) | (position >= length - margin)
        if kept.mean() > 0.6:
            return _gains(kinds, kind), np.arange(n)
        found, index = _gains(kinds, kind[kept]), np.cumsum(kept) - 1
        middles = index[firsts[lengths > 2 * margin + 1] + margin]
        if all(
            _is_small(matrices[middles + shift] - matrices[middles], matrices[middles], 1e-11)
            for matrices, shift in ((found.prior, -margin // 2), (found.precision, margin // 2))
        ):
            return found, index
        margin *= 6


def _gains(kinds: Kinds, kind: Index) -> Gains:
    alone = Update.of(kinds.noises, kinds.u)
    seen = alone.seen @ kinds.slopes
    steps = alone.keep @ kinds.slopes, alone.covariance, transposed(seen) @ seen
    before, after = riccati(*(part[kind] for part in steps))
    slopes, noises, u = (part[kind] for part in kinds)

    # Pairing loses digits if some output is nearly free of noise. Its result then fails the plain
    # recursion. A Newton step mends slight defects; after gross ones the steps are taken singly.
    for attempt in range(3):
        carried = slopes @ before
        prior = carried @ transposed(slopes) + noises
        update = Update.of(prior, u)
        onward, defects = update.keep @ slopes, update.covariance[:-1] - before[1:]
        if attempt == 2 or _is_small(defects, prior[:-1], 1e-10 if attempt else 1e-13):
            break
        if attempt:
            before, after = _one_by_one(slopes, noises, u), np.zeros_like(after)
        else:
            before[1:] += lyapunov(onward[:-1], defects)

    # `curvature` is that of the later steps' log-likelihood in the filtered mean.
    damp = damping(update.covariance, after)
    curvature = after @ damp
    precision = update.precision(curvature)
    if attempt:
        defects = (transposed(slopes) @ precision @ slopes)[1:] - curvature[:-1]
        mend = lyapunov(transposed(onward[:0:-1]), defects[::-1])[::-1]
        curvature[:-1] += mend
        damp[:-1] -= update.covariance[:-1] @ mend
        precision = update.precision(curvature)

    back = transposed(update.gain)
    z_precision = transposed(update.whitener) @ update.whitener + back @ curvature @ update.gain
    smoothed, link, z_link = damp @ update.covariance, precision @ carried, back @ transposed(damp)
    return Gains(update, prior, onward, smoothed, precision, link, z_precision, z_link)


def _one_by_one(slopes: Array, noises: Array, u: Array) -> Array:
    """The textbook filter's covariance before each step."""
    before = np.zeros_like(noises)
    for t in range(len(before) - 1):
        prior = slopes[t] @ before[t] @ slopes[t].T + noises[t]
        before[t + 1] = symmetric(Update.of(prior[None], u[t, None]).covariance[0])
    return before


def _is_small(errors: Array, beside: Array, share: float) -> bool:
    """Whether `errors` are a small share of the positive semi-definite matrices `beside` them."""
    return bool((errors**2 <= share**2 * np.einsum("nii,njj->nij", beside, beside)).all())
