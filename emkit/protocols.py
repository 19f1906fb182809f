"""What a model or a family provides.

All are structural protocols: there is no base class and no registration. Only `LatentModel` is
required of a model. Each further method buys a feature, and `require` names the one that is
missing when that feature is asked for.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.errors import MissingMethodError

type Array = NDArray[np.float64]


class LatentModel[D, P, S](Protocol):
    """A latent-variable model of data D. Parameters P and statistics S are `emkit.tree`s."""

    def init(self, data: D, rng: Generator) -> P:
        """Random valid parameters."""

    def e_step(self, data: D, params: P) -> tuple[S, float]:
        """The expected complete-data statistics, and the log-likelihood of `params`."""

    def m_step(self, stats: S, params: P) -> P:
        """Parameters that maximise Q, or at least do no worse than `params`, the previous ones."""

    def complete_loglik(self, stats: S, params: P) -> float:
        """Q, the expected complete-data log-likelihood. Terms free of `params` may be dropped."""


class Posterior[Z](Protocol):
    """The distribution of the latent variables z given the data x. It buys CEM, SEM and more.

    A model exposes it as `posterior(data, params)`.
    """

    def mean(self, beta: float = 1.0) -> tuple[Z, Any]:
        """E[z] under p(x, z)^beta normalised, and log(sum over z of p(x, z)^beta) / beta.

        With beta = 1 these are the E-step's expectation and the log-likelihood.
        """

    def mode(self) -> tuple[Z, Any]:
        """The most probable z, and the classification log-likelihood log p(x, z) there."""

    def sample(self, rng: Generator) -> Z:
        """One draw of z."""

    def summarize(self, z: Z) -> Any:
        """The statistics that `m_step` takes, for any z from the three methods above."""


class Flaw(NamedTuple):
    """Something wrong with a fit.

    `where` flags the components concerned, shape (k,), or is one flag for the whole model. A
    `fatal` flaw makes the fit "degenerate"; any other only loses to a fit without it. A flaw
    that does not `demote` is reported but loses to nothing: a true maximum on a boundary, say.
    """

    where: Any
    message: str
    fatal: bool = True
    demotes: bool = True


class Chart(Protocol):
    """Free coordinates u about some parameters, in which the information is near the identity."""

    size: int

    def params(self, u: Array) -> Any: ...

    def gradient(self, stats: Any, u: Array) -> Array:
        """Of Q plus the log prior."""


class Extras(Protocol):
    """The optional methods of a model. Write any subset. `data` is what `prepare` returned."""

    broadcasts: bool
    """True if every method takes trees with an extra first axis, one entry a candidate.

    `complete_loglik` must also take that axis on only one of its two arguments. A batch's
    E-step serves to rank its candidates, and may be done in single precision.
    """

    sequential: bool
    """True if rows are not independent. Otherwise `split` lets the engine cut a table by rows."""

    ellipsoidal: bool
    """True if the components are normal clusters of `points`. With `constraint_cost`, a search
    then ends as soon as it is evident that no other grouping is better."""

    def constraint_cost(self, data: Any, params: Any) -> float:
        """The nats that free normal clusters would gain on the same groups, beyond chance."""

    def witnesses(self, rows: Any) -> NDArray[np.intp]:
        """Check one block of a large table, and pick the rows that `survey` must not miss."""

    def survey(self, data: Any) -> Any:
        """Learn the layout of the training data. The fit keeps it, for reading new data.

        The layout's `columns` and `notes`, if it has them, appear in `print(fit)`.
        """

    def prepare(self, data: Any, layout: Any) -> Any:
        """Check and convert data once. Without `survey`, this takes `data` alone."""

    def split(self, data: Any) -> Sequence[Any]:
        """Chunks whose statistics add up. If it `broadcasts`, also `split(data, n_candidates)`."""

    def precompute(self, data: Any, params: Any) -> Any:
        """Parameters, with whatever each chunk would otherwise work out again."""

    def admit(self, data: Any, start: Any) -> Any:
        """Check the parameters that a user gave as a start, and return them in standard form."""

    def posterior(self, data: Any, params: Any) -> Posterior[Any]: ...

    def log_prior(self, params: Any) -> float:
        """Added to the objective. `m_step` must then maximise Q plus this."""

    def flaws(self, stats: Any, params: Any) -> Iterable[Flaw]:
        """What is wrong with `params`, whose E-step gave `stats`."""

    def twins(self, data: Any, params: Any) -> Any:
        """The components that repeat another, or one flag for anything else that EM could not
        leave. The runner then checks that a stop is no saddle."""

    def is_collapsing(self, stats: Any, params: Any) -> bool:
        """Whether a step that fails from here does so by collapse, and not by a mistake."""

    def score_rows(self, data: Any, params: Any) -> Array:
        """Each of some `Rows`' log-likelihood. A search of large data then finds rare groups,
        and `Fit.score` spares the statistics."""

    def rounding(self, stats: Any, params: Any) -> float:
        """The log-likelihood's rounding error, where ill conditioning makes it unusually large."""

    def n_params(self, params: Any) -> int: ...

    def n_units(self, data: Any) -> float:
        """The number of independent observations: the n of BIC."""

    def subsample(self, data: Any, size: int, rng: Generator) -> Any:
        """About `size` random units, or `data` itself if it is no larger."""

    def take(self, data: Any, index: NDArray[np.intp]) -> Any:
        """The units at `index`, which may repeat. It buys the bootstrap and cross-validation.

        Here `data` is as it was given to `fit`, since the result is fitted afresh.
        """

    def propose(self, problem: Any, effort: float) -> Iterable[Any]:
        """Parameters to start from, in place of the default search's."""

    def chart(self, stats: Any, params: Any) -> Chart:
        """For models whose maximum often has a variance at zero. It buys `QuasiNewton`, and the
        standard errors are taken in its coordinates."""

    def loosen(self, stats: Any, params: Any) -> Any:
        """Parameters moved off a boundary, such as a probability of 0, that SEM could not leave."""

    def vary(self, params: Any, rng: Generator) -> Any:
        """Random changes to a search's candidates, of a kind that regrouping rows cannot make."""

    def standard_form(self, params: Any) -> Any:
        """The conventional one among parameters that have the same likelihood."""

    def order(self, data: Any, params: Any) -> NDArray[np.intp] | None:
        """The standard order of the components, or None if they cannot be exchanged."""

    def permute(self, params: Any, order: NDArray[np.intp]) -> Any: ...

    def predict(self, data: Any, params: Any) -> Any: ...

    def predict_proba(self, data: Any, params: Any) -> Any: ...

    def impute(self, data: Any, params: Any) -> Any: ...

    def smooth(self, data: Any, params: Any) -> Any: ...

    def forecast(self, data: Any, params: Any, steps: int) -> Any: ...

    def sample(self, params: Any, n: int, rng: Generator) -> Any:
        """Simulate: the data, and the latent variables behind them."""


