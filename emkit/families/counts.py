"""Counts of events and of successes, in one column or in several independent ones."""

from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.special import gammaln

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError
from emkit.families.cellwise import Cellwise, Sums, by_row
from emkit.families.kernel import log_probability
from emkit.families.options import Fixed, fixed_field
from emkit.families.priors import Beta, GammaPrior, best_rates, prior_field
from emkit.families.saddle import LARGE, log_poisson
from emkit.families.support import MARGIN
from emkit.protocols import Array

WHOLE = "Counts must be whole numbers from 0 to 2^53."
LOG_ZERO = log_probability(np.zeros(()))


def not_counts(x: Array) -> NDArray[np.bool_]:
    return (x < 0) | (x > np.floor(x)) | (x > 2.0**53)


def log_factorial(counts: Any) -> Any:
    top = np.max(counts)
    if top < np.size(counts) // 4:  # looking up is five times quicker
        return gammaln(np.arange(1, top + 2))[counts.astype(np.intp)]
    return gammaln(counts + 1)


@attrs.frozen(eq=False)
class PoissonParams:
    """`rates` has shape (k,) for one column of counts, and (k, d) for several."""

    rates: Array = tree.array("component", "column", bounds=(0, np.inf))


@attrs.frozen(repr=False)
class Poisson(Cellwise):
    """Counts of events: p(x) = rate^x exp(-rate) / x!.

    Parameters
    ----------
    prior : GammaPrior, optional
    fixed : {"rates": values}, optional
    """

    prior: GammaPrior | None = prior_field(GammaPrior)
    fixed: Fixed = fixed_field(PoissonParams)
    discrete: ClassVar[bool] = True
    support: ClassVar[str] = WHOLE

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        return not_counts(rows.x)

    def log_base(self, x: Array, size: Any) -> Any:
        return -log_factorial(x)

    def natural(self, params: PoissonParams) -> tuple[Array, Array]:
        return -params.rates, log_probability(params.rates)

    def cancels(self, rows: Rows, params: PoissonParams) -> bool:
        return bool(params.rates.max() > LARGE)

    def log_density(self, x: Array, size: Any, params: PoissonParams) -> Any:
        return log_poisson(x, params.rates)

    def estimate(self, sums: Sums, params: Any) -> PoissonParams:
        size, events = map(np.abs, sums)
        return PoissonParams(best_rates(events, size, self.prior))

    def loosen(self, stats: Sums, params: PoissonParams) -> Any:
        size, _ = stats
        return self.admit(PoissonParams(np.maximum(params.rates, MARGIN / (size + 1))))

    def mean(self, params: PoissonParams) -> Array:
        return params.rates

    def draw(self, params: PoissonParams, rng: Generator) -> Any:
        return rng.poisson(params.rates)

    def points(self, rows: Rows) -> Array:
        return np.sqrt(rows.x)  # which makes the spread nearly the same at every rate


@attrs.frozen(eq=False)
class BinomialParams:
    """`probs` has shape (k,) for one column, and (k, d) for several."""

    probs: Array = tree.array("component", "column", bounds=(0, 1))


@attrs.frozen(repr=False)
class Bernoulli(Cellwise):
    """Cells that are 1 with probability `probs`, and otherwise 0.

    Parameters
    ----------
    prior : Beta, optional
    fixed : {"probs": values}, optional
    """

    prior: Beta | None = prior_field(Beta)
    fixed: Fixed = fixed_field(BinomialParams)
    discrete: ClassVar[bool] = True
    support: ClassVar[str] = "Use 0 and 1, or the Categorical family."

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        return (rows.x != 0) & (rows.x != 1) & ~np.isnan(rows.x)

    def natural(self, params: BinomialParams) -> tuple[Array, Array]:
        with np.errstate(divide="ignore"):  # 1 - probs would round a rare event away
            log_failure = np.maximum(np.log1p(-params.probs), LOG_ZERO)
        return log_failure, log_probability(params.probs) - log_failure

    def estimate(self, sums: Sums, params: Any) -> BinomialParams:
        size, successes = sums
        # An extrapolated count can overshoot zero. It is reflected: EM never leaves a zero.
        successes, failures = np.abs(successes), np.abs(size - successes)
        if self.prior:
            successes = successes + np.subtract(self.prior.a, 1)
            failures = failures + np.subtract(self.prior.b, 1)
        return BinomialParams(successes / (successes + failures + 1e-300))

    def loosen(self, stats: Sums, params: BinomialParams) -> Any:
        size, _ = stats
        least = MARGIN / (size + 1)
        return self.admit(BinomialParams(params.probs.clip(least, 1 - least)))

    def mean(self, params: BinomialParams) -> Array:
        return params.probs

    def draw(self, params: BinomialParams, rng: Generator) -> Any:
        return (rng.random(params.probs.shape) < params.probs).astype(np.int64)


@attrs.frozen(repr=False)
class Binomial(Bernoulli):
    """Successes out of `Rows(x, trials=n)`: p(x) = C(n, x) probs^x (1 - probs)^(n - x).

    Parameters
    ----------
    prior : Beta, optional
    fixed : {"probs": values}, optional
    """

    support: ClassVar[str] = "Successes must be whole numbers from 0 to the row's trials."

    def size(self, rows: Rows) -> Array:
        if rows.trials is None:
            raise DataError("A binomial needs its trials: pass emkit.Rows(x, trials=...).")
        return rows.trials

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        return not_counts(rows.x) | (rows.x > self.size(rows))

    def log_base(self, x: Array, size: Array) -> Any:
        return log_factorial(size) - log_factorial(x) - log_factorial(size - x)

    def cancels(self, rows: Rows, params: BinomialParams) -> bool:
        return rows.memo("cancels", lambda rows: bool(self.size(rows).max() > LARGE))

    def log_density(self, x: Array, size: Array, params: BinomialParams) -> Any:
        failures = log_poisson(size - x, size * (1 - params.probs))
        return log_poisson(x, size * params.probs) + failures - log_poisson(size, size)

    def points(self, rows: Rows) -> Array:
        return (rows.x + 0.5) / (self.size(rows) + 1)

    def sample(
        self, params: BinomialParams, labels: NDArray[np.intp], rng: Generator, trials: Any = None
    ) -> Any:
        probs = by_row(params, labels).probs
        return rng.binomial(trials_to_draw(probs, trials), probs)


def trials_to_draw(like: Array, trials: Any) -> NDArray[np.int64]:
    """`trials`, checked against the table `like` that is to be drawn."""
    checked = Rows(like, trials=trials).trials
    if checked is None:
        raise DataError("Sampling this family needs its trials: pass trials=...")
    return checked.astype(np.int64)
