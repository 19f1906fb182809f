"""Starts, from a guess at the states."""

from typing import Any

import numpy as np
from numpy.random import Generator

from emkit.data.sequences import Sequences
from emkit.models.state_space.equation import Values
from emkit.models.state_space.fixed import is_singular
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.stats import StateSpaceFrame, pack
from emkit.protocols import Array

STEPS = 20_000  # enough for any start


def jitter(data: Sequences, variances: Array) -> Array:
    """Half the mean square of each column's changes: its noise, without its slow drift."""
    owner = np.repeat(np.arange(len(data)), data.lengths)
    result = variances.copy()
    for j, column in enumerate(data.rows.x.T):
        seen = ~np.isnan(column)
        changes = np.diff(column[seen])[np.diff(owner[seen]) == 0]
        if changes.any():
            result[j] = np.mean(changes**2) / 2
    return result


def guess(
    data: Sequences, known: dict[str, Array], rng: Generator | None, tie: bool = False
) -> StateSpaceParams:
    """Regressions on guessed states, with the fixed values put in; at random if given `rng`.

    They are tied, where `known` allows it, if there is one sequence or if asked to `tie`.
    """
    frame: StateSpaceFrame = data.rows.frame
    first, _, outputs = frame.equations
    k, scale = len(first.base), np.sqrt(frame.variances)
    y = _filled(data.rows.x[:STEPS] - outputs.base[:, -1])
    steps, starts = np.arange(len(y)), data.starts[data.starts < len(y)]
    low = np.repeat(data.starts, data.lengths)[:STEPS]
    high = np.minimum(low + np.repeat(data.lengths, data.lengths)[:STEPS], len(y)) - 1

    def wobble(size: int) -> Any:
        return 1.0 if rng is None else np.exp(rng.normal(0, 1.5, size))

    if "observation" in known:
        observation = known["observation"]
        states = (y / scale) @ np.linalg.pinv(observation / scale[:, None]).T
        reach = (observation**2 / frame.jitter[:, None]).sum(0)  # zero for a state that is not seen
        least = 1 / np.where(reach > 0, reach, 10 * reach.max() or 1)
    else:
        horizon = -(-2 * k // len(scale)) + (1 if rng is None else int(rng.integers(8)))
        window = np.clip(
            steps[:, None] + np.arange(1 - horizon, horizon + 1), low[:, None], high[:, None]
        )
        states = _predictive(y / scale, window, k, rng)
        observation, least = _regress(y, states), np.ones(k)

    later = steps[steps > low]
    transition = known.get("transition", _regress(states[later], states[later - 1]))
    if "transition" not in known:
        if rng is not None or "observation" in known:
            # Couple the states: one that the outputs cannot reach would never come to life.
            chance = np.eye(k, k, 1) if rng is None else rng.normal(size=(k, k))
            transition = transition + 0.3 * chance * np.sqrt(least[:, None] / least / k)
        transition = transition / max(1, np.abs(np.linalg.eigvals(transition)).max())
    changes = states[later] - states[later - 1] @ transition.T
    noise = (changes**2).sum(0) / max(len(later), 1) / 2
    noise = least / 2 if "observation" in known else np.maximum(noise, 1e-6)
    unexplained = np.mean((y - states @ observation.T) ** 2, 0)
    output_noise = np.maximum(unexplained, 0.3 * frame.jitter) * wobble(len(scale))

    noise = noise * wobble(k)
    mean = known.get("initial_mean", states[starts].mean(0))
    spread = noise + np.mean((states[starts] - mean) ** 2, 0) + least
    moves = np.column_stack([transition, known.get("drift", np.zeros(k)), mean])
    readings = np.column_stack([observation, outputs.base[:, -1]])
    values = (
        Values(mean[:, None], _completed(known.get("initial_covariance"), spread)),
        Values(moves, _completed(known.get("transition_covariance"), noise)),
        Values(readings, _completed(known.get("observation_covariance"), output_noise)),
    )
    tied = (tie or len(data) == 1) and not {"initial_mean", "initial_covariance"} & known.keys()
    return pack(values, tied and not is_singular(known.get("transition_covariance")))


def _predictive(y: Array, window: Any, k: int, rng: Generator | None) -> Array:
    """The k combinations of the recent past that best predict the near future, with unit spread.

    This is the idea of subspace identification (Van Overschee and De Moor, 1994).
    """
    y = y @ np.linalg.eigh(y.T @ y)[1][:, -2 * k - 2 :]
    past, future = (y[half].reshape(len(y), -1) for half in np.split(window, 2, 1))
    targets = np.hstack([y, future])
    weights = _regress(targets, past)
    expected = past @ weights.T
    vectors = np.linalg.eigh(expected.T @ expected)[1][:, ::-1]
    if rng is not None:  # the last state is any mixture of those that come next
        following = vectors[:, k - 1 : k + 2]
        vectors[:, k - 1] = following @ rng.normal(size=int(following.shape[1]))
    states = expected @ vectors[:, :k]
    return np.asarray(states / np.maximum(np.sqrt(np.mean(states**2, 0)), 1e-8))


def _regress(targets: Array, regressors: Array) -> Array:
    """The coefficients, with a slight ridge so that too few steps are no error."""
    gram = regressors.T @ regressors
    ridge = np.diag(np.where(np.diag(gram) > 0, 1e-8 * np.diag(gram), 1))
    return np.asarray(np.linalg.solve(gram + ridge, regressors.T @ targets).T, dtype=float)


def _filled(y: Array) -> Array:
    """`y`, with straight lines across its gaps."""
    steps = np.arange(len(y))
    for column in y.T:
        seen = ~np.isnan(column)
        if not seen.all():
            column[:] = np.interp(steps, steps[seen], column[seen]) if seen.any() else 0
    return y


def _completed(known: Array | None, variances: Array) -> Array:
    own = np.diag(variances)
    return own if known is None else np.where(np.isnan(known), own, known)
