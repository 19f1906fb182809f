"""Start from labels for data that is not in memory."""

from typing import Any

import numpy as np

from emkit.execution import Problem
from emkit.posteriors.independent import one_hot


def from_all_labels(problem: Problem, labels: Any) -> Any:
    """One M-step on hard labels, one for each row of a source, and -1 for rows to leave out."""
    model = problem.model
    blank = model.from_resp(problem.data, np.ones((model.k, len(model.points(problem.data).z))))

    def summarize(part: Problem, first: int) -> Any:
        z, _, known = model.points(part.data)
        own = labels[first : first + len(z)]
        own = own if known is None else np.where(known >= 0, known, own)
        return model.posterior(part.data, blank).summarize(one_hot(own, model.k))

    return problem.m_step(problem.total(summarize), blank)
