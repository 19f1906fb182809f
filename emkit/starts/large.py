"""Starts for data that is not in memory."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from emkit.algorithms import Anderson
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem
from emkit.posteriors.independent import one_hot
from emkit.runner import climb
from emkit.starts.protocol import Seed


def warmed_up(sample: Problem, seeds: Iterable[Any]) -> Iterator[Seed]:
    """The one start of an online fit: the best that `seeds` lead to on `sample`."""
    record, best = sample.record, None
    try:
        for seed in (s if isinstance(s, Seed) else Seed(s) for s in seeds):
            with contextlib.suppress(DegenerateError):
                # A search reads the record, to tell whether it need propose any more.
                record.runs.append(climb(sample, Anderson(), seed.params, Limits(1e-2, 1000)))
                record.leader = record.best.last.params
                if record.best is record.runs[-1]:
                    best = seed._replace(params=record.leader)
    finally:
        record.runs.clear()  # they were not runs on all the data
    if best is not None:
        yield best


def from_all_labels(problem: Problem, labels: Any) -> Any:
    """One M-step on hard labels, one for each row of a source, and -1 for rows to leave out."""
    model = problem.model
    blank = model.from_resp(problem.data, np.ones((model.k, len(model.points(problem.data).z))))
    return problem.m_step(problem.total(functools.partial(_summarize, blank, labels)), blank)


def _summarize(params: Any, labels: Any, part: Problem, first: int) -> Any:
    z, _, known = part.model.points(part.data)
    labels = labels[first : first + len(z)]
    labels = labels if known is None else np.where(known >= 0, known, labels)
    return part.model.posterior(part.data, params).summarize(one_hot(labels, part.model.k))
