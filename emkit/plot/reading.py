"""A fit's data, as the pictures need it."""

from typing import Any

import numpy as np

from emkit.data import Rows
from emkit.execution.problem import computing
from emkit.protocols import Array, require
from emkit.result import Fit

SAMPLE = 20_000


def prepared_data(fit: Fit, data: Any) -> Any:
    """The data as the model reads it; a random sample of data that is not in memory."""
    if isinstance(data, str | int):
        raise TypeError(f"The second argument is the data. Did you mean column={data!r}?")
    with computing(fit.model, fit.workers):
        problem = fit.problem(data)
        return (problem if problem.source is None else problem.subsample(SAMPLE)).data


def rows_of(prepared: Any) -> Rows:
    """One table. Sequences lie end to end."""
    rows = getattr(prepared, "rows", prepared)
    return rows if isinstance(rows, Rows) else Rows(rows)


def resp_of(fit: Fit, prepared: Any) -> Array:
    """The responsibilities of `rows_of`, shape (n, k)."""
    predict_proba = require(fit.model, "predict_proba", "Drawing components")
    with computing(fit.model, fit.workers):
        resp = predict_proba(prepared, fit.params)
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
