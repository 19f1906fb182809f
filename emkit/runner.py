"""The one loop that checks, records and stops every algorithm."""

from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn

from emkit.algorithms import Algorithm
from emkit.ascent import check_ascent
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Run, Step
from emkit.protocols import Flaw
from emkit.saddles import saddle_flaws
from emkit.stopping import DistanceToLimit, Rule

MAX_ITER = 100_000
RECENT = 12  # steps that a stopping rule may look back on


def climb(
    problem: Problem,
    algorithm: Algorithm,
    params: Any,
    limits: Limits,
    watch: Callable[[Run], Any] | None = None,
) -> Run:
    """Run `algorithm` from `params`. `watch` sees the run after each step; True from it stops."""
    rule = _rule(limits.tol)
    max_iter = MAX_ITER if limits.max_iter is None else limits.max_iter
    steps = iter(algorithm.steps(problem, params, limits))
    step = next(steps)
    check_ascent(problem, None, step, 0)
    run = Run(step)
    uphill: list[float] = []
    recent: deque[Step] = deque(maxlen=RECENT)
    try:
        while True:
            run.last = step
            run.objective.append(float(step.objective))
            run.loglik.append(float(step.loglik))
            if step.warm_up or not step.ascent:
                uphill.clear()
                recent.clear()
            uphill.append(run.objective[-1])
            recent.append(Step(step.params, None, *step[2:]))  # statistics can be large
            if watch and watch(run):
                run.message = "The callback stopped the run."
                break
            if rule and len(uphill) > 1 and rule.met(uphill, recent):
                run.status = "converged"
                break
            if rule and _is_stuck(problem, run):
                run.status = "degenerate"
                break
            if step.final or len(run.objective) > max_iter:
                run.status, run.message = "max_iter", _why_unconverged(step, rule, max_iter)
                break
            step = next(steps, None) or _unfinished(algorithm)
            check_ascent(problem, run.last, step, len(run.objective))
        run.flaws = problem.flaws(run.last)
        if run.status == "converged" and not any(flaw.fatal for flaw in run.flaws):
            run.flaws += saddle_flaws(problem, run.last)
    except DegenerateError as error:
        run.status, run.flaws = "degenerate", [Flaw(True, str(error))]
    if run.status != "interrupted" and any(flaw.fatal for flaw in run.flaws):
        run.status, run.message = "degenerate", ""
    return run


def _is_stuck(problem: Problem, run: Run) -> bool:
    """A collapsed run can creep on for ever. Look now and then, and give up the second time."""
    n = len(run.objective)
    if n < 128 or n & (n - 1) or not run.last.ascent:
        return False
    earlier, run.flaws = run.flaws, problem.flaws(run.last)
    return all(any(flaw.fatal and flaw.demotes for flaw in f) for f in (earlier, run.flaws))


def _why_unconverged(step: Step, rule: Rule | None, max_iter: int) -> str:
    if step.final:
        return "The algorithm ran its whole schedule; it tests no convergence."
    if rule is None:
        return "With tol=0, convergence is not tested."
    return f"Not converged after {max_iter} iterations. Raise max_iter."


def _unfinished(algorithm: Algorithm) -> NoReturn:
    name = type(algorithm).__name__
    raise TypeError(f"{name}.steps ended unannounced. Set final=True on its last step.")


def _rule(tol: Any) -> Rule | None:
    if hasattr(tol, "met"):
        rule: Rule = tol
        return rule
    return DistanceToLimit(tol) if tol else None
