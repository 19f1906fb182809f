"""Data that is read a block at a time.

A source is one batch, such as the array in a mapped file, or a series of them: the row groups of a
Parquet file, the partitions on a cluster. Each batch is cut into blocks of about 4 MB, and to the
model a block is ordinary data in memory. If `tabular`, blocks are given out as `Rows`.
"""

import contextlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from emkit import tree
from emkit.data import Rows, as_rows, blocks
from emkit.data.stored import UnreadRows
from emkit.errors import DataError
from emkit.execution.threads import fold_chunks, map_chunks

WAVE = 16  # blocks whose results are held at once: they may be rows, which are bulky

type Visit = Callable[[Any, int], Any]  # takes a block, and the number of its first row
type Combine = Callable[[list[Any]], Any]


class Batch:
    """Rows of which any can be read at any time. The first has the number `first`."""

    is_fixed = True  # every pass is sure to meet the same rows

    def __init__(self, data: Any, tabular: bool, first: int = 0):
        with counting_from(first):
            if tabular and isinstance(data, list | tuple):
                data = as_rows(data) if data else np.empty(0)
            self.n_rows = blocks.length(data)
        if isinstance(data, UnreadRows):
            data.check_lengths(self.n_rows)
        self.data, self.tabular, self.first = data, tabular, first

    def read(self, rows: Any) -> Any:
        block = blocks.take(self.data, rows)
        if self.tabular or isinstance(block, Rows):
            return as_rows(block).replace(total=sys.maxsize)  # used once: let it remember nothing
        return block

    def _visit(self, visit: Visit, rows: slice) -> Any:
        with counting_from(self.first + rows.start):
            return visit(self.read(rows), self.first + rows.start)

    def blocks(self) -> Iterator[tuple[Any, int]]:
        """Each block, and the number of its first row."""
        return (self._visit(lambda *numbered: numbered, rows) for rows in blocks.cut(self.data))

    def fold(self, visit: Visit, combine: Combine) -> Any:
        """One pass: `visit` each block, and `combine` the results in order. Both may be sent to a
        cluster, so they must not refer to the source."""
        cuts = blocks.cut(self.data) or refuse_empty()
        return fold_chunks(lambda rows: self._visit(visit, rows), cuts, combine, WAVE)

    def map(self, function: Callable[[Any], Any], like: Any = None) -> Any:
        """`function` of the blocks, joined. Its results have one row for each of theirs."""

        def answer(rows: slice) -> Any:
            return self._visit(lambda block, _: function(block), rows)

        head, *rest = blocks.cut(self.data)
        part = answer(head)
        if not rest or hasattr(part, "to_numpy"):  # a frame or a series
            return blocks.join([part, *map(answer, rest)])
        if any(np.shape(leaf)[:1] != (head.stop,) for leaf in tree.leaves(part) or [0]):
            raise DataError("On large data, the model's answer must have an entry for each row.")
        whole = tree.map(lambda leaf: np.empty((self.n_rows, *leaf.shape[1:]), leaf.dtype), part)

        def fill(rows: slice) -> None:
            tree.map(lambda into, leaf: np.copyto(into[rows], leaf), whole, answer(rows))

        map_chunks(fill, [head, *rest])
        return whole


class Series:
    """Batches that this process reads in turn, with the methods of a `Batch`."""

    is_fixed = False

    def __init__(self, batches: Iterable[Any], tabular: bool):
        self.batches, self.tabular = batches, tabular
        self.n_rows = 0  # until a pass has counted them

    def __iter__(self) -> Iterator[Batch]:
        first, batches = 0, iter(self.batches)
        while True:
            with counting_from(first):  # the user's code may be building a Rows
                batch = next(batches, self)
            if batch is self:
                break
            yield (batch := Batch(batch, self.tabular, first))
            first += batch.n_rows
            del batch  # so that two are never held at once
        if self.n_rows not in (0, first):
            raise DataError(
                f"The batches had {self.n_rows} rows on the first pass, and {first} on this one. "
                "They must be the same each time: give Batches a function that starts afresh."
            )
        self.n_rows = first or refuse_empty()

    def blocks(self) -> Iterator[tuple[Any, int]]:
        return (*batch.blocks() for batch in self)

    def fold(self, visit: Visit, combine: Combine) -> Any:
        results = []
        for batch in self:
            if batch.n_rows:
                results.append(batch.fold(visit, combine))
            if len(results) >= WAVE:
                results = [combine(results)]
            del batch
        return combine(results)

    def map(self, function: Callable[[Any], Any], like: Any = None) -> Any:
        """An answer for each batch. `like` is an empty one, if its type is known beforehand."""
        owed = 0  # answers to empty batches, until their type is known
        for batch in self:
            if batch.n_rows:
                answer = batch.map(function)
                like = blocks.take(answer, np.arange(0))
                yield from [like] * owed + [answer]
                owed = 0
            elif like is None:
                owed += 1
            else:
                yield like


Source = Batch | Series


def refuse_empty() -> NoReturn:
    raise DataError("The batches hold no rows. Give at least one; an iterator may be used up.")


@contextlib.contextmanager
def counting_from(first: int, step: int = 1) -> Iterator[None]:
    """Make the row that a `DataError` names count from the top of the whole input."""
    try:
        yield
    except DataError as error:
        moved = re.sub(r"(?<=, row )\d+", lambda row: str(first + step * int(row[0])), str(error))
        error.args = (moved,)
        raise
