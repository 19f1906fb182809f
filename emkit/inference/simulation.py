"""Data from a fitted model, with the design of the data that it was fitted to."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from emkit.data import Layout, Rows
from emkit.data.sequences import Sequences
from emkit.errors import DataError
from emkit.execution import Problem
from emkit.inference.units import whole_weights
from emkit.protocols import require

PURPOSE = "The parametric bootstrap"
MOST_UNITS = 50_000_000


def simulator(problem: Problem, params: Any) -> Callable[[Generator], Any]:
    """A function that draws as many units as `problem` has.

    Lengths, trials, covariates, which cells are blank and which labels are known all stay.
    """
    model, data = problem.model, problem.data
    sample = require(model, "sample", PURPOSE)
    if isinstance(data, Sequences):
        return lambda rng: Sequences([_like(rows, problem, params, rng) for rows in data])
    if not isinstance(data, Rows):
        n = round(require(model, "n_units", PURPOSE)(data))
        return lambda rng: sample(params, n, rng)[0]
    counts = whole_weights(data, PURPOSE)
    if counts.sum() > max(MOST_UNITS, len(data)):
        raise DataError(f"{PURPOSE} draws at most {MOST_UNITS:,} units. Use parametric=False.")
    units = data.take(np.repeat(np.arange(len(data)), counts))
    return lambda rng: _like(units, problem, params, rng)


def _like(rows: Rows, problem: Problem, params: Any, rng: Generator) -> Rows:
    extras = {"trials": rows.trials, "covariates": rows.covariates}
    given: dict[str, Any] = {name: value for name, value in extras.items() if value is not None}
    family: Any = getattr(problem.model, "family", None)
    conditions = family.given(rows) if hasattr(family, "given") else given
    x, latent = problem.model.sample(params, len(rows), rng, **conditions)
    x, blank = np.reshape(x, rows.x.shape), np.isnan(rows.x)
    if blank.any():
        x = np.where(blank, np.nan, x if x.dtype.kind in "fiub" else x.astype(object))
    if rows.labels is not None:
        given["labels"] = np.where(rows.labels < 0, -1, latent)
    layout = problem.layout if isinstance(problem.layout, Layout) else Layout.of(rows, {})
    if rows.trials is not None and rows.trials.shape[1] > 1:
        given["trials"] = _padded(rows.trials, layout)
    names = {"columns": layout.given, "named": isinstance(layout.given[0], str)}
    return Rows(_padded(x, layout), **given).replace(**names, covariate_names=rows.covariate_names)


def _padded(table: Any, layout: Layout) -> Any:
    """With zeros in the columns that the fit left out, so that it leaves them out again."""
    padded = np.zeros((len(table), len(layout.given)), table.dtype)
    padded[:, layout.kept] = table
    return padded
