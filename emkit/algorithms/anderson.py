"""Anderson acceleration."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from attrs import validators

from emkit import tree
from emkit.algorithms.extrapolation import Point, accelerate, combine, q_table
from emkit.execution import Limits, Problem, Step

FIRST, GROWTH = 4, 4  # the moves remembered at first, and the steps that earn one more
CELLS = 40_000  # in all the moves together: with more, a jump could cost more than a pass


@attrs.frozen
class Anderson:
    """EM with Anderson (1965) acceleration, safeguarded so that the objective never falls.

    By Fisher's identity, the change that one EM step makes to the statistics is the objective's
    gradient. The last few moves therefore give a quadratic model of the objective on their
    span. Each jump is a Newton step on that model, within a trust region, and then an EM step.
    It takes one pass.

    Parameters
    ----------
    memory : int
        The most moves to use. A run begins with four, and takes more as it proves slow: old moves
        mislead while the fit is far away, but near the end each slow direction needs one.
    """

    memory: int = attrs.field(default=16, validator=[validators.instance_of(int), validators.ge(1)])

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        return accelerate(problem, params, limits, _Secants(problem.model, self.memory))


class _Secants:
    settling = 0

    def __init__(self, model: Any, memory: int):
        self.model, self.memory, self.age = model, memory, 0
        self.radius = self.length = 0.0  # of the trust region, and of the last jump
        self.forget()

    def forget(self) -> None:
        self.points: list[Point] = []
        self.q = np.empty((0, 2, 0))  # [i, before or after, j]: Q of point i at the params of j

    def see(self, point: Point, jump: bool) -> None:
        self.points.append(point)
        if not self.age:
            size = tree.flatten(point.after).size
            self.memory = min(self.memory, max(min(size, CELLS // max(size, 1)), FIRST))
        self.age += 1
        if len(self.points) > 1 + min(max(self.age // GROWTH, FIRST), self.memory):
            self.points, self.q = self.points[1:], self.q[1:, :, 1:]

    def judge(self, accepted: bool) -> None:
        self.radius = max(self.radius, 2 * self.length) if accepted else self.length / 3

    def propose(self) -> Any:
        if len(self.points) < 2:
            return None
        self._complete_table()
        # Pair everything with the moves of the parameters, from the last point to each other one.
        paired = self.q[..., :-1] - self.q[..., -1:]
        before, change = paired[:, 0], paired[:, 1] - paired[:, 0]
        complete = before[:-1] - before[-1]  # the complete-data information on the moves
        observed = change[-1] - change[:-1]  # the observed information
        if not np.isfinite(observed).all():
            return None
        lengths, axes = np.linalg.eigh(complete + complete.T)
        if lengths[-1] <= 0:
            return None
        independent = lengths > 1e-10 * lengths[-1]
        basis = axes[:, independent] / np.sqrt(lengths[independent])
        # Along each direction, plain EM covers the share `speed` of the way in a step. Where the
        # objective curves upward that is negative, and Newton's step would head for the saddle.
        speeds, directions = np.linalg.eigh(basis.T @ (observed + observed.T) @ basis)
        basis = basis @ directions
        slopes = 2 * change[-1] @ basis
        plain = np.abs(slopes).max()  # the length of a plain step
        self.radius = max(self.radius, plain) if self.radius else 20 * plain
        strides = (slopes / (np.abs(speeds) + 1e-12)).clip(-self.radius, self.radius)
        self.length = np.abs(strides).max()
        return combine([point.after for point in self.points], basis @ strides)

    def _complete_table(self) -> None:
        n, known = len(self.points), len(self.q)
        if known == n:
            return
        stats = [s for point in self.points for s in (point.before, point.after)]
        params = [point.params for point in self.points]
        q = np.empty((2 * n, n))
        q[:, known:] = q_table(self.model, stats, params[known:])
        if known:
            q[: 2 * known, :known] = self.q.reshape(2 * known, known)
            q[2 * known :, :known] = q_table(self.model, stats[2 * known :], params[:known])
        self.q = q.reshape(n, 2, n)
