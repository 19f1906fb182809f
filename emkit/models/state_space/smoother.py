"""The Kalman smoother, for all the steps at once.

It smooths the noises as well as the states (Durbin and Koopman, 2012, chapter 4). A noise with
covariance S has the posterior mean S pull and the posterior covariance S - S precision S. No
covariance of the state is inverted, so they may be singular.
"""

from typing import Any, NamedTuple

import numpy as np

from emkit.models.state_space.equation import Evidence
from emkit.models.state_space.gains import Kinds, gains
from emkit.models.state_space.outputs import Outputs, Series
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.scan import affine, apply, transposed
from emkit.protocols import Array


class Smoothed(NamedTuple):
    loglik: float
    means: Array  # (n, k)
    covariances: Array  # (n, k, k)
    pulls: Array  # (n, d), of the observation noise
    evidence: tuple[Evidence, Evidence, Evidence]  # on the start, the transitions and the outputs


def smooth(series: Series, params: StateSpaceParams) -> Smoothed:
    outputs, starts = Outputs(series, params), series.starts
    z, u, (n, _, k) = outputs.z, outputs.u, outputs.u.shape

    # A new sequence is a step that forgets the state, so all of them are smoothed as one.
    moves = np.ones(n, bool)
    moves[starts] = False
    _, examples, kind = np.unique(2 * series.pattern + moves, True, True)
    moving = moves[examples, None, None]
    noises = np.where(moving, params.transition_covariance, params.initial_covariance)
    found, index = gains(Kinds(moving * params.transition, noises, u[examples]), kind)
    whitener, log_det, seen, gain, keep, covariance = (part.take(index, 0) for part in found.update)
    onward, transition = found.onward.take(index, 0), params.transition

    # Forwards: the filter.
    predicted = np.where(moves[:, None], params.drift, params.initial_mean)
    filtered = affine(onward, apply(keep, predicted) + apply(gain, z))
    predicted[1:] += filtered[:-1] @ transition.T * moves[1:, None]
    surprises = apply(whitener, z - apply(u, predicted))
    loglik = outputs.loglik - 0.5 * (log_det.sum() + np.vdot(surprises, surprises))

    # Backwards: `later` is the gradient of the later steps' log-likelihood in the filtered mean.
    own, later = apply(seen.mT, surprises), np.zeros((n, k))
    later[:-1] = affine(transposed(onward[::-1]), (own @ transition * moves[:, None])[::-1])[-2::-1]
    means, covariances = filtered + apply(covariance, later), found.smoothed.take(index, 0)

    # The noise that enters each state, and the noise on each output.
    pulls = own + apply(keep.mT, later)
    z_pulls = apply(whitener.mT, surprises) - apply(gain.mT, later)
    y_pulls, y_precision, y_link = outputs.expand(
        z_pulls, found.z_precision.take(index, 0), found.z_link.take(index, 0)
    )

    def total(matrices: Array, steps: Any) -> Array:
        counts = np.bincount(index[steps], minlength=len(matrices))
        return np.asarray(counts @ matrices.reshape(-1, k * k)).reshape(k, k)

    regressors, steps = np.column_stack([means, np.ones(n)]), np.flatnonzero(moves)
    previous = np.column_stack([regressors[steps - 1], np.zeros(len(steps))])
    sums = total(found.smoothed, steps - 1), total(found.link, steps)
    evidence = (
        Evidence.of(pulls[starts], total(found.precision, starts), np.ones((len(starts), 1))),
        Evidence.of(pulls[steps], total(found.precision, steps), previous, *sums),
        Evidence.of(y_pulls, y_precision, regressors, total(found.smoothed, ...), y_link),
    )
    return Smoothed(float(loglik), means, covariances, y_pulls, evidence)
