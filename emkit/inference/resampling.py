"""The bootstrap (Efron, 1979): refit on data like the data, and see how the estimates vary."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Literal

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.optimize import linear_sum_assignment

from emkit import report, tree
from emkit.algorithms import Algorithm
from emkit.errors import ConvergenceWarning, DataError, DegenerateError, MissingMethodError
from emkit.execution import Limits, Problem
from emkit.execution.problem import computing
from emkit.fitting import default_algorithm, draw_seed
from emkit.inference import jobs, simulation
from emkit.inference.asymptotic import summary
from emkit.inference.estimates import Estimates, check_data, check_fit, check_level
from emkit.inference.units import readable, rows_of, units_of
from emkit.protocols import Array
from emkit.result import Fit
from emkit.runner import climb
from emkit.sizes import whole_number

type Resample = Literal["rows"] | Callable[[Any, Generator], Any] | None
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

    fit: Fit
    level: float
    parametric: bool
    replicates: Any
    failures: list[str]
    seed: int
    _unidentified: NDArray[np.bool_]

    def _flat(self) -> Array:
        leaves = tree.leaves(self.replicates)
        flat = np.hstack([np.reshape(leaf, (len(leaf), -1)) for leaf in leaves])
        return np.where(self._unidentified, np.nan, flat)

    def _deviations(self) -> Array:
        shifted = self._flat() - self._flat()[0]  # so that a fixed value has no error at all
        deviations: Array = (shifted - shifted.mean(0)) / np.sqrt(len(shifted) - 1)
        return deviations

    def _errors(self) -> Array:
        return np.asarray(np.hypot.reduce(self._deviations()))

    def _covariance(self) -> Array:
        covariance: Array = self._deviations().T @ self._deviations()
        return covariance

    def _limits(self, level: float) -> Array:
        return np.quantile(self._flat(), [(1 - level) / 2, (1 + level) / 2], 0, method="weibull")

    def to_dict(self) -> dict[str, list[Any]]:
        return self._table(self.level)

    def page(self) -> report.Page:
        source = f"{len(self._flat())} {'' if self.parametric else 'non'}parametric replicates"
        notes = [f"low, high: {100 * self.level:g}% percentile intervals from {source}."]
        notes += ["Blank rows are unidentified parameters."] * bool(self._unidentified.any())
        return self._page(self.to_dict(), notes + left_out(self.failures))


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
    resample : "rows" or function, optional
        For a model that has no `take`. "rows" says that the units lie along the first axis of the
        data, or of each array in it. A function goes from (data, rng) to new data.
    algorithm : Algorithm, optional
        For the refits: give the fit's own if that was `CEM()`, which has another estimate.
    executor : concurrent.futures.Executor, optional
        Runs the refits in parallel, with the same results.
    """
    whole_number(n_replicates, "n_replicates", 2)
    check_fit(fit)
    check_level(level)
    if isinstance(data, int):
        raise TypeError(f"The second argument is the data. Write n_replicates={data}.")
    if resample is not None and (parametric or not (resample == "rows" or callable(resample))):
        raise ValueError("resample must be 'rows' or a function, and goes without parametric=True.")
    if fit.status == "degenerate":
        raise DegenerateError(f"A degenerate fit has no errors to estimate. {fit.message}")
    fit = fit if data is None else attrs.evolve(fit, data=data)
    with computing(fit.model, fit.workers):
        problem = fit.problem().in_memory("The bootstrap")
        check_data(fit, float(problem.e_step(fit.params).loglik))
    seed, workers = draw_seed(rng), fit.workers if executor is None else 1
    algorithm = algorithm or default_algorithm(fit.model)
    lean = attrs.evolve(fit, optima=[], chain=None, workers=workers)
    refit = functools.partial(_refits, lean, "model" if parametric else resample, algorithm, seed)
    results = jobs.run_batched(refit, n_replicates, executor, progress)
    kept, failures = sort_out(results)
    return Bootstrap(fit, level, parametric, tree.stack(kept), failures, seed, _unidentified(fit))


def _unidentified(fit: Fit) -> NDArray[np.bool_]:
    """Replicates on a ridge stay near their start, which says nothing of the data."""
    with contextlib.suppress(ValueError, DegenerateError):  # too large, or not a smooth maximum
        return np.isin(summary(fit).status, "unidentified")
    return np.zeros(len(tree.flatten(fit.params)), bool)


def _refits(
    fit: Fit, how: Any, algorithm: Algorithm, seed: int, numbers: Sequence[int]
) -> list[Any]:
    """Parameters, or an error, for each replicate. All read their data as the fit did."""
    model, results = fit.model, list[Any]()
    with computing(model, fit.workers):
        problem = fit.problem().in_memory("The bootstrap")
        draw = _drawer(problem, fit, how)
        aligned = _aligner(problem.subsample(MATCHED_ROWS), fit.params)
        for number in numbers:
            rng = jobs.stream(seed, number)
            data = draw(rng)
            try:
                run = climb(Problem(model, data, rng, fit.layout), algorithm, fit.params, Limits())
                if run.status != "converged" and not (run.status == "max_iter" and run.last.final):
                    raise DegenerateError(
                        run.message or max(run.flaws, key=lambda f: f.fatal).message
                    )
                results.append(aligned(run.last.params))
            except (DegenerateError, DataError) as error:
                results.append(error)
    return results


def _drawer(problem: Problem, fit: Fit, how: Any) -> Callable[[Generator], Any]:
    if callable(how):
        return functools.partial(how, fit.data)
    if how == "model":
        return functools.partial(simulation.simulate, problem, fit.params)
    if how == "rows" and readable(problem, fit.data) is None:
        return rows_of(fit.data).resample
    try:
        return units_of(problem, fit.data, "The bootstrap").resample
    except MissingMethodError as error:
        remedy = "Or pass resample='rows' if the rows are independent units, or else a function."
        raise MissingMethodError(f"{error} {remedy}") from None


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


def sort_out(results: list[Any]) -> tuple[list[Any], list[str]]:
    """The replicates that worked, and the reasons of the others."""
    kept = [result for result in results if not isinstance(result, Exception)]
    failures = [str(result) for result in results if isinstance(result, Exception)]
    if len(kept) < 2:
        raise DegenerateError(f"Only {len(kept)} replicate(s) had a sound fit. {failures[0]}")
    if len(failures) > 0.1 * len(results):
        warnings.warn(left_out(failures)[0], ConvergenceWarning, stacklevel=3)
    return kept, failures


def left_out(failures: list[str]) -> list[str]:
    return [f"{len(failures)} replicate(s) left out; the first: {why}" for why in failures[:1]]
