"""What the accelerators share: a metric on statistics, and the safeguard on a jump.

They extrapolate statistics, not parameters. `m_step` then turns the result into parameters that
respect every simplex, tie and fixed value, with no code from the model's author.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from emkit import tree
from emkit.execution import Limits, Problem, Step
from emkit.protocols import Array


class Point(NamedTuple):
    """Statistics, and their M-step."""

    stats: Any
    params: Any


def inner(problem: Problem, u: tuple[Point, Point], v: tuple[Point, Point]) -> float:
    """The inner product of two moves, each (from, to), in the complete-data information.

    It is free of units. Q is affine, not linear, so it is never given a bare difference.
    """
    (s, t), (a, b) = (point.stats for point in u), (point.params for point in v)
    q = problem.model.complete_loglik
    return float(q(t, b) - q(s, b) - q(t, a) + q(s, a))


def combine(stats: Sequence[Any], weights: Sequence[float] | Array) -> Any:
    """An affine combination: stats[-1] + the sum of weights[i] (stats[i] - stats[-1])."""

    def leaf(*terms: Any) -> Any:
        last = terms[-1]
        return last + sum(w * (term - last) for w, term in zip(weights, terms, strict=False))

    return tree.map(leaf, *stats)


def try_jump(problem: Problem, stats: Any, current: Step, at_least: float) -> Step | None:
    """The step at the M-step of extrapolated `stats`, if it is valid and reaches `at_least`."""
    try:
        params = problem.m_step(stats, current.params)
        # Invalid parameters, such as a negative weight, can have a high "likelihood".
        if not np.isfinite(problem.q(current.stats, params)):
            return None
        step = problem.e_step(params)
    except (ArithmeticError, ValueError):  # no data could give these statistics
        return None
    return step._replace(jump=True) if at_least <= step.objective < np.inf else None


def is_fast(gains: Sequence[float]) -> bool:
    """Whether plain EM is closing in so fast that a jump would cost more than it saves."""
    return len(gains) < 2 or gains[-1] <= 0.25 * gains[-2]


def is_done(gain: float, step: Step, limits: Limits) -> bool:
    """Whether a gain is so small that plain steps should now let the runner confirm a stop."""
    tol = limits.tol if isinstance(limits.tol, float | int) else getattr(limits.tol, "tol", 0)
    return bool(gain <= max(1e-3 * tol, 1e-15 * abs(step.objective)))
