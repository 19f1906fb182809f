"""What an algorithm is, and the textbook one."""

from collections.abc import Iterator
from typing import Any, Protocol

import attrs

from emkit.execution import Limits, Problem, Step


class Algorithm(Protocol):
    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        """Yield the step at `params`, then one step for each iteration.

        Go on for ever, or mark the last step `final`. The runner checks, records and stops.
        """


@attrs.frozen
class EM:
    """Plain Expectation-Maximization (Dempster, Laird and Rubin, 1977)."""

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        while True:
            step = problem.e_step(params)
            yield step
            params = problem.m_step(step.stats, params)
