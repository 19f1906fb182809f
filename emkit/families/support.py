"""Calling a family's optional methods, for models and for families made of other families."""

from typing import Any

import numpy as np

from emkit import tree
from emkit.data import Rows
from emkit.protocols import Array

PRECISION = 1e-12  # a variance below this share of the sums behind it is mostly rounding error
MARGIN = 0.2  # of one observation: how far `loosen` keeps a count from zero
SLIVER = "rests on a few rows and may be spurious."


def ask(family: Any, method: str, default: Any, *arguments: Any) -> Any:
    """The result of an optional method, or `default` if the family lacks it."""
    function = getattr(family, method, None)
    return default if function is None else function(*arguments)


def check_cells(family: Any, rows: Rows) -> None:
    """Refuse infinities, and any text, blank or value that `family` does not take."""
    if not getattr(family, "takes_text", False):
        rows.refuse_text()
    if not rows.is_plain:
        rows.refuse(np.isinf(rows.x), "Remove the row, or mark the cell missing (NaN).")
        if not getattr(family, "takes_missing", False):
            remedy = "This family takes no missing cells. Remove the row, or fill it in."
            rows.refuse(np.isnan(rows.x), remedy)
    ask(family, "check", None, rows)


def log_prior(family: Any, params: Any, batch: tuple[int, ...]) -> Any:
    """The family's log prior for each candidate.

    Only the caller knows `batch`, so a family may leave the terms unsummed: an array, or a list
    of arrays.
    """
    terms = ask(family, "log_prior", 0.0, params)
    if isinstance(terms, float):
        return terms
    parts = terms if isinstance(terms, list) else [terms]
    return sum(a.reshape(*batch, -1).sum(-1) if getattr(a, "ndim", 0) else a for a in parts)


def given(family: Any, rows: Rows) -> dict[str, Any]:
    """What the family's `sample` needs in order to draw rows like these."""
    extras = {"trials": rows.trials, "covariates": rows.covariates}
    found = {name: value for name, value in extras.items() if value is not None}
    return found | dict(ask(family, "given", {}, rows))


def adds_up(family: Any, rows: Rows, k: int) -> bool:
    """False for a family whose statistics grow with the rows, as a GLM's do."""
    if getattr(family, "row_size", None):
        return True
    params = family.init(rows, k)
    collected = (family.evaluate(rows.take(np.zeros(n, int)), params) for n in (2, 3))
    return tree.same_frame(*(collect(np.ones(p.shape)) for p, collect in collected))


def points(family: Any, rows: Rows) -> Array:
    """The rows as points in space, with each blank at its column's mean."""
    z: Array = ask(family, "points", rows.x, rows)
    blank = np.isnan(z)
    if blank.any():
        z = np.where(blank, np.nansum(z, 0) / np.maximum((~blank).sum(0), 1), z)
    return z
