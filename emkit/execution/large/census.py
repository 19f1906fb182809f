"""Count a source, and draw from the whole of it the very rows that `Rows` would draw in memory."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from emkit.data import Rows, blocks
from emkit.data.witnesses import EVEN, Digest, Plane
from emkit.errors import DataError
from emkit.execution.large.source import Job, Source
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
        count, merge = functools.partial(_count, witnesses), functools.partial(_merge, witnesses)
        self.source = source
        self.n_rows, weighted, self._witnesses = source.fold(Job(count, merge))
        self._weighted = bool(weighted)
        firsts, *excesses = np.reshape(weighted, (-1, 3)).T
        counted, units = (np.concatenate([[0], np.cumsum(excess)]) for excess in excesses)
        self._rows = Ruler(np.ones_like, np.empty(0), np.zeros(1))
        self._counted, self._units = Ruler(np.sign, firsts, counted), Ruler(np.abs, firsts, units)
        self._n_counted = int(self._counted.at(self.n_rows))
        self.spacing = -(-self._n_counted // EVEN)  # of the digest's rows
        if not self._n_counted:
            raise DataError("weights are all zero. Give at least one row a positive weight.")

    def digest(self) -> Any:
        """Evenly spaced rows and, if there are witnesses, those too."""
        even = np.arange(0, self._n_counted, self.spacing)
        if self._witnesses is None:
            return self._gather(self._counted, even)
        if self.n_rows <= EVEN:
            return self._gather(self._rows, np.arange(self.n_rows))
        # With their neighbours, so that the digest too is longer than its thinned sample.
        marks = np.union1d(even, np.minimum(even + 1, self._n_counted - 1))
        order = np.argsort(marks % self.spacing, kind="stable")
        rows = blocks.join([self._gather(self._counted, marks).take(order), self._witnesses])
        if plane := Plane.through(rows):
            strays = functools.partial(_strays, plane, rows.take([0]))
            job = Job(strays, lambda parts: strays(blocks.join(parts)))
            rows = blocks.join([rows, self.source.fold(job)])
        return Digest.of(rows, len(even), self.n_rows)

    def subsample(self, size: int, rng: Generator) -> Any:
        if self.n_rows <= size:
            return self._gather(self._rows, np.arange(self.n_rows))
        if not self._weighted:
            drawn = rng.choice(self.n_rows, size, replace=False, shuffle=False)
            return self._gather(self._rows, np.sort(drawn))
        marks = np.sort(rng.random(size)) * self._units.at(self.n_rows)
        return self._gather(self._units, marks, reweigh=True)

    def _gather(self, ruler: Ruler, marks: Any, reweigh: bool = False) -> Any:
        """The rows on which the sorted `marks` fall."""
        job = Job(functools.partial(_pick, ruler, marks, reweigh), _chain)
        return blocks.join(self.source.fold(job))


def _weights(block: Any) -> Array | None:
    return block.weights if isinstance(block, Rows) else None


def _chain(lists: Any) -> list[Any]:
    return [*itertools.chain.from_iterable(lists)]


def _count(witnesses: Any, block: Any, first: int) -> tuple[int, list[Any], Any]:
    n, weights = blocks.shape(block)[0], _weights(block)
    entry = [] if weights is None else [(first, np.count_nonzero(weights) - n, weights.sum() - n)]
    return n, entry, block.take(witnesses(block)) if witnesses else None


def _merge(witnesses: Any, counts: list[Any]) -> tuple[int, list[Any], Any]:
    sizes, entries, found = zip(*counts, strict=True)
    rows = blocks.join(found) if witnesses else None
    return sum(sizes), _chain(entries), None if rows is None else rows.take(witnesses(rows))


def _strays(plane: Plane, model: Rows, block: Rows, first: int = 0) -> Rows:
    block = blocks.aligned(block, model)
    return block.take(plane.find_witnesses(block))


def _pick(ruler: Ruler, marks: Any, reweigh: bool, block: Any, first: int) -> list[Any]:
    n, weights = blocks.shape(block)[0], _weights(block)
    start, end = ruler.at(first), ruler.at(first + n)
    here = marks[slice(*np.searchsorted(marks, [start, end]))] - start
    if not len(here):
        return []
    if weights is not None:
        here = np.searchsorted(np.cumsum(ruler.length(weights)), here, "right").clip(0, n - 1)
    index, counts = np.unique(here.astype(np.intp), return_counts=True)
    rows = blocks.take(block, index)
    return [rows.replace(weights=counts.astype(float)) if reweigh else rows]
