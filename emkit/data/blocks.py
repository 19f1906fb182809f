"""Cut a batch of rows into blocks, and join them again, whatever holds the rows.

A batch is an array, a `Rows`, a data frame, an Arrow table, or a tuple or dict of these that have
the same number of rows.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from emkit.data.layout import positions
from emkit.data.rows import PER_ROW, Rows
from emkit.data.stored import UnreadRows, block_size
from emkit.errors import DataError

ABSENT = {"weights": 1.0, "labels": -1}  # what it means for a batch to lack these


def shape(batch: Any) -> tuple[int, ...]:
    """The number of rows, and then the shape of a row; of the widest part, if there are several."""
    if hasattr(type(batch), "__dask_graph__"):
        raise DataError("A batch must be in memory. Pass a Dask array or frame to fit as it is.")
    if isinstance(batch, UnreadRows):
        parts = [part for part in batch.per_row().values() if hasattr(part, "shape")]
        return (len(batch.given["x"]), *max((part.shape[1:] for part in parts), key=np.prod))
    if isinstance(batch, Rows):
        width = 0 if batch.covariates is None else batch.covariates.shape[1]
        return len(batch), max(batch.x.shape[1], width)
    if isinstance(batch, tuple | Mapping):
        shapes = [*map(shape, batch.values() if isinstance(batch, Mapping) else batch)]
        if len({each[0] for each in shapes}) == 1:
            return max(shapes, key=np.prod)
    elif isinstance(batch, list):
        return (len(batch),)
    elif getattr(batch, "shape", ()):
        return tuple(batch.shape)
    raise DataError(
        "A batch must be an array, a Rows or a data frame, or a tuple or dict of these with equal "
        f"numbers of rows. This {type(batch).__name__} is not."
    )


def length(batch: Any) -> int:
    return shape(batch)[0]


def cut(batch: Any) -> list[slice]:
    """Nearly equal blocks. An empty batch has none."""
    n = length(batch)
    size = -(-n // -(-n // block_size(shape(batch)))) if n else 1
    return [slice(i, min(i + size, n)) for i in range(0, n, size)]


def take(batch: Any, index: Any) -> Any:
    """Some rows, by a slice or by their positions."""
    if isinstance(batch, UnreadRows):
        parts = {name: take(part, index) for name, part in batch.per_row().items()}
        return make_rows(batch.given | parts)
    if isinstance(batch, Rows):
        return batch.take(index).replace(first=0)
    if isinstance(batch, tuple | Mapping):
        return _by_part(lambda part: take(part, index), batch)
    if isinstance(index, slice) or isinstance(batch, np.ndarray):
        part = getattr(batch, "iloc", batch)[index]
        return np.asarray(part) if isinstance(part, np.memmap) else part
    if isinstance(batch, list):
        return [batch[i] for i in index]
    return batch.take(index) if hasattr(batch, "take") else batch[index]


def copy(batch: Any) -> Any:
    """For rows that are kept: whoever made the batch may fill the same buffer again."""
    return take(batch, np.arange(length(batch)))


def make_rows(given: dict[str, Any]) -> Rows:
    """`Rows(**given)` for a part of a table, in which every weight may be zero."""
    weights = given.get("weights")
    if weights is None or not np.array_equal(weights, np.zeros(np.shape(weights))):
        return Rows(**given)
    rows = Rows(**given | {"weights": None})
    return rows.replace(weights=np.zeros(len(rows)))


def join(batches: Sequence[Any]) -> Any:
    """One batch with the rows of them all."""
    first = batches[0]
    if len(batches) == 1:
        return first
    if isinstance(first, Rows):
        return _join_rows([aligned(rows, first) for rows in batches])
    if isinstance(first, tuple | Mapping):
        return _by_part(lambda *parts: join(parts), *batches)
    if isinstance(first, list):
        return [*batch for batch in batches]
    library = type(first).__module__.partition(".")[0]
    if library == "pyarrow":
        arrow = importlib.import_module(library)
        return arrow.concat_tables(map(arrow.table, batches))
    if library in ("pandas", "polars"):
        return importlib.import_module(library).concat(batches)
    return np.concatenate(batches)


def _by_part(function: Callable[..., Any], *records: Any) -> Any:
    if isinstance(records[0], Mapping):
        return {name: function(*(record[name] for record in records)) for name in records[0]}
    return getattr(records[0], "_make", tuple)(map(function, *records, strict=True))


def aligned(rows: Rows, model: Rows) -> Rows:
    """`rows`, with its columns in the order that `model` has them."""
    if rows.named and model.named and set(rows.columns) == set(model.columns):
        rows = rows.select([rows.columns.index(name) for name in model.columns])
    elif len(rows.columns) != len(model.columns) or (rows.named and model.named):
        raise DataError(
            f"One batch has the columns {model.columns}, and another has {rows.columns}. "
            "Give every batch the same columns."
        )
    ours, theirs = rows.covariate_names, model.covariate_names
    if rows.covariates is not None and ours and theirs and len(theirs) > 1:
        covariates = rows.covariates[:, positions(theirs, ours, "covariates")]
        rows = rows.replace(covariates=covariates, covariate_names=theirs)
    return rows


def _join_rows(tables: list[Rows]) -> Rows:
    joined: dict[str, Any] = {}
    for name in PER_ROW:
        parts = [getattr(rows, name) for rows in tables]
        if all(part is None for part in parts):
            continue
        if name in ABSENT:
            parts = [
                np.full(len(rows), ABSENT[name]) if part is None else part
                for rows, part in zip(tables, parts, strict=True)
            ]
        if len({np.shape(part)[1:] for part in parts}) > 1:
            raise DataError(f"The batches differ in their {name}. Give every batch the same kind.")
        joined[name] = np.concatenate(parts)
    levels = {}
    for j in sorted({j for rows in tables for j in rows.levels}):
        joined["x"][:, j], levels[j] = _recode(tables, j)
    eps, total = max(rows.eps for rows in tables), len(joined["x"])
    return tables[0].replace(**joined, levels=levels, eps=eps, first=0, total=total)


def _recode(tables: list[Rows], j: int) -> tuple[Any, tuple[str, ...]]:
    """Column j of all the tables, as codes for the texts that any of them holds."""
    cells = [
        None if np.isnan(cell) else rows.levels[j][int(cell)] if j in rows.levels else f"{cell:g}"
        for rows in tables
        for cell in rows.x[:, j]
    ]
    texts = tuple(sorted({cell for cell in cells if cell is not None}))
    code: dict[str | None, float] = {text: i for i, text in enumerate(texts)}
    return [code.get(cell, np.nan) for cell in cells], texts
