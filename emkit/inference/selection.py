"""Choose among models."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import attrs
import numpy as np

from emkit import report
from emkit.errors import DataError, DegenerateError, MissingMethodError
from emkit.execution.problem import computing
from emkit.fitting import draw_seed
from emkit.inference import columns, jobs
from emkit.inference.units import units_of
from emkit.result import Fit

CRITERIA = ("bic", "aic", "icl", "cv")
STANDING = {"converged": 0, "max_iter": 0, "doubtful": 1, "degenerate": 2, "failed": 3}


class Candidate(NamedTuple):
    """One row of a `Selection`.

    `status` is the fit's own, or "doubtful" (it has a flaw, so any sound fit beats it), or
    "failed" (see `error`). `value` is the criterion, or NaN for a candidate that cannot win.
    """

    name: str
    model: Any
    fit: Fit | None
    status: str
    reason: str
    value: float
    figures: dict[str, float]
    error: Exception | None = None


@attrs.frozen(eq=False, repr=False)
class Selection(report.Tabular):
    """The `candidates` in the order given. It prints, and converts, with the best first."""

    candidates: tuple[Candidate, ...]
    criterion: str
    seed: int

    @property
    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda c: (STANDING[c.status], np.nan_to_num(c.value)))

    @property
    def best(self) -> Fit:
        """The sound fit with the lowest criterion."""
        first = self.ranked[0]
        if first.fit is None or np.isnan(first.value):
            raise DegenerateError(f"No candidate has a sound fit. {first.name}: {first.reason}")
        return first.fit

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self.candidates)

    def __len__(self) -> int:
        return len(self.candidates)

    def to_dict(self) -> dict[str, list[Any]]:
        ranked = self.ranked
        names = dict.fromkeys(name for candidate in ranked for name in candidate.figures)
        return {
            "model": [c.name for c in ranked],
            "k": [getattr(c.model, "k", None) for c in ranked],
            "status": [c.status for c in ranked],
            **{name: [c.figures.get(name, np.nan) for c in ranked] for name in names},
            "reason": [c.reason for c in ranked],
        }

    def page(self) -> report.Page:
        table = self.to_dict()
        del table["k"]
        reasons = table.pop("reason")
        numbers = {text: i for i, text in enumerate(dict.fromkeys(filter(None, reasons)), 1)}
        table["status"] = [
            f"{status} [{numbers[reason]}]" if reason else status
            for status, reason in zip(table["status"], reasons, strict=True)
        ]
        notes = dict.fromkeys(note for c in self if c.fit for note in c.fit.notes)
        return report.Page(
            [f"{len(self)} candidates by {self.criterion.upper()}; lower is better", *notes],
            report.cells(table, ".2f"),
            [f"[{number}] {reason}" for reason, number in numbers.items()],
        )


def select(
    models: Iterable[Any] | Mapping[str, Any],
    data: Any,
    *,
    criterion: str = "bic",
    folds: int = 5,
    rng: Any = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Selection:
    """Fit each model to `data`, and rank them. One that fails is marked, and the rest go on.

    Parameters
    ----------
    models : list of models, or a dict of them by name
    criterion : "bic", "aic", "icl" or "cv"
        "cv" is -2 times the log-likelihood of each of `folds` parts, fitted on the others.
    rng : int or numpy.random.Generator, optional
        Every candidate gets the same seed and the same folds, so none depends on the others.
    executor : concurrent.futures.Executor, optional
        Fits the candidates in parallel, with the same results.
    **options
        For `emkit.fit`, such as `algorithm`, `start` or `tol`.
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}.")
    jobs.check_count("folds", folds, 2)
    named = _named(models)
    seed, options = draw_seed(rng), jobs.fit_options(options, executor)
    shared = columns.shared_layout(_layouts([model for _, model in named], data))
    judge = functools.partial(_judge, data, shared, criterion, folds, seed, options)
    candidates = jobs.run_all(judge, named, executor, progress)
    errors = [candidate.error for candidate in candidates]
    if errors[0] and all(errors):  # then the data or the options are at fault
        raise errors[0]
    with_data = (c._replace(fit=c.fit and attrs.evolve(c.fit, data=data)) for c in candidates)
    return Selection(tuple(with_data), criterion, seed)


def _named(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        named = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, Iterable) else ()
        named = [(report.name(model), model) for model in listed]
    if not named:
        raise ValueError("select needs a list of models: [GaussianMixture(k) for k in (1, 2, 3)].")
    return named


def _layouts(models: list[Any], data: Any) -> Iterator[Any]:
    for model in models:
        with contextlib.suppress(Exception), computing(model):  # its fit will say what is wrong
            yield model.survey(data)


def _judge(
    data: Any,
    shared: Any,
    criterion: str,
    folds: int,
    seed: int,
    options: dict[str, Any],
    job: tuple[str, Any],
) -> Candidate:
    name, model = job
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
