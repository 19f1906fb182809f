"""Squared extrapolation."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from emkit.algorithms.extrapolation import Point, accelerate, combine, q_table
from emkit.execution import Limits, Problem, Step


@attrs.frozen
class Squarem:
    """SQUAREM (Varadhan and Roland, 2008), safeguarded so that the objective never falls.

    Two plain steps take the statistics s0 to s1 and s2. With r = s1 - s0 and v = s2 - 2 s1 + s0,
    the jump is to s0 + 2 a r + a^2 v, where a = |r| / |v|.
    """

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        return accelerate(problem, params, limits, _Cycle(problem))


class _Cycle:
    settling = 8  # one long stride stirs up every other direction, and they are quick to recover

    def __init__(self, problem: Problem):
        self.problem, self.longest, self.length = problem, 4.0, 1.0
        self.plain: list[Point] = []

    def forget(self) -> None:
        self.plain = []

    def see(self, point: Point, jump: bool) -> None:
        self.plain = [] if jump else [*self.plain[-1:], point]

    def judge(self, accepted: bool) -> None:
        if not accepted:
            self.longest = max(self.length / 4, 2)
        elif self.length == self.longest:
            self.longest *= 4

    def propose(self) -> Any:
        if len(self.plain) < 2:
            return None
        first, second = self.plain
        stats = [first.before, second.before, second.after]
        params = [first.params, second.params, self.problem.m_step(second.after, second.params)]
        q = q_table(self.problem.model, stats, params)
        r, v = np.diff(np.diff(q[:2, :2]), axis=0).item(), np.diff(np.diff(q, 2), 2, 0).item()
        if not r > max(v, 0):
            return None
        a = self.length = min(np.sqrt(r / v) if v > 0 else np.inf, self.longest)
        return combine(stats, [(1 - a) ** 2, 2 * a * (1 - a)])
