"""`fit`: from a model and data, through the starts and the runner, to a result."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emkit.algorithms import EM, Algorithm, Anderson, OnlineEM
from emkit.algorithms.quasi_newton import QuasiNewton
from emkit.conclusion import conclude, rescue
from emkit.errors import ConvergenceWarning, DegenerateError
from emkit.execution import Limits, Problem, Run, pose
from emkit.execution.problem import computing
from emkit.execution.progress import progress_bar
from emkit.protocols import LatentModel, require, require_model
from emkit.result import Fit
from emkit.runner import climb
from emkit.sizes import whole_number
from emkit.starts import Search, Seed
from emkit.starts.protocol import seeds
from emkit.starts.warm_up import WarmUp
from emkit.stopping import Rule


class Iterate(NamedTuple):
    """What a callback is given. `iteration` counts from 0 again in each run of a search."""

    iteration: int
    params: Any
    stats: Any
    loglik: float
    objective: float


def fit(
    model: LatentModel[Any, Any, Any],
    data: Any,
    *,
    algorithm: Algorithm | None = None,
    start: Any = None,
    tol: float | Rule = 1e-8,
    max_iter: int | None = None,
    rng: Any = None,
    workers: int | None = None,
    callback: Callable[[Iterate], Any] | None = None,
    progress: bool | None = None,
    trace_params: bool = False,
    warn: bool = True,
) -> Fit:
    """Fit `model` to `data`, checking that every step that promises ascent keeps its promise.

    Parameters
    ----------
    model : LatentModel
    data
        Whatever the model takes.
    algorithm : Algorithm, optional
        By default `Anderson()`, accelerated EM, or `QuasiNewton()` for a model that has a `chart`.
        `EM()` is the textbook iteration.
    start : parameters, Fit or Start, optional
        Parameters, or an earlier fit, for one run from there. By default, `starts.Search()`.
    tol : float or a rule from `emkit.stopping`
        The estimated distance to the objective's limit, in nats, at which to stop. With 0 the run
        takes exactly `max_iter` steps.
    max_iter : int, optional
        The most iterations in a run; by default 100,000.
    rng : int or numpy.random.Generator, optional
        As in SciPy. `fit.seed` replays the fit in any case.
    workers : int, optional
        Threads, if the model can split its data: by default one a core, up to 8. The result does
        not depend on it.
    callback : function, optional
        Called with an `Iterate` at the start and after each iteration. Returning True stops.
    progress : bool, optional
        By default a bar appears after two seconds on a terminal or in a notebook, given tqdm.
    trace_params : bool
        Keep every iterate in `fit.trace.params`.
    warn : bool
        Give a `ConvergenceWarning` if the fit is degenerate or ran out of iterations.

    Raises
    ------
    DataError
        The data or the start cannot be used.
    MonotonicityError
        A step went down or gave NaN.
    KeyboardInterrupt
        After Ctrl-C. Its `fit` attribute is the best fit so far, or None if there was none yet.
    """
    algorithm = default_algorithm(model) if algorithm is None else algorithm
    _check_arguments(model, algorithm, start, tol, max_iter, workers)
    seed = draw_seed(rng)
    start = as_start(start)
    read: Callable[..., Problem] = pose
    limits = Limits(tol, max_iter)
    if isinstance(algorithm, OnlineEM):  # it begins on a sample, and ends when its data does
        read, start = algorithm.feed, WarmUp(start)
        limits = Limits(tol, sys.maxsize if max_iter is None else max_iter)
    problem = None
    try:
        with computing(model, workers), progress_bar(progress, "passes") as tick:
            problem = read(model, data, np.random.default_rng(seed))
            problem.record.tick = tick
            for proposal in seeds(problem, start):
                watch = _watcher(problem, proposal, callback, trace_params)
                with contextlib.suppress(DegenerateError):
                    plan = (algorithm, limits) if proposal.finish else (EM(), Limits(0, 0))
                    run = climb(problem, plan[0], proposal.params, plan[1], watch)
                    if run.status == "interrupted":
                        break
            result = conclude(problem, data, seed, workers)
    except KeyboardInterrupt as interrupt:
        interrupt.fit = problem and rescue(problem, data, seed, workers)  # type: ignore[attr-defined]
        interrupt.add_note("The best fit so far is this exception's .fit (sys.last_exc.fit).")
        raise
    planned = not tol or problem.record.best.last.final
    if warn and (result.status == "degenerate" or (result.status == "max_iter" and not planned)):
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


def default_algorithm(model: Any) -> Algorithm:
    return QuasiNewton() if hasattr(model, "chart") else Anderson()


def as_start(start: Any) -> Any:
    """A strategy or parameters, from anything that `fit` takes as its `start`."""
    return Search() if start is None else start.params if isinstance(start, Fit) else start


def draw_seed(rng: Any) -> int:
    """A number that replays whatever `rng` would do."""
    is_seed = isinstance(rng, int | np.integer)
    return int(rng if is_seed else np.random.default_rng(rng).integers(2**63))


def _check_arguments(
    model: Any, algorithm: Any, start: Any, tol: Any, max_iter: Any, workers: Any
) -> None:
    for name, value in (("model", model), ("algorithm", algorithm), ("start", start)):
        if isinstance(value, type):
            raise TypeError(f"{name} must be an instance: write {value.__name__}(...).")
    require_model(model)
    require(algorithm, "steps", "An algorithm, such as emkit.EM(),")
    if not hasattr(tol, "met") and not 0 <= tol < np.inf:
        raise ValueError(f"tol must be 0 or more, or a rule from emkit.stopping, not {tol!r}.")
    for name, value, least in (("max_iter", max_iter, 0), ("workers", workers, 1)):
        if value is not None:
            whole_number(value, name, least)


def _watcher(
    problem: Problem, proposal: Seed, callback: Callable[[Iterate], Any] | None, trace_params: bool
) -> Callable[[Run], bool]:
    def watch(run: Run) -> bool:
        step, iteration = run.last, len(run.objective) - 1
        if iteration == 0:
            run.hits, run.keep_order = proposal.hits, proposal.keep_order
            run.params = [] if trace_params else None
            problem.record.runs.append(run)
        if run.params is not None:
            run.params.append(step.params)
        if callback is None:
            return False
        answer = callback(Iterate(iteration, *step[:2], run.loglik[-1], run.objective[-1]))
        return answer is True or answer is np.True_

    return watch
