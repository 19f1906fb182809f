"""What the accelerators share: when to jump, and the safeguard on a jump.

They extrapolate statistics, not parameters. `m_step` then turns the result into parameters that
respect every simplex, tie and fixed value, with no code from the model's author.
"""

import contextlib
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from emkit import tree
from emkit.algorithms.em import EM
from emkit.execution import Limits, Problem, Step
from emkit.protocols import Array
from emkit.stopping import NOISE, SLOWEST

PATIENCE = 5  # the first plain steps gain the most, and show how fast EM is
# Jumping pays if EM has more steps than this to go. It costs a few M-steps' work, which is
# much on small data and nothing on large.
WORTHWHILE_SMALL, WORTHWHILE_LARGE = 40, 8


class Point(NamedTuple):
    """One turn of the map that EM iterates: statistics, their M-step, and the E-step there."""

    before: Any
    params: Any
    after: Any


class Extrapolator(Protocol):
    settling: int  # plain steps that a jump may take to recover, before it is given up

    def see(self, point: Point, jump: bool) -> None: ...

    def forget(self) -> None: ...

    def propose(self) -> Any:
        """Statistics to jump to from the last point seen, or None for a plain step."""

    def judge(self, accepted: bool) -> None: ...


def accelerate(
    problem: Problem, params: Any, limits: Limits, extrapolator: Extrapolator
) -> Iterator[Step]:
    """EM, with jumps if it proves slow. A jump that does not go up gives way to a plain step."""
    is_small = problem.source is None and len(problem.chunks()) == 1
    worthwhile = WORTHWHILE_SMALL if is_small else WORTHWHILE_LARGE
    recent: deque[Step] = deque(maxlen=PATIENCE + 1)
    for step in EM().steps(problem, params, limits):
        yield step
        recent.append(step)
        if len(recent) > PATIENCE and _steps_left(recent, _negligible(step, limits)) > worthwhile:
            break
    for i in (-3, -2, -1):
        _show(extrapolator, recent[i - 1].stats, recent[i])
    previous, resting = recent[-2], 0
    recent.clear()
    while True:
        done = is_done(step.objective - previous.objective, step, limits)
        previous, resting = step, (resting + 1) % 3 if done else 0  # two plain steps in three
        landing = None if resting else _jump(problem, extrapolator, previous)
        step = landing or problem.e_step(problem.m_step(previous.stats, previous.params))
        if landing is None:
            _show(extrapolator, previous.stats, step)
        yield step


def is_done(gain: float, step: Step, limits: Limits) -> bool:
    """Whether a gain is so small that plain steps should now let the runner confirm a stop."""
    return gain <= _negligible(step, limits)


def _negligible(step: Step, limits: Limits) -> float:
    tol = getattr(limits.tol, "tol", limits.tol)
    tol = tol if isinstance(tol, float | int) and tol else Limits().tol
    return float(max(SLOWEST * tol, NOISE * abs(step.objective)))


def _steps_left(steps: Sequence[Step], negligible: float) -> float:
    """How long plain EM would go on gaining, at the faster of its last two rates."""
    first, second, third = (steps[i].objective - steps[i - 1].objective for i in (-3, -2, -1))
    if min(first, second, third) <= negligible:
        return 0
    rate = min(second / first, third / second)
    return math.log(negligible / third) / math.log(rate) if rate < 1 else math.inf


def _show(extrapolator: Extrapolator, before: Any, step: Step) -> None:
    if tree.same_frame(before, step.stats):
        extrapolator.see(Point(before, step.params, step.stats), step.jump)
    else:  # the statistics so far can no longer be combined with new ones
        extrapolator.forget()


def _jump(problem: Problem, extrapolator: Extrapolator, current: Step) -> Step | None:
    """A step above `current`, from the extrapolator's proposal, or None."""
    stats, params = extrapolator.propose(), current.params
    if stats is None:
        return None
    with contextlib.suppress(ArithmeticError, ValueError):  # no data could give these statistics
        for _ in range(1 + extrapolator.settling):
            params = problem.m_step(stats, params)
            # Invalid parameters, such as a negative weight, can have a high "likelihood".
            if not math.isfinite(problem.q(current.stats, params)):
                break
            step = problem.e_step(params)._replace(jump=True)
            if not math.isfinite(step.objective):
                break
            _show(extrapolator, stats, step)
            if step.objective >= current.objective and _can_go_on(problem, step):
                extrapolator.judge(True)
                return step
            stats = step.stats
    extrapolator.judge(False)
    return None


def _can_go_on(problem: Problem, step: Step) -> bool:
    """Two invalid parameters can hide each other, as a negative weight times a negative rate does.
    The M-step then lowers Q. A model written for batches is trusted, to spare the work."""
    if getattr(problem.model, "broadcasts", False):
        return True
    before = problem.q(step.stats, step.params)
    after = problem.q(step.stats, problem.m_step(step.stats, step.params))
    return bool(after >= before - 1e-12 * abs(before))


def q_table(model: Any, stats: Sequence[Any], params: Sequence[Any]) -> Array:
    """Q of each of `stats` (rows) at each of `params` (columns).

    Its double differences are inner products of moves, in the complete-data information. They are
    free of units, and hand the model no bare difference of statistics: Q is affine, not linear.
    """
    q = model.complete_loglik
    if not getattr(model, "broadcasts", False):
        return np.array([[q(s, p) for p in params] for s in stats], float)
    if len(stats) < len(params):
        stacked = tree.stack(params)
        return np.array([q(s, stacked) for s in stats])
    stacked = tree.stack(stats)
    return np.array([q(stacked, p) for p in params]).T


def combine(stats: Sequence[Any], weights: Sequence[float] | Array) -> Any:
    """An affine combination: stats[-1] + the sum of weights[i] (stats[i] - stats[-1])."""

    def leaf(*terms: Any) -> Any:
        return terms[-1] + (np.subtract(terms[:-1], terms[-1]).T @ weights).T

    return tree.map(leaf, *stats)
