"""Counts of events."""

from typing import ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.families.kernel import log_probability
from emkit.protocols import Array


@attrs.frozen(eq=False)
class PoissonParams:
    """`rates` has shape (k,)."""

    rates: Array = tree.array("component", "column", bounds=(0, np.inf))


@attrs.frozen
class Poisson:
    """p(x) = rate^x exp(-rate) / x!."""

    broadcasts: ClassVar[bool] = True
    discrete: ClassVar[bool] = True

    def check(self, rows: Rows) -> None:
        rows.refuse((rows.x < 0) | (rows.x % 1 > 0), "Counts must be whole numbers from 0 up.")

    def features(self, rows: Rows) -> Array:
        return np.vstack([np.ones(len(rows)), rows.x.T])

    def log_base(self, rows: Rows) -> Array:
        from scipy.special import gammaln

        base: Array = -gammaln(rows.x + 1).sum(1)
        return base

    def natural(self, params: PoissonParams) -> Array:
        return np.stack([-params.rates, log_probability(params.rates)], -1)

    def m_step(self, stats: Array, params: PoissonParams | None) -> PoissonParams:
        return PoissonParams(np.abs(stats[..., 1] / stats[..., 0]))

    def n_params(self, params: PoissonParams) -> int:
        return params.rates.size

    def sample(self, params: PoissonParams, labels: NDArray[np.intp], rng: Generator) -> Array:
        return rng.poisson(params.rates[labels, None]).astype(float)
