"""Start from labels for data that is not in memory."""

import functools
from typing import Any

import numpy as np

from emkit.execution import Problem
from emkit.posteriors.independent import one_hot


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
