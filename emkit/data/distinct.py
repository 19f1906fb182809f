"""Rows that repeat."""

import numpy as np
from numpy.typing import NDArray

from emkit.data.rows import Rows
from emkit.protocols import Array


def _cells(rows: Rows) -> Array:
    """Everything that tells one row from another."""
    return rows.cells if rows.labels is None else np.column_stack([rows.cells, rows.labels])


def distinct_rows(rows: Rows, enough: int) -> NDArray[np.intp]:
    """The positions of distinct rows of positive weight: `enough`, or as many as there are."""
    found: dict[bytes, int] = {}
    start, size = 0, min(4 * enough, 8192)  # the first few rows nearly always settle it
    while start < len(rows) and len(found) < enough:
        chunk = rows.take(slice(start, start + size))
        counted = np.flatnonzero(chunk.frequencies)
        cells = np.nan_to_num(_cells(chunk)[counted], nan=np.inf) + 0.0  # one NaN, and one zero
        found.update(zip(map(np.ndarray.tobytes, cells), (start + counted).tolist(), strict=True))
        start, size = start + size, 8192
    return np.array([*found.values()][:enough], np.intp)


def collapse(rows: Rows) -> Rows:
    """Distinct rows of small whole numbers, with weights. Other tables come back as they are."""
    if len(rows) > 4096 and len(distinct_rows(rows.take(slice(0, 4096)), 4096)) == 4096:
        return rows  # with no repeat among so many, sorting them all would gain little
    cells = _cells(rows)
    low, high = np.fmin.reduce(cells, axis=None), np.fmax.reduce(cells, axis=None)
    base = high - low + 2  # one more digit for a missing cell
    if not cells.shape[1] * np.log2(base) < 53 or rows.covariates is not None:
        return rows
    digits = np.fmin(cells - low, base - 1)
    if (digits != np.floor(digits)).any():
        return rows
    keys, inverse = np.unique(digits @ base ** np.arange(cells.shape[1]), return_inverse=True)
    if len(keys) > 0.8 * len(rows):
        return rows
    example = np.empty(len(keys), np.intp)
    example[inverse] = np.arange(len(rows))
    return rows.take(example).replace(weights=np.bincount(inverse, rows.weights).astype(float))