class Points(NamedTuple):
    """Rows as points in space, for starts that measure distances."""

    z: Array  # (n, p), with no NaN
    weights: Array  # (n,)
    labels: NDArray[np.intp] | None  # (n,), -1 where unknown


class Clustering(Protocol):
    """A model that puts each row in one of `k` groups. It buys every start in `emkit.starts`."""

    k: int

    def points(self, data: Any) -> Points: ...

    def from_resp(self, data: Any, resp: NDArray[Any]) -> Any:
        """Parameters from the responsibilities `resp`, shape (k, n): about one M-step.

        It may keep off boundaries that EM could never leave, such as a probability of zero. If it
        does, add `from_partition`, the exact M-step, for `starts.Partition`.
        """

    def predict_proba(self, data: Any, params: Any) -> Array:
        """The responsibilities, shape (n, k)."""


class Family[P, S](Protocol):
    """The k components of a mixture or a hidden Markov model. `rows` is an `emkit.Rows`."""

    def init(self, rows: Any, k: int) -> P:
        """k valid components, which may all be equal."""

    def evaluate(self, rows: Any, params: P) -> tuple[Array, Callable[[Array], S]]:
        """A new (k, n) array of log-densities, and the function from `resp` (k, n) to statistics.

        They come together because they usually share their work.
        """

    def m_step(self, stats: S, params: P) -> P: ...

    def complete_loglik(self, stats: S, params: P) -> Any: ...


class ExponentialFamily[P](Protocol):
    """The short way to a `Family`: log-density = natural(params) @ features(rows) + log_base(rows).

    `log_base`, shape (n,), is optional.
    """

    def features(self, rows: Any) -> Array:
        """Shape (m, n)."""

    def natural(self, params: P) -> Array:
        """Shape (k, m). The log-normaliser is the coefficient of a constant feature."""

    def m_step(self, stats: Array, params: P | None) -> P:
        """`stats` (k, m) holds the features' weighted sums. At first, `params` is None."""


def require_model(model: Any) -> None:
    for method in ("init", "e_step", "m_step", "complete_loglik"):
        require(model, method, "A model")


def require(plugin: Any, method: str, purpose: str) -> Any:
    """The optional `method` of a model or family, or an error that says to add it."""
    if not hasattr(plugin, method):
        cls = type(getattr(plugin, "__wrapped__", plugin))
        remedy = "Use one that has it" if cls.__module__.startswith("emkit.") else "Add it"
        raise MissingMethodError(
            f"{purpose} needs `{method}`, which {cls.__name__} lacks. {remedy}."
        )
    return getattr(plugin, method)
