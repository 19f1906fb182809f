"""Classification EM."""

from collections.abc import Iterator
from typing import Any

import attrs

from emkit.execution import Limits, Problem, Step


@attrs.frozen
class CEM:
    """Classification EM (Celeux and Govaert, 1992): the E-step takes the most probable z.

    It climbs the classification likelihood, max over z of log p(x, z), not the likelihood.
    """

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        while True:
            step = problem.e_step(params, lambda posterior, rng: posterior.mode())
            yield step
            params = problem.m_step(step.stats, params)
