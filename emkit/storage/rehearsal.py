"""Whether the parts of a fit belong together. A checksum cannot say: an editor can renew it."""

import contextlib
from typing import Any

import numpy as np

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError, DegenerateError
from emkit.execution.problem import computing
from emkit.result import Fit


def rehearse(fit: Fit, has_plugins: bool) -> None:
    """Use a fit of a built-in model once, so that whatever would fail later fails now.

    It is printed, and reads rows in which every cell is missing. On those it makes a step of EM,
    which must give parameters of the same form. A user's family may not take such rows.

    emkit's own errors count for nothing: the made-up rows may simply not suit a sound fit, and a
    sound file must never be refused.
    """
    with computing(fit.model, 1), contextlib.suppress(DataError, DegenerateError):
        repr(fit)
        rows = _blank_rows(fit)
        if not fit.layout.arrange(rows).columns:
            raise ValueError("it has no columns")
        if has_plugins:
            return
        problem = fit.problem(rows)
        step = problem.e_step(fit.params)
        problem.flaws(step)
        if _form(problem.m_step(step.stats, fit.params)) != _form(fit.params):
            raise ValueError("its parameters are not those of its model")


def check_alike(fit: Fit) -> None:
    """The estimate is also the best optimum, which shows its form even for a user's model."""
    if fit.optima and _form(fit.params) != _form(fit.optima[0].params):
        raise ValueError("The parameters differ in form from those of the best optimum.")


def _form(params: Any) -> list[Any]:
    return [
        (path, type(value), getattr(value, "shape", None), getattr(value, "dtype", None))
        for path, value, _ in tree.walk(params)
    ]


def _blank_rows(fit: Fit) -> Rows:
    extras: dict[str, Any] = {"trials": 1} if hasattr(fit.model, "family") else {}
    for path, _, metadata in tree.walk(fit.params):
        if "coefficient" in metadata.get("axes", ()):
            names = fit.layout.axis_labels(path, "coefficient")
            covariates = fit.layout.covariate_names or [n for n in names if n != "intercept"]
            extras["covariates"] = np.ones((2, len(covariates)))
    given = fit.layout.given
    return Rows(np.full((2, len(given)), np.nan), **extras).replace(columns=given, named=True)
