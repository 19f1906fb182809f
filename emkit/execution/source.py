"""Data that is read a block at a time.

A source is a series of batches: the one array in a mapped file, the row groups of a Parquet file,
the partitions on a cluster. Each batch is cut into blocks of about 4 MB, and to the model a block
is ordinary data in memory.
"""

import contextlib
import contextvars
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from emkit import tree
from emkit.data import Rows, as_rows, blocks
from emkit.data.unread import UnreadRows
from emkit.errors import DataError
from emkit.execution.threads import fold_chunks, map_chunks

R = TypeVar("R")
WAVE = 16  # blocks whose results are held at once: they may be rows, which are bulky

# What to undo when the work on a model is over.
cleanup: contextvars.ContextVar[contextlib.ExitStack | None]
cleanup = contextvars.ContextVar("cleanup", default=None)


class Job(NamedTuple):
    """One pass: `visit(block, first)` for each block, where `first` is the number of its first
    row, and `combine(results)` in order, on at most `WAVE` new results at a time."""

    visit: Callable[[Any, int], Any]
    combine: Callable[[list[Any]], Any]


class Source:
    """Batches that this process reads in turn. If `tabular`, blocks are given out as `Rows`."""

    is_fixed = False  # whether every pass is sure to meet the same rows

    def __init__(self, batches: Iterable[Any], tabular: bool):
        self.batches, self.tabular = batches, tabular
        self.n_rows: int | None = None  # known after the first pass

    def numbered(self) -> Iterator[tuple[Any, int]]:
        """Each batch, and the number of its first row."""
        first, batches = 0, iter(self.batches)
        while True:
            with counting_from(first):  # the user's code may be building a Rows
                batch = next(batches, self)
                if batch is self:
                    break
                batch = opened(batch, self.tabular)
            yield batch, first
            first += blocks.shape(batch)[0]
            del batch  # so that two are never held at once
        if self.n_rows not in (None, first):
            raise DataError(
                f"The batches had {self.n_rows} rows on the first pass, and {first} on this one. "
                "They must be the same each time: give Batches a function that starts afresh."
            )
        self.n_rows = first or refuse_empty()

    def blocks(self) -> Iterator[tuple[Any, int]]:
        """Each block, and the number of its first row."""
        for batch, first in self.numbered():
            yield from batch_blocks(batch, first, self.tabular)

    def fold(self, job: Job) -> Any:
        results = []
        for batch, first in self.numbered():
            if blocks.shape(batch)[0]:
                results.append(fold_batch(job, batch, first, self.tabular))
            if len(results) >= WAVE:
                results = [job.combine(results)]
            del batch
        return job.combine(results)

    def map(self, function: Callable[[Any], Any], like: Any = None) -> Any:
        """`function` of the blocks, whose results have one row for each of theirs, batch by batch.

        `like` is an empty result, for a source that must know its type beforehand.
        """
        owed = 0  # answers to empty batches, until their type is known
        for batch, first in self.numbered():
            if blocks.shape(batch)[0]:
                answer = map_batch(function, batch, first, self.tabular)
                like = blocks.take(answer, np.arange(0))
                yield from [like] * owed + [answer]
                owed = 0
            elif like is None:
                owed += 1
            else:
                yield like


class Mapped(Source):
    """One batch, of which any part can be read at any time."""

    is_fixed = True

    def __init__(self, whole: Any, tabular: bool):
        super().__init__([whole], tabular)
        self.whole = whole

    def map(self, function: Callable[[Any], Any], like: Any = None) -> Any:
        return next(super().map(function, like))


def refuse_empty() -> NoReturn:
    raise DataError("The batches hold no rows. Give at least one; an iterator may be used up.")


def opened(batch: Any, tabular: bool) -> Any:
    """`batch`, in a form that can be cut."""
    if isinstance(batch, UnreadRows):
        batch.check_lengths(blocks.shape(batch)[0])
    elif tabular and isinstance(batch, list | tuple):
        return as_rows(batch) if batch else np.empty(0)
    return batch


def read(batch: Any, rows: Any, tabular: bool) -> Any:
    block = blocks.take(batch, rows)
    if tabular or isinstance(block, Rows):
        return as_rows(block).replace(total=sys.maxsize)  # it is used once: let it remember nothing
    return block


def batch_blocks(batch: Any, first: int, tabular: bool) -> Iterator[tuple[Any, int]]:
    with counting_from(first):
        batch = opened(batch, tabular)
    yield from map(_visitor(lambda *numbered: numbered, batch, first, tabular), blocks.cut(batch))


def fold_batch(job: Job, batch: Any, first: int, tabular: bool) -> Any:
    visit = _visitor(job.visit, batch, first, tabular)
    return fold_chunks(visit, blocks.cut(batch), job.combine, WAVE)


def map_batch(function: Callable[[Any], Any], batch: Any, first: int, tabular: bool) -> Any:
    visit = _visitor(lambda block, _: function(block), batch, first, tabular)
    head, *rest = blocks.cut(batch)
    part, n = visit(head), blocks.shape(batch)[0]
    if not rest:
        return part
    if hasattr(part, "to_numpy"):  # a frame or a series
        return blocks.join([part, *map_chunks(visit, rest)])
    if any(np.shape(leaf)[:1] != (head.stop,) for leaf in tree.leaves(part) or [0]):
        raise DataError("On large data, the model's answer must have an entry for each row.")
    whole = tree.map(lambda leaf: np.empty((n, *leaf.shape[1:]), leaf.dtype), part)

    def fill(rows: slice) -> None:
        result = part if rows is head else visit(rows)
        tree.map(lambda into, leaf: np.copyto(into[rows], leaf), whole, result)

    map_chunks(fill, [head, *rest])
    return whole


def _visitor(
    visit: Callable[[Any, int], R], batch: Any, first: int, tabular: bool
) -> Callable[[slice], R]:
    def visit_rows(rows: slice) -> R:
        with counting_from(first + rows.start):
            return visit(read(batch, rows, tabular), first + rows.start)

    return visit_rows


@contextlib.contextmanager
def counting_from(first: int, step: int = 1) -> Iterator[None]:
    """Make the row that a `DataError` names count from the top of the whole input."""
    try:
        yield
    except DataError as error:
        moved = re.sub(r"(?<=, row )\d+", lambda row: str(first + step * int(row[0])), str(error))
        error.args = (moved,)
        raise
