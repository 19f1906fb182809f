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

FIGURES = ("n_params", "aic", "bic", "icl")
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
    options = common | own
    failed = Candidate(report.name(model), model, None, "failed", "", np.nan, {})
    try:
        data = columns.narrowed(model, data, shared) if shared else data
        fit = jobs.fit_quietly(model, data, seed, options)
        figures = _figures(fit, criterion, folds, options)
    except DegenerateError as error:
        return failed._replace(status="degenerate", reason=str(error))
    except (DataError, MissingMethodError) as error:
        return failed._replace(reason=str(error), error=error)
    except Exception as error:
        return failed._replace(reason=f"{type(error).__name__}: {error}", error=error)
    if fit.status == "interrupted":
        return failed._replace(reason=fit.message)
    is_doubtful = fit.status != "degenerate" and fit.message and _is_flawed(fit)
    status, value = "doubtful" if is_doubtful else fit.status, figures.get(criterion, np.nan)
    layout = columns.widened(fit.layout, shared) if shared else fit.layout
    fit = attrs.evolve(fit, layout=layout, data=None)  # a worker need not send the data back
    return Candidate(failed.name, model, fit, status, fit.message, value, figures)


def _figures(fit: Fit, criterion: str, folds: int, options: dict[str, Any]) -> dict[str, float]:
    """The `criterion`, and whichever others the model can give. A degenerate fit has none."""
    figures = {"loglik": fit.loglik}
    with contextlib.suppress(MissingMethodError):  # each needs all that the one before does
        for name in ["n_params"] if fit.status == "degenerate" else FIGURES:
            figures[name] = getattr(fit, name)
    if fit.status == "degenerate":
        return figures
    value = -2 * _held_out(fit, folds, options) if criterion == "cv" else getattr(fit, criterion)
    if not np.isfinite(value):
        raise DataError(f"Its {criterion.upper()} is {value}.")
    return figures | {criterion: value}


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
