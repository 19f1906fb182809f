"""Decide how to read what the user passed as data."""

from collections.abc import Callable, Iterable, Iterator, Set
from typing import Any

import attrs
import numpy as np

from emkit.data import Rows
from emkit.data.stored import UnreadRows, is_dask, is_mapped
from emkit.errors import DataError
from emkit.execution.large.source import Batch, Series, Source
from emkit.protocols import require
lazy from emkit.execution.large.cluster import Partitions

ONE_SHOT = (
    "An iterator can be read only once, and this needs many passes. Pass emkit.Batches(function), "
    "where the function starts a new iterator each time, or fit with algorithm=emkit.OnlineEM()."
)


@attrs.frozen(eq=False)
class Batches:
    """Data that comes in batches of rows, and can be read again from the top.

    Parameters
    ----------
    source : function or iterable
        A function that returns a new iterator of batches each time, or a collection of batches.
        A batch is whatever the model takes as data: an array, a data frame, a `Rows`.
    """

    source: Callable[[], Iterable[Any]] | Iterable[Any] = attrs.field(repr=False)

    @source.validator
    def _can_restart(self, _: Any, source: Any) -> None:
        if isinstance(source, Iterator):
            raise DataError(ONE_SHOT)
        if not callable(source):
            _check_series(source)

    def __iter__(self) -> Iterator[Any]:
        source = self.source
        return iter(source if isinstance(source, Iterable) else _check_series(source()))


def _check_series(batches: Any) -> Any:
    """A table can be iterated too, but its rows would be taken for batches of one column."""
    if hasattr(batches, "shape") or isinstance(batches, str) or not isinstance(batches, Iterable):
        raise DataError(
            "Batches takes a list of batches, or a function that returns an iterator of them, "
            f"not a {type(batches).__name__}. Pass an array or a frame to fit as it is, and a "
            "Parquet file as Batches(pyarrow.parquet.ParquetFile(path).iter_batches)."
        )
    return batches


def source_of(model: Any, data: Any, once: bool = False) -> Source | None:
    """None if `data` goes to the model as it is. An iterator will do if it is read only `once`."""
    if type(data) is Rows or (type(data) is np.ndarray and data.base is None):
        return None
    table, *extras = data.given.values() if isinstance(data, UnreadRows) else (data,)
    tabular, can_cut = hasattr(model, "witnesses"), is_cuttable(model)
    if not is_dask(table) and any(map(is_mapped, (table, *extras))):
        return Batch(data, tabular) if can_cut else None
    if isinstance(data, Iterator) and not once:
        raise DataError(ONE_SHOT)
    if is_dask(table):
        require_cuttable(model, "A Dask collection")
        return Partitions(data, tabular)
    if isinstance(data, Batches | Iterator) or (tabular and _holds_batches(data)):
        require_cuttable(model, "Data in batches")
        return Series(Batches(data) if callable(data) else data, tabular)
    return None


def portable(model: Any, data: Any) -> Any:
    """What a pickled fit keeps of `data`: none of it, unless it is in memory."""
    if isinstance(data, Iterator):
        return iter(())
    return data if not is_mapped(data) and source_of(model, data) is None else None


def is_cuttable(model: Any) -> bool:
    return hasattr(model, "split") and not getattr(model, "sequential", False)


def require_cuttable(model: Any, what: str) -> None:
    require(model, "split", what)
    if not is_cuttable(model):
        raise DataError(
            f"{what} needs independent rows, and {type(model).__name__} reads them as a sequence. "
            "Load the data into memory, or map it from a file, and use a batch algorithm."
        )


def _holds_batches(data: Any) -> bool:
    """Whether `data` cannot be one table, but can be a series of them."""
    if isinstance(data, list | tuple):
        return bool(data) and (isinstance(data[0], Rows) or len(getattr(data[0], "shape", ())) == 2)
    indexed = isinstance(data, Set) or any(
        hasattr(data, name) for name in ("__getitem__", "__array__", "shape")
    )
    return not indexed and (callable(data) or isinstance(data, Iterable))
