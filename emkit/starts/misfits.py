"""A random sample can miss a small group that lies far from all others. One pass finds it."""

from typing import Any

import numpy as np

from emkit.data import Rows, blocks
from emkit.execution import Problem
from emkit.protocols import Array

SEEN = 20  # a group with this many rows in the sample needs no help
ORDINARY = 3  # nats by which an ordinary tail's rows lie below its edge: about 1, on average


def with_misfits(problem: Problem, sample: Problem, params: Any) -> Problem | None:
    """`sample`, weighted up to all the data, and with every row that `params` fit worst.

    None if those rows are an ordinary tail, or if the model cannot score rows.
    """
    if not hasattr(problem.model, "score_rows"):
        return None
    n_rows = len(problem.data) if problem.source is None else problem.source.n_rows
    size = min(SEEN * n_rows // len(sample.data), len(sample.data) // 2)

    def visit(part: Problem, first: int) -> tuple[Array, Rows]:
        scores = part.model.score_rows(part.data, params)
        if part.data.weights is not None:
            scores[part.data.weights == 0] = np.inf
        return _worst(size, [(scores, part.data)])

    scores, misfits = problem.total(visit, lambda parts: _worst(size, parts))
    if np.average(scores.max() - scores, weights=misfits.frequencies) < ORDINARY:
        return None
    scale = (problem.n_units or n_rows) / sample.data.n_units
    rest = sample.data.take(problem.model.score_rows(sample.data, params) > scores.max())
    parts = [
        rest.replace(weights=scale * rest.frequencies),
        misfits.replace(weights=misfits.frequencies),
    ]
    return sample.holding(blocks.join(parts))


def _worst(size: int, parts: list[tuple[Array, Rows]]) -> tuple[Array, Rows]:
    scores = np.concatenate([scores for scores, _ in parts])
    index = np.argpartition(scores, min(size, len(scores)) - 1)[:size]
    index = np.sort(index[scores[index] < np.inf])
    return scores[index], blocks.join([rows for _, rows in parts]).take(index)
