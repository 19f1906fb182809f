"""The one monotonicity check."""

from math import isfinite
from typing import Any

import numpy as np

from emkit import tree
from emkit.errors import DataError, DegenerateError, MonotonicityError
from emkit.execution import Problem, Step
from emkit.linalg import EPS

SLACK = 1e-12  # relative: what rounding can do to a sum of many logarithms
OUTSIDE = (
    "If some of the data is outside the model's support, refuse it in `prepare`, or in a "
    "family's `check(rows)`"
)


def check_ascent(problem: Problem, before: Step | None, after: Step, iteration: int) -> None:
    """Raise if `after` is NaN, or is below `before` although it promised ascent.

    Both steps may hold a batch of candidates.
    """
    previous: Any = -np.inf if before is None or not after.ascent else before.objective
    value = after.objective
    if isinstance(value, float) and previous - SLACK * abs(previous) <= value and isfinite(value):
        return
    good = (value >= previous) & (abs(value) < np.inf)
    if np.all(good):
        return
    if np.any(value == np.inf):
        raise DegenerateError("The likelihood is infinite: the fit has collapsed onto some rows.")
    if before is not None:
        allowed = 2 * slack(problem, before)  # not of `after`: a bad step must not excuse itself
        good = good | (np.isfinite(value) & (previous - value <= allowed))
    if np.all(good):
        return

    def first_bad(values: Any) -> Any:
        return tree.take(values, int(np.argmin(good))) if np.ndim(good) else values

    if before is None:
        if first_bad(value) == -np.inf:
            raise DataError(
                "The data is impossible at the start: its likelihood is zero. Use another start, "
                "or free a probability that is fixed at zero."
            )
        cause = f"the start is not valid, or e_step cannot evaluate it. {OUTSIDE}"
        raise MonotonicityError(0, np.nan, float(first_bad(value)), None, cause)
    model, stats, params = problem.model, first_bad(before.stats), first_bad(before.params)
    if hasattr(model, "is_collapsing") and model.is_collapsing(stats, params):
        raise DegenerateError("A component collapsed onto a few rows. Use fewer, or add a prior.")
    q_before, q_after = (first_bad(problem.q(before.stats, s.params)) for s in (before, after))
    if not np.isfinite(tree.flatten(stats)).all():
        cause = "e_step returned statistics that are not finite"
    elif not np.isfinite(q_after):
        cause = "m_step returned invalid parameters (if a component collapsed, raise "
        cause += "emkit.DegenerateError there)"
    elif q_after < q_before:
        cause = f"m_step lowered Q, from {q_before:.10g} to {q_after:.10g}"
    else:
        cause = "m_step raised Q, so e_step's statistics or log-likelihood do not match Q"
    values = float(first_bad(before.objective)), float(first_bad(value))
    raise MonotonicityError(iteration, *values, params, cause)


def slack(problem: Problem, step: Step) -> Any:
    """How far rounding alone can move the objective at `step`."""
    # The objective's terms can cancel; Q, which drops the constants, shows their size.
    q = np.nan_to_num(problem.q(step.stats, step.params), posinf=0, neginf=0)
    model = problem.model
    own = model.rounding(step.stats, step.params) if hasattr(model, "rounding") else 0.0
    # A probability near 1 adds nothing to either, but it is rounded once for each unit.
    own = own + 4 * EPS * (problem.n_units or 0)
    return SLACK * (1 + abs(step.objective) + abs(q)) + own
