"""The Kalman smoother, for all the steps at once.

It smooths the noises as well as the states (Durbin and Koopman, 2012, chapter 4). A noise with
covariance S has the posterior mean S pull and the posterior covariance S - S precision S. No
covariance of the state is inverted, so they may be singular.
"""

from typing import NamedTuple

import numpy as np

from emkit import linalg
from emkit.models.state_space.equation import Evidence
from emkit.models.state_space.outputs import Outputs, Series
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.scan import affine, apply, damping, lyapunov, riccati, transposed
from emkit.protocols import Array

NEWTON_STEPS = 2


class Smoothed(NamedTuple):
    loglik: float
    means: Array  # (n, k)
    covariances: Array  # (n, k, k)
    pulls: Array  # (n, d), of the observation noise
    evidence: tuple[Evidence, Evidence, Evidence]  # on the start, the transitions and the outputs


class _Update(NamedTuple):
    """What seeing z = U x + standard noise does to a state with covariance P."""

    whitener: Array  # W, with W'W the inverse of U P U' + I
    log_det: Array
    seen: Array  # W U
    gain: Array  # K
    keep: Array  # I - K U
    covariance: Array

    @classmethod
    def of(cls, prior: Array, u: Array) -> "_Update":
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
        return transposed(self.seen) @ self.seen + transposed(self.keep) @ curvature @ self.keep


def smooth(series: Series, params: StateSpaceParams) -> Smoothed:
    outputs, starts = Outputs(series, params), series.starts
    z, u, (n, _, k) = outputs.z, outputs.u, outputs.u.shape

    # A new sequence is a step that forgets the state, so all of them are smoothed as one.
    slopes = np.repeat(params.transition[None], n, 0)
    noises = np.repeat(params.transition_covariance[None], n, 0)
    shifts = np.repeat(params.drift[None], n, 0)
    slopes[starts], noises[starts], shifts[starts] = (
        0,
        params.initial_covariance,
        params.initial_mean,
    )

    # Covariances depend on a step only through its pattern and on whether it starts a sequence.
    kinds = 2 * series.pattern
    kinds[starts] += 1
    _, examples, kind = np.unique(kinds, return_index=True, return_inverse=True)
    alone = _Update.of(noises[examples], u[examples])
    seen = alone.seen @ slopes[examples]
    steps = alone.keep @ slopes[examples], alone.covariance, transposed(seen) @ seen
    before, after = riccati(*(part[kind] for part in steps))

    # Forwards: the filter. The pairing loses digits if some output is nearly free of noise. Its
    # result then fails the plain recursion slightly, and a Newton step on the defects mends it.
    for attempt in range(NEWTON_STEPS + 1):
        carried = slopes @ before
        prior = carried @ transposed(slopes) + noises
        update = _Update.of(prior, u)
        onward, defects = update.keep @ slopes, update.covariance[:-1] - before[1:]
        exact = defects**2 <= 1e-26 * np.einsum("nii,njj->nij", prior[:-1], prior[:-1])
        if attempt == NEWTON_STEPS or exact.all():
            break
        before[1:] += lyapunov(onward[:-1], defects)
    filtered = affine(onward, apply(update.keep, shifts) + apply(update.gain, z))
    predicted = shifts
    predicted[1:] += apply(slopes[1:], filtered[:-1])
    surprises = apply(update.whitener, z - apply(u, predicted))
    loglik = outputs.loglik - 0.5 * (update.log_det.sum() + np.vdot(surprises, surprises))

    # Backwards: `later` is the gradient of the later steps' log-likelihood in the filtered mean.
    own = apply(update.seen.mT, surprises)
    later = np.zeros((n, k))
    later[:-1] = affine(transposed(onward[::-1]), apply(slopes.mT, own)[::-1])[-2::-1]
    damp = damping(update.covariance, after)
    curvature, gains = after @ damp, transposed(update.gain)
    precisions = update.precision(curvature)
    if attempt:
        defects = (slopes.mT @ precisions @ slopes)[1:] - curvature[:-1]
        mend = lyapunov(transposed(onward[:0:-1]), defects[::-1])[::-1]
        curvature[:-1] += mend
        damp[:-1] -= update.covariance[:-1] @ mend
        precisions = update.precision(curvature)
    means, covariances = filtered + apply(update.covariance, later), damp @ update.covariance

    # The noise that enters each state, and the noise on each output.
    pulls = own + apply(update.keep.mT, later)
    y_pulls, y_precision, link = outputs.expand(
        apply(update.whitener.mT, surprises) - apply(gains, later),
        transposed(update.whitener) @ update.whitener + gains @ curvature @ update.gain,
        gains @ transposed(damp),
    )

    regressors = np.column_stack([means, np.ones(n)])
    first = Evidence.of(pulls[starts], precisions[starts].sum(0), np.ones((len(starts), 1)))
    later_steps = np.delete(np.arange(n), starts)
    transition = Evidence.of(
        pulls[later_steps],
        precisions[later_steps].sum(0),
        np.column_stack([regressors[later_steps - 1], np.zeros(len(later_steps))]),
        covariances[later_steps - 1].sum(0),
        (precisions @ carried).sum(0),
    )
    observation = Evidence.of(y_pulls, y_precision, regressors, covariances.sum(0), link)
    return Smoothed(float(loglik), means, covariances, y_pulls, (first, transition, observation))
