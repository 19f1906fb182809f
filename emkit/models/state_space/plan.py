"""The three equations of a model on its training data, and the steps that involve them all."""

from typing import Any

import attrs
import numpy as np

from emkit import tree
from emkit.models.linear import Frame
from emkit.models.state_space.equation import Equation, Evidence, Sums, Values
from emkit.models.state_space.params import StateSpaceParams
from emkit.protocols import Array


@attrs.frozen(eq=False)
class Plan:
    frame: Frame
    jitter: Array  # (d,): about half the variance of each output's change in one step
    equations: tuple[Equation, ...]  # initial, transition, observation

    def stats(self, evidence: tuple[Evidence, ...], params: StateSpaceParams) -> "StateSpaceStats":
        parts = zip(self.equations, evidence, unpack(params), strict=True)
        return StateSpaceStats(tuple(Equation.sums(*part) for part in parts), self)


@attrs.frozen(eq=False)
class StateSpaceStats:
    sums: tuple[Sums, ...]  # for each equation
    plan: Plan = tree.static()

    def parts(self, params: StateSpaceParams) -> list[tuple[Equation, Sums, Values]]:
        return list(zip(self.plan.equations, self.sums, unpack(params), strict=True))


def unpack(params: StateSpaceParams) -> tuple[Values, Values, Values]:
    return (
        Values(params.initial_mean[:, None], params.initial_covariance),
        Values(params.transition, params.transition_covariance),
        Values(np.column_stack([params.observation, params.offset]), params.observation_covariance),
    )


def pack(values: Any, tied: bool) -> StateSpaceParams:
    (mean, initial), (transition, noise), (outputs, output_noise) = values
    return StateSpaceParams(
        transition=transition,
        transition_covariance=noise,
        observation=outputs[:, :-1],
        observation_covariance=output_noise,
        offset=outputs[:, -1],
        initial_mean=mean[:, 0],
        initial_covariance=noise if tied else initial,
        tied=tied,
    )


def m_step(stats: StateSpaceStats, params: StateSpaceParams) -> StateSpaceParams:
    fitted, scatters, sums = [], [], list(stats.sums)
    for equation, own, previous in stats.parts(params):
        fitted.append(equation.coefficients(own, previous.coefficients))
        scatters.append(equation.scatter(own, fitted[-1]))
    if params.tied:  # the first state's noise is then one more draw of the transition noise
        scatters[1] = scatters[0] + scatters[1]
        sums[1] = sums[1]._replace(n=sums[0].n + sums[1].n, tt=sums[0].tt + sums[1].tt)
    covariances = [
        equation.covariance(scatter, own, previous.covariance)
        for (equation, _, previous), scatter, own in zip(
            stats.parts(params), scatters, sums, strict=True
        )
    ]
    return pack(zip(fitted, covariances, strict=True), params.tied)
