"""The three equations of a model, and the way from parameters to their values and back.

A single sequence cannot tell how widely first states vary, and a free `initial_covariance` lets
the likelihood grow without bound. `tied` parameters take the first state to be `initial_mean` plus
the transition noise of k steps, which is enough to reach every direction that it ever reaches.
Those steps are further uses of the transition equation, whose last regressor flags the first
state; the initial equation then has none.
"""

from typing import Any

import attrs
import numpy as np

from emkit import tree
from emkit.models.state_space.equation import Equation, Evidence, Sums, Values, symmetric
from emkit.models.state_space.params import StateSpaceParams
from emkit.protocols import Array


@attrs.frozen(eq=False)
class StateSpaceFrame:
    """What the model learns from the training data before it fits."""

    variances: Array  # (d,): rough, and positive
    jitter: Array  # (d,): about half the variance of each output's change in one step
    equations: tuple[Equation, ...]  # initial, transition, observation


@attrs.frozen(eq=False)
class StateSpaceStats:
    sums: tuple[Sums, ...]  # for each equation
    frame: StateSpaceFrame = tree.static()

    @classmethod
    def of(cls, evidence: Any, params: StateSpaceParams, frame: StateSpaceFrame) -> StateSpaceStats:
        first, moves, outputs = evidence
        if params.tied:
            moves = tree.add(moves, _run_in(first, params))
            first = tree.map(np.zeros_like, first)
        parts = frame.equations, (first, moves, outputs), unpack(params)
        return cls(tuple(map(Equation.sums, *parts, strict=True)), frame)

    def parts(self, params: StateSpaceParams) -> list[tuple[Equation, Sums, Values]]:
        return list(zip(self.frame.equations, self.sums, unpack(params), strict=True))


def unpack(params: StateSpaceParams) -> tuple[Values, Values, Values]:
    moves = np.column_stack([params.transition, params.drift, params.initial_mean])
    return (
        Values(params.initial_mean[:, None], params.initial_covariance),
        Values(moves, params.transition_covariance),
        Values(np.column_stack([params.observation, params.offset]), params.observation_covariance),
    )


def pack(values: Any, tied: bool) -> StateSpaceParams:
    (mean, initial), (moves, noise), (outputs, output_noise) = values
    return StateSpaceParams(
        transition=moves[:, :-2],
        drift=moves[:, -2],
        transition_covariance=noise,
        observation=outputs[:, :-1],
        observation_covariance=output_noise,
        offset=outputs[:, -1],
        initial_mean=(moves if tied else mean)[:, -1],
        initial_covariance=symmetric(_spreads(moves[:, :-2], noise)[-1]) if tied else initial,
        tied=tied,
    )


def _spreads(transition: Array, noise: Array) -> list[Array]:
    """The covariance that 0, 1, ..., k steps build up."""
    spreads = [np.zeros_like(noise)]
    for _ in noise:
        spreads.append(transition @ spreads[-1] @ transition.T + noise)
    return spreads


def _run_in(first: Evidence, params: StateSpaceParams) -> Evidence:
    """Carry the evidence on the first state back through the k unseen steps that lead to it."""
    a, k = params.transition, len(params.transition)
    spreads = _spreads(a, params.transition_covariance)[:-1]
    moments, by_coefficients = np.zeros((k + 2, k + 2)), np.zeros((k, k + 2))
    moments[-1, -1], by_coefficients[:, -1:] = first.n, first.by_coefficients
    moments[-1, :k] = moments[:k, -1] = spreads[-1] @ a.T @ by_coefficients[:, -1]
    gradient, by_covariance = first.by_covariance, np.zeros((k, k))
    for spread in reversed(spreads):
        by_covariance += gradient
        by_coefficients[:, :k] += 2 * gradient @ a @ spread
        gradient = a.T @ gradient @ a
        moments[:k, :k] += first.n * spread + 2 * spread @ gradient @ spread
    return Evidence(k * first.n, moments, by_coefficients, by_covariance, first.precision)
