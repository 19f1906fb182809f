"""The independent units of a data set: what the bootstrap and cross-validation draw."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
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
        n = round(require(model, "n_units", purpose)(problem.data))
        return Units(np.ones(n, np.int64), functools.partial(_repeated, take))
    if isinstance(table, Sequences):
        if len(table) == 1:
            raise DataError(
                f"{purpose} draws whole sequences, and there is only one. Pass several as "
                "emkit.Sequences, or use the parametric bootstrap, or BIC."
            )
        return Units(np.ones(len(table), np.int64), functools.partial(_repeated, table.take))
    if table.weights is None:
        return Units(np.ones(len(table), np.int64), functools.partial(_repeated, table.take))
    return Units(whole_weights(table, purpose), functools.partial(_reweighted, table))


def rows_of(data: Any) -> Units:
    """The units of data that the caller says has rows: a table, or a tree of arrays."""
    lengths: set[int] = set()

    def measure(part: Any) -> Any:
        lengths.add(len(part))
        return part

    _map_tables(measure, data)
    if len(lengths) != 1:
        raise DataError(
            f"resample='rows' needs arrays of one length, but the data has {sorted(lengths)}. "
            "Pass a function instead."
        )

    def take(index: Any) -> Any:
        def pick(part: Any) -> Any:
            is_list = isinstance(part, list)
            return [part[i] for i in index] if is_list else getattr(part, "iloc", part)[index]

        return _map_tables(pick, data)

    return Units(np.ones(lengths.pop(), np.int64), functools.partial(_repeated, take))


def _map_tables(function: Callable[[Any], Any], data: Any) -> Any:
    """Like `tree.map`, but its leaves are lists, data frames and arrays of any type."""
    cls: Any = type(data)
    if isinstance(data, list) or len(getattr(data, "shape", ())):
        return function(data)
    if isinstance(data, dict):
        return {key: _map_tables(function, part) for key, part in data.items()}
    if names := tree.fields(cls):
        return cls(**{name: _map_tables(function, getattr(data, name)) for name in names})
    return tuple(_map_tables(function, part) for part in data) if isinstance(data, tuple) else data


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


def _repeated(take: Callable[[Any], Any], counts: Counts) -> Any:
    return take(np.repeat(np.arange(len(counts)), counts))


def _reweighted(rows: Rows, counts: Counts) -> Rows:
    present = np.flatnonzero(counts)
    return rows.take(present).replace(weights=counts[present].astype(float))
