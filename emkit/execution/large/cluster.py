"""A Dask array or data frame as a source. Dask does all the scheduling and all the transport."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import dask
import dask.array as da
import numpy as np
lazy import pandas as pd
lazy from dask.dataframe.utils import make_meta

from emkit.data import blocks
from emkit.data.stored import UnreadRows, is_dask
from emkit.errors import DataError
from emkit.execution.large.source import Batch, Combine, Series, Visit, refuse_empty
from emkit.execution.problem import cleanup
from emkit.execution.threads import threads

FAN_IN = 16  # results that one task of the tree combines


class Partitions(Series):
    """Each partition is a batch, and is visited wherever it lies."""

    is_fixed = True

    def __init__(self, data: Any, tabular: bool):
        self.tabular, self.n_rows = tabular, 0
        self._parts, self._sizes = _partition(data)
        self._frame = data if is_dask(data) and not isinstance(data, da.Array) else None
        self._held: list[Any] = []

    @property
    def batches(self) -> Iterator[Any]:  # type: ignore[override]
        """For an online fit, which is sequential: the partitions come here, one at a time."""
        return (dask.delayed(_opened)(part).compute() for part in self._held or self._parts)

    def fold(self, visit: Visit, combine: Combine) -> Any:
        parts = self._hold()
        if np.isnan(self._sizes).any():
            self._sizes = dask.compute(*map(dask.delayed(_length), parts))
        self.n_rows = sum(self._sizes) or refuse_empty()
        # As one opaque task, the job is serialised once and goes to each worker once.
        job = dask.delayed(lambda: (visit, combine))()
        leaf, node = dask.delayed(_fold), dask.delayed(_combine)
        level = [
            leaf(job, part, first, self.tabular)
            for part, first, size in zip(parts, self._firsts(), self._sizes, strict=True)
            if size
        ]
        while len(level) > 1:
            level = [node(job, *level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        (result,) = dask.compute(*level)
        if isinstance(result, DataError):
            raise result
        return result

    def map(self, function: Callable[[Any], Any], like: Any = None) -> Any:
        """A lazy Dask collection, partitioned as the data is."""
        if like is None:  # only a trial can tell the answer's type
            trial = function(next(self.blocks())[0])
            if not isinstance(trial, np.ndarray) and not hasattr(trial, "iloc"):
                raise DataError("On Dask, the model's answer must be one array or data frame.")
            like = blocks.take(trial, np.arange(0))
        answer = functools.partial(_map, function, self.tabular, like)
        if self._frame is not None and (hasattr(like, "iloc") or like.ndim == 1):
            # Only what is built on the frame's own expression is sure to line up with it later.
            column = functools.partial(_column, answer)
            return self._frame.map_partitions(column, meta=column(make_meta(self._frame)))
        task, meta = dask.delayed(lambda *place: np.asarray(answer(*place))), np.asarray(like)
        places = enumerate(zip(self._parts, self._firsts(), self._sizes, strict=True))
        arrays = [
            da.from_delayed(task(part, first, i), (size, *like.shape[1:]), meta=meta)
            for i, (part, first, size) in places
        ]
        return da.concatenate(arrays, allow_unknown_chunksizes=True)

    def _firsts(self) -> list[Any]:
        return [0, *itertools.accumulate(self._sizes[:-1])]

    def _hold(self) -> list[Any]:
        """The partitions, kept on the workers until the work is over, if there is a cluster."""
        client, stack = getattr(dask.base.get_scheduler(), "__self__", None), cleanup.get()
        if not self._held and stack is not None and hasattr(client, "scheduler_info"):
            self._held = client.compute(self._parts)  # type: ignore[union-attr]
            stack.callback(self._release)
        return self._held or self._parts

    def _release(self) -> None:
        # Not left to the garbage collector: a traceback can keep the futures alive.
        while self._held:
            self._held.pop().release()


def _partition(data: Any) -> tuple[list[Any], Any]:
    """The delayed partitions, and their numbers of rows, which are NaN where unknown."""
    if isinstance(data, UnreadRows):
        return _partition_rows(data)
    if not isinstance(data, da.Array):
        # Optimised in full, a frame's partitions may merge, and no longer match its other columns.
        parts = data.simplify().to_delayed(optimize_graph=False)
        return parts, [np.nan] * len(parts)
    if not data.ndim:
        raise DataError("x must have shape (n,) or (n, d), not be a single number.")
    if any(count > 1 for count in data.numblocks[1:]):
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return [*data.to_delayed().ravel()], data.chunks[0]


def _partition_rows(rows: UnreadRows) -> tuple[list[Any], Any]:
    per_row = rows.per_row()
    sizes = _partition(per_row["x"])[1]
    columns = {}
    for name, value in per_row.items():
        if not np.isnan(sizes).any() and (isinstance(value, da.Array) or not is_dask(value)):
            value = da.asarray(value)
            if value.shape[0] != sum(sizes):
                rows.check_lengths(sum(sizes))
            value = value.rechunk({0: sizes})
        columns[name] = _partition(value)[0] if is_dask(value) else []
        if len(columns[name]) != len(sizes):
            raise DataError(f"{name} must be a Dask collection that is partitioned as x is.")
    shared = {name: value for name, value in rows.given.items() if name not in per_row}
    build = dask.delayed(dict)
    parts = [build(shared | {n: c[i] for n, c in columns.items()}) for i in range(len(sizes))]
    return parts, sizes


# What follows runs on the workers.


def _opened(part: Any) -> Any:
    """A partition of a `Rows` is a dict of its arguments, of which Dask can tell the size."""
    return UnreadRows(**part) if isinstance(part, dict) else part


def _length(part: Any) -> int:
    return blocks.length(_opened(part))


@contextlib.contextmanager
def _one_core() -> Iterator[None]:
    with threads(1), np.errstate(all="ignore"):
        yield


@_one_core()
def _fold(job: tuple[Visit, Combine], part: Any, first: int, tabular: bool) -> Any:
    try:
        return Batch(_opened(part), tabular, first).fold(*job)
    except DataError as error:
        return error  # raised, it would be the bad row that was found soonest, not the first


@_one_core()
def _combine(job: tuple[Visit, Combine], *results: Any) -> Any:
    errors = [result for result in results if isinstance(result, DataError)]
    return errors[0] if errors else job[1](list(results))


@_one_core()
def _map(function: Any, tabular: bool, like: Any, part: Any, first: Any, number: int) -> Any:
    if not _length(part):
        return like
    try:
        return Batch(_opened(part), tabular, 0 if np.isnan(first) else first).map(function)
    except DataError as error:
        if np.isnan(first):  # to count the earlier rows, the answer could not be lazy
            error.args = (f"In partition {number}, counting from its first row: {error}",)
        raise


def _column(answer: Any, part: Any, partition_info: Any = None) -> Any:
    result = answer(part, np.nan, partition_info and partition_info["number"])
    return result if hasattr(result, "iloc") else pd.Series(result, index=part.index)
