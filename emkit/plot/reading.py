"""A fit's data, as the pictures need it."""

from typing import Any

import numpy as np

from emkit.data import Rows
from emkit.protocols import Array
from emkit.result import Fit


def rows_of(fit: Fit, data: Any) -> Rows:
    """The table as the model reads it. Sequences lie end to end."""
    prepared = fit.problem(data).data
    rows = getattr(prepared, "rows", prepared)
    return rows if isinstance(rows, Rows) else Rows(rows)


def resp_of(fit: Fit, data: Any) -> Array:
    """The responsibilities of `rows_of`, shape (n, k)."""
    resp = fit.predict_proba(data)
    return np.concatenate(resp) if isinstance(resp, list) else np.asarray(resp)


def position(rows: Rows, column: str | int) -> int:
    """Where a column is, given its name, or its position in the table that the model reads."""
    if column in rows.columns:
        return rows.columns.index(column)
    named = isinstance(rows.columns[0], str)
    if named and isinstance(column, int | np.integer) and 0 <= column < len(rows.columns):
        return int(column)
    raise ValueError(f"The fit has no column {column!r}. Choose from {list(rows.columns[:20])}.")


def part_name(fit: Fit) -> str:
    return "state" if hasattr(fit.params, "transition") else "component"
