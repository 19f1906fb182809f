"""Quasi-Newton steps, with the gradient that every E-step already holds."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from emkit.algorithms.extrapolation import is_done
from emkit.execution import Limits, Problem, Step
from emkit.protocols import Array, require

MEMORY = 60  # recent steps, from which the curvature is estimated
LONGEST_LEG = 400
TRIES = 12  # step lengths, before a direction is given up


@attrs.frozen
class QuasiNewton:
    """Limited-memory BFGS (Liu and Nocedal, 1989) in the coordinates of the model's `chart`.

    By Fisher's identity the log-likelihood has the gradient of Q, so a step costs one pass. Where
    the maximum has a variance of zero, EM's error shrinks like 1 / iterations and extrapolation
    helps little; to a chart in standard deviations that maximum is an ordinary one.

    Every step ascends. Plain EM steps come between the legs, and only they can end a run.
    """

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        chart_at = require(problem.model, "chart", "QuasiNewton")
        step, length, plain = problem.e_step(params), 15, 1
        yield step
        while True:
            before = step.objective
            # A chart is well scaled only near its origin, so each leg draws a new one.
            leg = self._leg(problem, chart_at(step.stats, step.params), step, length, limits)
            for step in leg:
                yield step
            length = min(2 * length, LONGEST_LEG)
            plain = 4 * plain if is_done(step.objective - before, step, limits) else 1
            for _ in range(plain):
                step = problem.e_step(problem.m_step(step.stats, step.params))
                yield step

    def _leg(
        self, problem: Problem, chart: Any, step: Step, length: int, limits: Limits
    ) -> Iterator[Step]:
        u = np.zeros(chart.size)
        gradient = chart.gradient(step.stats, u)
        pairs: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
        stretch = 1.0
        for _ in range(length):
            direction = stretch * _direction(gradient, pairs)
            found = _line_search(problem, chart, step, u, direction, gradient @ direction, limits)
            if found is None:
                return
            step, move = found
            yield step
            u, previous = u + move, gradient
            gradient = chart.gradient(step.stats, u)
            change = previous - gradient
            curvature = float(move @ change)
            if curvature > 0:
                pairs.append((move, change, curvature))
            stretch = 1.0 if curvature > 0 else 4 * stretch  # the slope grew: leaving a saddle


def _direction(gradient: Array, pairs: deque[tuple[Array, Array, float]]) -> Array:
    """The inverse information times the gradient, by the two-loop recursion."""
    direction, shares = gradient.copy(), []
    for move, change, curvature in reversed(pairs):
        shares.append(move @ direction / curvature)
        direction -= shares[-1] * change
    for move, change, curvature in pairs:
        direction += (shares.pop() - change @ direction / curvature) * move
    return direction


def _line_search(
    problem: Problem, chart: Any, step: Step, u: Array, move: Array, promise: float, limits: Limits
) -> tuple[Step, Array] | None:
    """Shorten `move` until it gains a part of `promise`, the gain that its slope predicts."""
    for _ in range(TRIES):
        if not np.isfinite(promise) or is_done(promise / 2, step, limits):
            break
        trial = problem.e_step(chart.params(u + move))
        gain = trial.objective - step.objective
        if 1e-4 * promise <= gain < np.inf:
            return trial._replace(jump=True), move
        share = max(0.1, promise / (2 * (promise - gain))) if np.isfinite(gain) else 0.1
        move, promise = share * move, share * promise
    return None
