"""A problem as an online algorithm sees it: a sample to warm up on, then a run of minibatches."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from emkit.data import as_rows, blocks
from emkit.errors import DataError
from emkit.execution.large.inputs import require_cuttable, source_of
from emkit.execution.large.parts import InParts, refuse_parts
from emkit.execution.large.source import Batch, counting_from
from emkit.execution.problem import Problem

RUN = 32  # rows that stay together when a table is shuffled, so that a file is not read row by row


class Feed(InParts):
    """Takes data in memory too, and a one-shot iterator, of which `source` is then the first
    `warm_up` rows or so. Minibatches are problems in memory, each with its number of units.

    Attributes
    ----------
    sample : Problem
        The rows to warm up on: `sample_rows` of them, which stand for `window` units.
    is_stream : bool
        Whether the data can be read only once.
    rest : iterator
        The blocks of a stream that follow those rows.
    """

    def __init__(self, model: Any, data: Any, rng: Generator, warm_up: int):
        require_cuttable(model, "An online fit")
        source, tabular = source_of(model, data, once=True), hasattr(model, "witnesses")
        source = source or Batch(as_rows(data) if tabular else data, tabular)
        self.is_stream = isinstance(data, Iterator)
        if self.is_stream:
            self.rest = source.blocks()
            source = Batch(_read_ahead(self.rest, warm_up), tabular)
            warm_up = source.n_rows
        super().__init__(model, source, rng)
        if not self.adds_up():
            refuse_parts(model)
        self._rows = self.census.subsample(warm_up, rng)
        self.sample, self.window = self._minibatch(self._rows)
        self.sample_rows = blocks.length(self._rows)

    def _minibatch(self, block: Any) -> tuple[Problem, float]:
        part = self.on(block)
        return part, float(blocks.length(block) if part.n_units is None else part.n_units)

    def minibatches(self, size: int) -> Iterator[tuple[Problem, float]]:
        """One pass over the data, or over what is left of a stream, at most `size` rows at a time.
        A table is shuffled; batches come in their own order."""
        if isinstance(self.source, Batch) and not self.is_stream:
            for index in _shuffled(self.source.n_rows, size, self.rng):
                yield self._minibatch(self.source.read(index))
        else:
            for block, first in self.rest if self.is_stream else self.source.blocks():
                yield from self.pieces(block, first, size)

    def pieces(self, block: Any, first: int, size: int) -> list[tuple[Problem, float]]:
        """`block`, whose first row has the number `first`, as minibatches."""
        pieces, n = [], blocks.length(block)
        for i in range(0, n, size):
            with counting_from(first + i):
                pieces.append(self._minibatch(blocks.take(block, slice(i, i + size))))
        if self.is_stream and self.source.tabular and getattr(self.layout, "notes", None):
            layout = self.model.survey(blocks.join([self.digest, block]))
            for note in set(self.layout.notes) - set(layout.notes):
                raise DataError(
                    f"The first {self.source.n_rows} rows of the stream misled the fit, as rows "
                    f"{first} to {first + n - 1} show. It found: {note} Raise warm_up, or shuffle."
                )
        return pieces

    def dealt(self, n: int) -> Iterator[tuple[Problem, float]]:
        """The warm-up rows, dealt like cards into `n` minibatches."""
        for i in range(min(n, self.sample_rows)):
            yield self._minibatch(blocks.take(self._rows, np.arange(i, self.sample_rows, n)))

    def count(self, seen: float) -> float:
        """The units in all the data. For a stream those are the units `seen`, which it notes."""
        if self.is_stream and hasattr(self.model, "n_units"):
            self._units = seen
        return seen if self.is_stream else self.n_units or self.source.n_rows


def _read_ahead(stream: Iterator[tuple[Any, int]], n_rows: int) -> Any:
    head = []
    for block, first in stream:
        head.append(blocks.copy(block))
        if first + blocks.length(block) >= n_rows:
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
