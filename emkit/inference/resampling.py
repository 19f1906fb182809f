"""The bootstrap (Efron, 1979): refit on data like the data, and see how the estimates vary."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.optimize import linear_sum_assignment

from emkit import report, tree
from emkit.algorithms import Algorithm
from emkit.errors import DegenerateError, MissingMethodError
from emkit.execution import Limits, Problem
from emkit.execution.problem import computing
from emkit.fitting import default_algorithm, draw_seed
from emkit.inference import jobs, simulation
from emkit.inference.asymptotic import summary, summit
from emkit.inference.estimates import Estimates, check_data, check_level
from emkit.inference.units import units_of
from emkit.protocols import Array
from emkit.result import Fit, check_fit
from emkit.runner import climb
from emkit.sizes import whole_number

type Resample = Callable[[Any, Generator], Any] | None
TOL = 1e-5  # nats, which leaves a refit within 0.005 standard errors of its maximum
MATCHED_ROWS = 2000  # enough to tell which component is which


@attrs.frozen(eq=False, repr=False)
class Bootstrap(Estimates):
    """Estimates from resampled data. `emkit.bootstrap` makes one.

    Attributes
    ----------
    standard_errors, covariance, names, interval(level)
        From the spread and the percentiles of the replicates. NaN for an unidentified parameter.
    replicates
        Shaped as `fit.params` is, with a new first axis. Their components match the fit's.
    failures : list of str
        The reason for each replicate that was left out.
    """

    parametric: bool
    replicates: Any
    failures: list[str]
    seed: int
    _values: Array  # (replicates, P), with NaN for an unidentified parameter

    def _limits(self, level: float) -> Array:
        return np.quantile(self._values, [(1 - level) / 2, (1 + level) / 2], 0, method="weibull")

    def to_dict(self) -> dict[str, list[Any]]:
        return self._table()

    def page(self) -> report.Page:
        source = f"{len(self._values)} {'' if self.parametric else 'non'}parametric replicates"
        notes = [f"low, high: {100 * self.level:g}% percentile intervals from {source}."]
        notes += ["Blank rows are unidentified parameters."] * bool(np.isnan(self._values).any())
        return self._page(self.to_dict(), notes + jobs.left_out(self.failures))


def bootstrap(
    fit: Fit,
    data: Any = None,
    *,
    n_replicates: int = 999,
    parametric: bool = False,
    resample: Resample = None,
    level: float = 0.95,
    algorithm: Algorithm | None = None,
    rng: Any = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    """Standard errors and intervals from refits, each of which starts at `fit.params`.

    Parameters
    ----------
    data : optional
        The training data, which a loaded fit does not hold.
    parametric : bool
        Simulate from the fit, by the model's `sample`. By default, draw the data's own units with
        replacement: rows, whole sequences, or whatever the model's `take` picks.
    resample : function, optional
        From (data, rng) to new data, for a model that has no `take`.
    algorithm : Algorithm, optional
        For the refits. A fit that is not a maximum of the likelihood, as `CEM()`'s, needs its own.
    executor : concurrent.futures.Executor, optional
        Runs the refits in parallel, with the same results.
    """
    whole_number(n_replicates, "n_replicates", 2)
    check_fit(fit)
    check_level(level)
    if isinstance(data, int):
        raise TypeError(f"The second argument is the data. Write n_replicates={data}.")
    if resample is not None and (parametric or not callable(resample)):
        raise ValueError("resample must be a function of (data, rng), without parametric=True.")
    if fit.status == "degenerate":
        raise DegenerateError(f"A degenerate fit has no errors to estimate. {fit.message}")
    fit = fit if data is None else attrs.evolve(fit, data=data)
    with computing(fit.model, fit.workers):
        problem = fit.problem().in_memory("The bootstrap")
        check_data(fit, float(problem.e_step(fit.params).loglik))
        if algorithm is None:
            summit(problem, fit)  # or the replicates would vary about another estimate than this
    seed, workers = draw_seed(rng), fit.workers if executor is None else 1
    algorithm = algorithm or default_algorithm(fit.model)
    lean = attrs.evolve(fit, optima=[], chain=None, workers=workers)
    make = functools.partial(_replicator, lean, parametric, resample, algorithm)
    kept, failures = jobs.replicate(lean, make, n_replicates, seed, executor, progress)
    values = np.where(_unidentified(fit), np.nan, [*map(tree.flatten, kept)])
    shifted = values - values[0]  # so that a fixed value has no error at all
    root = (shifted - shifted.mean(0)).T / np.sqrt(len(kept) - 1)
    return Bootstrap(fit, level, root, parametric, tree.stack(kept), failures, seed, values)


def _unidentified(fit: Fit) -> NDArray[np.bool_]:
    """Replicates on a ridge stay near their start, which says nothing of the data."""
    with contextlib.suppress(ValueError, DegenerateError):  # too large, or not a smooth maximum
        return np.isin(summary(fit).status, "unidentified")
    return np.zeros(len(tree.flatten(fit.params)), bool)


def _replicator(
    fit: Fit, parametric: bool, resample: Resample, algorithm: Algorithm, problem: Problem
) -> Callable[[Generator], Any]:
    if resample:
        draw: Any = functools.partial(resample, fit.data)
    elif parametric:
        draw = simulation.simulator(problem, fit.params)
    else:
        try:
            draw = units_of(problem, fit.data, "The bootstrap").resample
        except MissingMethodError as error:
            raise MissingMethodError(f"{error} Or pass resample=function(data, rng).") from None
    align = _aligner(problem.subsample(MATCHED_ROWS), fit.params)

    def refit(rng: Generator) -> Any:
        again = Problem(fit.model, draw(rng), rng, fit.layout)  # it reads its data as the fit did
        run = climb(again, algorithm, fit.params, Limits(TOL))
        if run.status != "converged" and not (run.status == "max_iter" and run.last.final):
            raise DegenerateError(run.message or max(run.flaws, key=lambda f: f.fatal).message)
        return align(run.last.params)

    return refit


def _aligner(problem: Problem, reference: Any) -> Any:
    """A function that renumbers components so that they claim the rows that `reference`'s do."""
    model, data = problem.model, problem.data
    can = hasattr(model, "permute") and hasattr(model, "predict_proba")
    if not can or (hasattr(model, "order") and model.order(data, reference) is None):
        return lambda params: params
    weights = getattr(data, "weights", None)
    claims = problem.resp(reference).T * (1 if weights is None else weights)

    def align(params: Any) -> Any:
        overlap = np.nan_to_num(claims @ problem.resp(params))
        return model.permute(params, linear_sum_assignment(overlap, maximize=True)[1])

    return align
