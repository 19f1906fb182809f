"""Choose among models."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np

from emkit import report
from emkit.errors import DegenerateError
from emkit.execution.problem import computing
from emkit.fitting import draw_seed
from emkit.inference import columns, jobs, screening
from emkit.inference.candidates import Candidate, Contest, judge
from emkit.result import Fit
from emkit.sizes import whole_number

CRITERIA = ("bic", "aic", "icl", "cv")


@attrs.frozen(eq=False, repr=False)
class Selection(report.Tabular):
    """The `candidates` in the order given. It prints, and converts, with the best first."""

    candidates: tuple[Candidate, ...]
    criterion: str
    seed: int

    @property
    def ranked(self) -> list[Candidate]:
        return sorted(self.candidates, key=lambda c: c.rank)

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
    screen: bool = True,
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
    screen : bool
        Give every mixture a quick look first, and the full search only to those that might win.
        With False, with "cv", or with any `options`, each gets what `emkit.fit` gives it.
    rng : int or numpy.random.Generator, optional
        Every candidate gets the same seed and the same folds.
    executor : concurrent.futures.Executor, optional
        Fits the candidates in parallel, with the same results.
    **options
        For `emkit.fit`, such as `algorithm`, `start` or `tol`.
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}.")
    whole_number(folds, "folds", 2)
    named = _named(models)
    seed, options = draw_seed(rng), jobs.fit_options(options, executor)
    layouts = [_layout(model, data) for _, model in named]
    shared = columns.shared_layout(layouts)
    contest = functools.partial(judge, Contest(data, shared, criterion, folds, seed, options))
    twins = _twins([model for _, model in named], shared or layouts[0])
    distinct = {i: named[i][1] for i in twins}
    screen = screen and criterion != "cv" and options.keys() <= {"workers"}
    with jobs.pool(executor, progress, None if screen else len(distinct)) as pooled:
        run = functools.partial(pooled, contest)
        if screen:
            found = screening.in_two_stages(run, list(distinct.values()))
        else:
            found = run([(model, {}) for model in distinct.values()])
    judged = dict(zip(distinct, found, strict=True))
    candidates = []
    for (name, model), twin in zip(named, map(judged.__getitem__, twins), strict=True):
        fit = twin.fit and attrs.evolve(twin.fit, model=model, data=data)
        candidates.append(twin._replace(name=name, model=model, fit=fit))
    errors = [candidate.error for candidate in candidates]
    if errors[0] and all(errors):  # then the data or the options are at fault
        raise errors[0]
    return Selection(tuple(candidates), criterion, seed)


def _named(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        named = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, Iterable) else ()
        named = [(report.name(model), model) for model in listed]
    if not named or not any(hasattr(model, "e_step") for _, model in named):
        example = "select([GaussianMixture(k) for k in (1, 2, 3)], data)"
        raise ValueError(f"select needs a list of models, and then the data: {example}.")
    return named


def _layout(model: Any, data: Any) -> Any:
    with contextlib.suppress(Exception), computing(model):  # its fit will say what is wrong
        return model.survey(data)
    return None


def _twins(models: list[Any], layout: Any) -> list[int]:
    """For each model, the first that is the same on these columns, as structures are in one."""

    def simplest(model: Any) -> Any:
        return attrs.evolve(model, family=model.family.simplest(len(layout.kept)))

    def same(ours: Any, theirs: Any) -> bool:
        with contextlib.suppress(AttributeError, TypeError, ValueError):  # then they cannot say
            return ours.k == theirs.k and bool(simplest(ours) == simplest(theirs))
        return False

    return [next((j for j in range(i) if same(models[j], m)), i) for i, m in enumerate(models)]
