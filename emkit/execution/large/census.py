"""Count a source, and draw from the whole of it the very rows that `Rows` would draw in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from emkit.data import Rows, blocks
from emkit.data.witnesses import EVEN, Digest, Plane
from emkit.errors import DataError
from emkit.execution.large.source import Source
from emkit.protocols import Array


class Ruler(NamedTuple):
    """Lays the rows end to end, each as long as `length` makes its weight; a row with none is 1."""

    length: Callable[[Array], Array]
    firsts: Array  # the first row of each block that has weights
    excess: Array  # [i]: by how much the first i of those blocks outrun their number of rows

    def at(self, row: int) -> float:
        return float(row + self.excess[np.searchsorted(self.firsts, row)])


class Census:
    """What one pass learns of a source. `witnesses` is the model's method, if there is need."""

    def __init__(self, source: Source, witnesses: Callable[[Rows], Any] | None = None):
        def visit(block: Any, first: int) -> tuple[list[Any], Any]:
            w = _weights(block)
            entry = [] if w is None else [(first, np.count_nonzero(w) - len(w), w.sum() - len(w))]
            return entry, witnesses and block.take(witnesses(block))

        def combine(results: list[Any]) -> tuple[list[Any], Any]:
            entries, found = zip(*results, strict=True)
            return _chain(entries), witnesses and visit(blocks.join(found), 0)[1]

        self.source = source
        weighted, self._witnesses = source.fold(visit, combine)
        firsts, *excesses = np.reshape(weighted, (-1, 3)).T
        counted, units = np.cumulative_sum(excesses, axis=1, include_initial=True)
        self._counted, self._units = Ruler(np.sign, firsts, counted), Ruler(np.abs, firsts, units)
        self._n_counted = int(self._counted.at(source.n_rows))  # the rows of positive weight
        self.spacing = -(-self._n_counted // EVEN)  # of the digest's rows
        if not self._n_counted:
            raise DataError("weights are all zero. Give at least one row a positive weight.")

    def digest(self) -> Any:
        """Evenly spaced rows and, if there are witnesses, those too."""
        even = self._gather(self._counted, np.arange(0, self._n_counted, self.spacing))
        if self._witnesses is None:
            return even
        rows = blocks.join([even, self._witnesses])
        if plane := Plane.through(rows):
            strays = self.source.fold(
                lambda block, _: plane.strays(blocks.aligned(block, even)),
                lambda parts: plane.strays(blocks.join(parts)),
            )
            rows = blocks.join([rows, strays])
        return Digest.of(rows, len(even), self.source.n_rows)

    def subsample(self, size: int, rng: Generator) -> Any:
        n = self.source.n_rows
        if n <= size:
            return self._gather(self._counted, np.arange(n))
        if len(self._units.firsts):
            marks = np.sort(rng.random(size)) * self._units.at(n)
            return self._gather(self._units, marks, reweigh=True)
        return self._gather(self._units, np.sort(rng.choice(n, size, replace=False, shuffle=False)))

    def _gather(self, ruler: Ruler, marks: Any, reweigh: bool = False) -> Any:
        """The rows on which the sorted `marks` fall; if `reweigh`, weighted by their marks."""

        def pick(block: Any, first: int) -> list[Any]:
            n, weights = blocks.length(block), _weights(block)
            start, end = ruler.at(first), ruler.at(first + n)
            here = marks[slice(*np.searchsorted(marks, [start, end]))] - start
            if not len(here):
                return []
            if weights is not None:
                here = np.cumsum(ruler.length(weights)).searchsorted(here, "right").clip(0, n - 1)
            index, counts = np.unique(here.astype(np.intp), return_counts=True)
            rows = blocks.take(block, index)
            return [rows.replace(weights=counts.astype(float)) if reweigh else rows]

        return blocks.join(self.source.fold(pick, _chain))


def _weights(block: Any) -> Array | None:
    return block.weights if isinstance(block, Rows) else None


def _chain(lists: Any) -> list[Any]:
    return [*each for each in lists]
