"""Rows that repeat."""

import numpy as np

from emkit.data.rows import Rows
from emkit.protocols import Array


def _cells(rows: Rows) -> Array:
    """Everything that tells one row from another."""
    return rows.cells if rows.labels is None else np.column_stack([rows.cells, rows.labels])


def count_distinct(rows: Rows, enough: int) -> int:
    """The number of distinct rows of positive weight. Counting stops once there are `enough`."""
    seen: set[bytes] = set()
    for size in sorted({min(4 * enough, len(rows)), len(rows)}):  # the first nearly always does
        for chunk in rows.take(slice(0, size)).chunks(8192):
            cells = _cells(chunk) if chunk.weights is None else _cells(chunk)[chunk.weights > 0]
            seen.update(map(np.ndarray.tobytes, np.nan_to_num(cells, nan=np.inf) + 0.0))
            if len(seen) >= enough:
                return len(seen)
    return len(seen)


def collapse(rows: Rows) -> Rows:
    """Distinct rows of small whole numbers, with weights. Other tables come back as they are."""
    if len(rows) > 4096 and count_distinct(rows.take(slice(0, 4096)), 4096) == 4096:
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
