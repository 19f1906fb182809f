"""One candidate of a selection: its fit, its criteria, or what went wrong."""

import contextlib
from typing import Any, NamedTuple

import attrs
import numpy as np

from emkit import report
from emkit.errors import DataError, DegenerateError, MissingMethodError
from emkit.execution.problem import computing
from emkit.inference import columns, jobs
from emkit.inference.units import units_of
from emkit.result import Fit

STANDING = {"doubtful": 1, "degenerate": 2, "failed": 3}


class Candidate(NamedTuple):
    """One row of a `Selection`.

    `status` is the fit's own, or "doubtful" (it has a flaw, so any sound fit beats it), or
    "failed" (see `error`). `value` is the criterion, or NaN for a candidate that cannot win.
    A `screened` candidate was ruled out by a quick look, and so not given the full search; if it
    is sound, that is its status too.
    """

    name: str
    model: Any
    fit: Fit | None
    status: str
    reason: str
    value: float
    figures: dict[str, float]
    error: Exception | None = None
    screened: bool = False

    @property
    def rank(self) -> tuple[int, float]:
        """Less is better."""
        return STANDING.get(self.status, 0), float(np.nan_to_num(self.value))


class Contest(NamedTuple):
    """What all the candidates share."""

    data: Any
    shared: Any  # the layout of their common columns, if their own layouts differ
    criterion: str
    folds: int
    seed: int
    options: dict[str, Any]  # for `fit`


def judge(contest: Contest, job: tuple[Any, dict[str, Any]]) -> Candidate:
    """Fit and score one model, given with its own options for `fit`."""
    (data, shared, criterion, folds, seed, common), (model, own) = contest, job
    name, options = report.name(model), common | own
    try:
        data = columns.narrowed(model, data, shared) if shared else data
        fit = jobs.fit_quietly(model, data, seed, options)
        status: str = fit.status
        reason = fit.message
        figures = {"loglik": fit.loglik}
        for figure in ("n_params", "aic", "bic", "icl")[: 1 if status == "degenerate" else None]:
            with contextlib.suppress(*[MissingMethodError] * (figure != criterion)):
                figures[figure] = getattr(fit, figure)
        if criterion == "cv" and status != "degenerate":
            figures["cv"] = -2 * _held_out(fit, folds, options)
        value = figures.get(criterion, np.nan)
        if status != "degenerate" and not np.isfinite(value):
            raise DataError(f"Its {criterion.upper()} is {value}.")
    except Exception as error:
        ours = isinstance(error, DataError | DegenerateError | MissingMethodError)
        reason = str(error) if ours else f"{type(error).__name__}: {error}"
        if isinstance(error, DegenerateError):
            return Candidate(name, model, None, "degenerate", reason, np.nan, {})
        return Candidate(name, model, None, "failed", reason, np.nan, {}, error)
    if status == "interrupted":
        return Candidate(name, model, None, "failed", reason, np.nan, {})
    if status != "degenerate" and reason and _is_flawed(fit):
        status = "doubtful"
    layout = columns.widened(fit.layout, shared) if shared else fit.layout
    fit = attrs.evolve(fit, layout=layout, data=None)  # a worker need not send the data back
    return Candidate(name, model, fit, status, reason, value, figures)


def _is_flawed(fit: Fit) -> bool:
    with computing(fit.model, fit.workers):
        problem = fit.problem()
        return any(flaw.demotes for flaw in problem.flaws(problem.e_step(fit.params)))


def _held_out(fit: Fit, folds: int, options: dict[str, Any]) -> float:
    """The cross-validated log-likelihood. Each fold searches afresh: `fit` has seen them all."""
    units = units_of(fit.problem(), fit.data, "Cross-validation")
    total = 0.0
    for i, held in enumerate(units.folds(folds, jobs.stream(fit.seed, 0))):
        part = jobs.fit_quietly(fit.model, units.take(units.counts - held), fit.seed, options)
        if part.status == "degenerate" or columns.shared_layout([fit.layout, part.layout]):
            raise DegenerateError(f"Without fold {i}: {part.message or ' '.join(part.notes)}")
        total += part.score(units.take(held))
    return total
