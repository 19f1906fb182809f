"""The E-step of every exponential family: two matrix products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from emkit.data import Rows
from emkit.products import project, weighted_sums
from emkit.protocols import Array, require
from emkit.sizes import check_shape


class Natural(NamedTuple):
    values: Array


@attrs.frozen
class FromFeatures:
    """An `ExponentialFamily` as a `Family`. Its other methods pass through."""

    __wrapped__: Any = attrs.field(alias="family")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def init(self, rows: Rows, k: int) -> Any:
        family, rows = self.__wrapped__, rows.thinned(2048)
        features = family.features(rows)
        check_shape(features, (len(rows),), "`features` must have the rows on its last axis")
        if hasattr(family, "log_base") and np.ndim(base := family.log_base(rows)):
            check_shape(base, (len(rows),), "`log_base` must have shape (rows,)")
        params = family.m_step(np.tile(features.sum(-1), (k, 1)), None)
        check_shape(family.natural(params), (k, len(features)), "`natural` must be (k, features)")
        return params

    def precompute(self, rows: Rows, params: Any) -> Natural:
        return Natural(self.__wrapped__.natural(params))

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Array]]:
        family = self.__wrapped__
        natural = params.values if isinstance(params, Natural) else family.natural(params)
        features = rows.memo("features", family.features)
        log_density = project(natural, features)
        if hasattr(family, "log_base"):
            log_density += rows.memo("log_base", family.log_base)
        return log_density, lambda resp: weighted_sums(resp, features)

    def complete_loglik(self, stats: Array, params: Any) -> Any:
        return (self.__wrapped__.natural(params) * stats).sum((-2, -1))

    def row_size(self, rows: Rows, k: int) -> int:
        return len(self.__wrapped__.features(rows.take(slice(0, 2))))


def as_family(family: Any) -> Any:
    """`family` with the methods of `Family`, whichever way it was written."""
    if isinstance(family, type):
        raise TypeError(f"The family must be an instance: write {family.__name__}().")
    short = hasattr(family, "features") and not hasattr(family, "evaluate")
    needed = ("natural",) if short else ("evaluate", "init", "complete_loglik")
    for method in (*needed, "m_step"):
        require(family, method, "A family")
    return FromFeatures(family) if short else family


def proportions(counts: Array) -> Array:
    """Counts divided by their sum along the last axis; equal shares where all are zero.

    An extrapolated count can overshoot zero. It is reflected, because EM never leaves a zero.
    """
    counts = np.abs(counts) + 1e-300
    shares: Array = counts / np.add.reduce(counts, -1, keepdims=True)
    return shares


def log_probability(probabilities: Array) -> Array:
    """A logarithm that stays finite at zero, so that zero times it is zero and not NaN."""
    logs: Array = np.log(probabilities + 1e-300)
    return logs
