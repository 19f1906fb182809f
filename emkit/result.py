"""What a fit returns."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from emkit import report
from emkit.algorithms import Chain
from emkit.errors import DataError
from emkit.execution import Problem, pose
from emkit.execution.large.answers import answer, score
from emkit.execution.large.inputs import portable
from emkit.execution.problem import computing
from emkit.execution.records import Status
from emkit.protocols import Array, require


class Trace(NamedTuple):
    """The winning run. Entry 0 is its start, and entry i follows iteration i."""

    objective: Array
    loglik: Array
    params: list[Any] | None  # only with fit(..., trace_params=True)


class Optimum(NamedTuple):
    """One of the distinct end points of a search."""

    loglik: float
    hits: int
    status: Status
    params: Any


@attrs.frozen(eq=False, repr=False, slots=False)
class Fit:
    """A fitted model.

    Attributes
    ----------
    params
        The estimate.
    loglik : float
        The total log-likelihood of these very `params`, with every constant.
    status : "converged", "max_iter", "degenerate" or "interrupted"
    message : str
        Why the run is not converged and what to do, or a doubt about one that is.
    trace : Trace
    n_passes : int
        Every E-step of every run, those rejected and those on a subsample too.
    optima : list of Optimum
        The distinct optima that were found, best first.
    chain : Chain or None
        What SEM visited.
    seed : int
        `emkit.fit(..., rng=fit.seed)` replays this fit.
    n_units : float or None
        The number of observations, if the model can tell.
    layout
        What the model's `survey` learned from the training data.
    data
        The training data as it was given: a reference, not a copy.
    """

    model: Any
    params: Any
    loglik: float
    status: Status
    message: str
    trace: Trace
    n_passes: int
    optima: list[Optimum]
    chain: Chain | None
    seed: int
    n_units: float | None
    layout: Any
    data: Any
    workers: int | None = None

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def n_iter(self) -> int:
        return len(self.trace.objective) - 1

    @property
    def notes(self) -> tuple[str, ...]:
        """What the model changed about the data, such as a column that it left out."""
        return tuple(getattr(self.layout, "notes", ()))

    @property
    def n_params(self) -> int:
        """The number of free parameters."""
        return int(require(self.model, "n_params", "Counting parameters")(self.params))

    @property
    def aic(self) -> float:
        """2 n_params - 2 loglik. Lower is better."""
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> float:
        """n_params log(n) - 2 loglik. Lower is better."""
        require(self.model, "n_units", "BIC")
        return self.n_params * float(np.log(self.n_units or np.nan)) - 2 * self.loglik

    @functools.cached_property
    def icl(self) -> float:
        """BIC with the classification likelihood in place of the likelihood. Lower is better."""
        require(self.model, "posterior", "ICL")
        with computing(self.model, self.workers):
            problem = self.problem()
            step = problem.e_step(self.params, lambda posterior, rng: posterior.mode())
            classification = step.objective - problem.log_prior(self.params)
        return self.bic + 2 * float(step.loglik - classification)

    def score(self, data: Any = None) -> float:
        """The total log-likelihood of `data`."""
        return score(self, self._given(data))

    def predict(self, data: Any = None) -> Any:
        """The most probable latent values: for a mixture, each row's component.

        Batches give an iterator with one answer for each, and Dask gives a lazy array.
        """
        return self._apply("predict", data)

    def predict_proba(self, data: Any = None) -> Any:
        """Each row's posterior probabilities, shape (n, k)."""
        return self._apply("predict_proba", data)

    def impute(self, data: Any = None) -> Any:
        """The data with each missing cell replaced by its expectation given the rest."""
        return self._apply("impute", data)

    def smooth(self, data: Any = None) -> Any:
        """The posterior means and covariances of continuous latent variables."""
        return self._apply("smooth", data)

    def forecast(self, steps: int, data: Any = None) -> Any:
        """The distribution of the `steps` observations that follow the data."""
        return self._apply("forecast", data, steps)

    def sample(self, n: int, rng: Any = None, **given: Any) -> Any:
        """Simulate `n` units: (data, latent values). `given` is, say, a binomial's `trials`."""
        draw = require(self.model, "sample", "Sampling")
        with computing(self.model, self.workers):
            return draw(self.params, n, np.random.default_rng(rng), **given)

    def problem(self, data: Any = None) -> Problem:
        """The model with `data` (by default the training data), read as the training data was."""
        return pose(self.model, self._given(data), np.random.default_rng(self.seed), self.layout)

    def _given(self, data: Any) -> Any:
        if data is None and (self.data is None or isinstance(self.data, Iterator)):
            raise DataError("This fit holds no training data. Pass the data.")
        return self.data if data is None else data

    def _apply(self, method: str, data: Any, *arguments: Any) -> Any:
        return answer(self, method, self._given(data), *arguments)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"data": portable(self.model, self.data)}

    def __repr__(self) -> str:
        return report.describe(self)


def check_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"This needs a Fit, as emkit.fit and selection.best give, not a {type(fit).__name__}."
        )
    return fit
