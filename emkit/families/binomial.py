"""Counts of successes."""

from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError
from emkit.families.kernel import log_probability, proportions
from emkit.protocols import Array


@attrs.frozen(eq=False)
class BinomialParams:
    """`probs` has shape (k,) for one column of counts, and (k, d) for several."""

    probs: Array = tree.array("component", "column", bounds=(0, 1))
    per_column: bool = tree.static(default=False, repr=False)


@attrs.frozen
class Binomial:
    """Successes out of `Rows(x, trials=...)`: p(x) = C(n, x) p^x (1 - p)^(n - x)."""

    broadcasts: ClassVar[bool] = True
    discrete: ClassVar[bool] = True

    def check(self, rows: Rows) -> None:
        if rows.trials is None:
            raise DataError("A binomial needs its trials: pass emkit.Rows(x, trials=...).")
        rows.refuse((rows.x < 0) | (rows.x % 1 > 0), "Counts must be whole numbers from 0 up.")
        rows.refuse(rows.x > rows.trials, "Successes cannot exceed the row's trials.")

    def features(self, rows: Rows) -> Array:
        return np.vstack([rows.x.T, (_trials(rows) - rows.x).T])

    def log_base(self, rows: Rows) -> Array:
        from scipy.special import gammaln

        n, x = _trials(rows), rows.x
        base: Array = (gammaln(n + 1) - gammaln(x + 1) - gammaln(n - x + 1)).sum(1)
        return base

    def natural(self, params: BinomialParams) -> Array:
        probs = params.probs if params.per_column else params.probs[..., None]
        return log_probability(np.concatenate([probs, 1 - probs], -1))

    def m_step(self, stats: Array, params: BinomialParams | None) -> BinomialParams:
        d = stats.shape[-1] // 2
        probs = proportions(stats.reshape(*stats.shape[:-1], 2, d).mT)[..., 0]
        return BinomialParams(probs if d > 1 else probs[..., 0], d > 1)

    def points(self, rows: Rows) -> Array:
        return (rows.x + 0.5) / (_trials(rows) + 1)

    def n_params(self, params: BinomialParams) -> int:
        return params.probs.size

    def sample(
        self, params: BinomialParams, labels: NDArray[np.intp], rng: Generator, trials: Any = None
    ) -> Any:
        if trials is None:
            raise DataError("Sampling a binomial needs its trials: pass trials=...")
        probs = params.probs[labels].reshape(len(labels), -1)
        return rng.binomial(_trials(Rows(probs, trials=trials)).astype(np.int64), probs)


def _trials(rows: Rows) -> Array:
    assert rows.trials is not None
    return rows.trials
