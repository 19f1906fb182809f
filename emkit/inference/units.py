"""The independent units of a data set: what the bootstrap and cross-validation draw."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.data import Rows, as_rows
from emkit.data.sequences import Sequences, as_sequences
from emkit.errors import DataError
from emkit.execution import Problem
from emkit.protocols import require

type Counts = NDArray[np.int64]


class Units(NamedTuple):
    """`take(counts)` is the data with `counts[i]` copies of item i, for use in `fit`."""

    counts: Counts  # the units in each item: a row's weight, or else 1
    take: Callable[[Counts], Any]

    def resample(self, rng: Generator) -> Any:
        """As many units again, drawn with replacement."""
        total = self.counts.sum()
        return self.take(rng.multinomial(total, self.counts / total))

    def folds(self, n: int, rng: Generator) -> list[Counts]:
        """A random division of the units into `n` nearly equal parts."""
        left, parts = self.counts, []
        if not n <= left.sum() < 1e9:  # NumPy's limit for drawing without replacement
            raise DataError(f"{n} folds need from {n} to 1e9 units; the data has {left.sum()}.")
        for remaining in range(n, 0, -1):
            parts.append(rng.multivariate_hypergeometric(left, int(left.sum()) // remaining))
            left = left - parts[-1]
        return parts


def units_of(problem: Problem, data: Any, purpose: str) -> Units:
    """The units of `data`, from which `problem` was made. Other data than `Rows` and `Sequences`
    is opaque (a table of counts has no rows), so its model must say what a unit is."""
    problem = problem.in_memory(purpose)
    model, table = problem.model, readable(problem, data)
    if table is None or (hasattr(model, "take") and isinstance(table, Rows)):
        take = functools.partial(require(model, "take", purpose), data)
        return _singly(take, round(require(model, "n_units", purpose)(problem.data)))
    if isinstance(table, Sequences) and len(table) == 1:
        raise DataError(
            f"{purpose} draws whole sequences, and there is only one. Pass several as "
            "emkit.Sequences, or use the parametric bootstrap, or BIC."
        )
    if isinstance(table, Sequences) or table.weights is None:
        return _singly(table.take, len(table))
    return Units(whole_weights(table, purpose), functools.partial(_reweighted, table))


def readable(problem: Problem, data: Any) -> Rows | Sequences | None:
    """`data` as the rows or the sequences that the model reads it as, if it does."""
    if isinstance(data, Sequences) or isinstance(problem.data, Sequences):
        return as_sequences(data)
    return as_rows(data) if isinstance(data, Rows) or isinstance(problem.data, Rows) else None


def whole_weights(rows: Rows, purpose: str) -> Counts:
    weights = rows.frequencies
    if (weights != np.floor(weights)).any() or weights.sum() > 2**53:
        raise DataError(
            f"{purpose} draws units, and a row of weight w is w units, so a fractional weight "
            "has no meaning. Use whole numbers as weights."
        )
    return weights.astype(np.int64)


def _singly(take: Callable[[Any], Any], n: int) -> Units:
    return Units(np.ones(n, np.int64), lambda counts: take(np.repeat(np.arange(n), counts)))


def _reweighted(rows: Rows, counts: Counts) -> Rows:
    present = np.flatnonzero(counts)
    return rows.take(present).replace(weights=counts[present].astype(float))
