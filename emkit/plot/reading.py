"""A fit's data, as the pictures need it."""

from typing import Any

import numpy as np

from emkit.data import Rows
from emkit.execution import Problem
from emkit.result import Fit

SAMPLE = 20_000


def problem_of(fit: Fit, data: Any) -> Problem:
    """With the data as the model reads it; a random sample of data that is not in memory."""
    if isinstance(data, str | int):
        raise TypeError(f"The second argument is the data. Did you mean column={data!r}?")
    problem = fit.problem(data)
    return problem if problem.source is None else problem.subsample(SAMPLE)


def rows_of(problem: Problem) -> Rows:
    """One table. Sequences lie end to end, as in `problem.resp`."""
    rows = getattr(problem.data, "rows", problem.data)
    return rows if isinstance(rows, Rows) else Rows(rows)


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
