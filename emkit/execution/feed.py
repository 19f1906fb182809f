"""A problem as an online algorithm sees it: a sample to warm up on, then a run of minibatches."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from emkit.data import as_rows, blocks
from emkit.errors import DataError
from emkit.execution.census import Census
from emkit.execution.inputs import require_cuttable, source_of
from emkit.execution.problem import Problem
from emkit.execution.source import Mapped, Source, counting_from, opened, read

RUN = 32  # rows that stay together when a table is shuffled, so that a file is not read row by row


class Feed(Problem):
    """Takes a one-shot iterator too, and then `data` is its first `warm_up` rows or so.

    Attributes
    ----------
    sample : Problem
        The rows to warm up on, in memory.
    is_stream : bool
        Whether the data can be read only once.
    """

    def __init__(self, model: Any, data: Any, rng: Generator, warm_up: int):
        require_cuttable(model, "An online fit")
        self.is_stream, self._tabular = isinstance(data, Iterator), hasattr(model, "witnesses")
        source = source_of(model, data, once=True)
        self._rest: Any = None
        if source is None:
            data = as_rows(data) if self._tabular else opened(data, False)
        elif self.is_stream:
            self._rest = source.blocks()
            data = _read_ahead(self._rest, warm_up)
        super().__init__(model, data, rng)
        if self.source is None:
            self._rest = self._rest or Mapped(data, self._tabular)
            self._census = Census(Mapped(data, self._tabular), getattr(model, "witnesses", None))
            self._digest = self._census.digest()
            if not self._adds_up(self._digest):
                self._refuse_parts()
        size = self.n_rows if self.is_stream else warm_up
        sample = self._census.subsample(size, rng)
        self.sample, self.sample_rows = self.on(sample), blocks.shape(sample)[0]

    def holding(self, prepared: Any) -> Problem:
        other = object.__new__(Problem)
        other.model, other.rng, other.layout = self.model, self.rng, self.layout
        other.record = self.record
        return other.holding(prepared)

    def minibatches(self, size: int) -> Iterator[tuple[Problem, int]]:
        """Problems of at most `size` rows, each with its number of rows: one pass over the data,
        or over what is left of a stream. A table is shuffled; batches come in their own order."""
        source = self.source or self._rest
        if isinstance(source, Mapped):
            for index in _shuffled(self.n_rows, size, self.rng):
                yield self.on(read(source.whole, index, self._tabular)), len(index)
            return
        for block, first in source.blocks() if isinstance(source, Source) else source:
            yield from self.pieces(block, first, size)

    def pieces(self, block: Any, first: int, size: int) -> list[tuple[Problem, int]]:
        """`block`, whose first row has the number `first`, as minibatches."""
        pieces, n = [], blocks.shape(block)[0]
        for i in range(0, n, size):
            with counting_from(first + i):
                pieces.append((self.on(blocks.take(block, slice(i, i + size))), min(size, n - i)))
        if self.is_stream and self._tabular and getattr(self.layout, "notes", None):
            layout = self.model.survey(blocks.join([self._digest, block]))
            for note in set(self.layout.notes) - set(layout.notes):
                raise DataError(
                    f"The first {self.n_rows} rows of the stream misled the fit, as rows {first} "
                    f"to {first + n - 1} show. It found: {note} Raise warm_up, or shuffle."
                )
        return pieces

    def detach(self) -> None:
        """Let go of the iterator, which could not be pickled: `pieces` will get what follows."""
        self._rest = ()

    def count(self, units: float) -> None:
        """Note how many units a stream has had so far."""
        if self.is_stream and hasattr(self.model, "n_units"):
            self._units = units


def _read_ahead(stream: Iterator[tuple[Any, int]], n_rows: int) -> Any:
    head = []
    for block, first in stream:
        head.append(blocks.copy(block))
        if first + blocks.shape(block)[0] >= n_rows:
            break
    return blocks.join(head)


def _shuffled(n: int, size: int, rng: Generator) -> Iterator[Any]:
    """All of range(n), at most `size` at a time, each lot spread evenly over the whole.

    Runs of rows are visited in steps of the golden ratio, which takes no memory.
    """
    run = max(1, min(RUN, size // 64, n // 4096))
    n_runs = -(-n // run)
    stride = next(s for s in itertools.count(round(0.618034 * n_runs)) if math.gcd(s, n_runs) == 1)
    offset = int(rng.integers(n_runs))
    for i in range(0, n_runs, size // run):
        runs = (
            offset + i * stride % n_runs + stride * np.arange(min(size // run, n_runs - i))
        ) % n_runs
        index = (run * np.sort(runs)[:, None] + np.arange(run)).ravel()
        yield index[index < n]
