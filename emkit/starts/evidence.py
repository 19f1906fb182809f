"""When a search can stop at once, because nothing can be better.

A better fit would have to merge two groups, and then gain more than that costs by splitting a
third. If every group is one normal cluster, a split gains only by chance, and by what the model's
constraints have cost. Normality is tested only roughly, so groups that touch must also have been
reached from several starts.
"""

from typing import Any

import numpy as np

from emkit.execution import Problem
from emkit.starts.moves import Groups

CHANCE = 12  # nats that a spare component can gain in normal clusters
APART = 5  # standard deviations between groups that do not touch
AGREED = 4  # starts


def hits_needed(problem: Problem, params: Any, groups: Groups) -> float:
    """How many candidates must have reached `params`, which make these `groups`, to settle it."""
    if not _are_normal(groups):
        return np.inf
    distance, cost = _closest(groups)
    if cost > CHANCE and cost > CHANCE + problem.model.constraint_cost(problem.data, params):
        return 1 if distance > APART else AGREED
    return np.inf


def _are_normal(groups: Groups) -> bool:
    """By the test of Jarque and Bera along each axis, and with rows enough to tell."""
    skew, kurtosis, counts = groups.skew, groups.kurtosis, groups.mass.sum(1, keepdims=True)
    is_normal = counts * (skew**2 / 6 + (kurtosis - 3) ** 2 / 24) < 25
    is_normal &= (kurtosis - skew**2 > 1.6) & (counts >= max(20, 4 * skew.shape[1]))
    return bool(is_normal.all())


def _closest(groups: Groups) -> tuple[float, float]:
    """The least distance between two groups, and about the least that merging two would cost."""
    (k, p), counts = groups.skew.shape, groups.mass.sum(1, keepdims=True)
    squares = (groups.mass / counts) @ np.einsum("kpn,kpn->nk", groups.scores, groups.scores)
    squares, others = np.maximum(squares - p, 0), ~np.eye(k, dtype=bool)
    # This curve is close to the exact cost for two clusters of one size and shape.
    costs = np.minimum(counts, counts.T) * np.log1p(squares**2 / 312) / 2
    return squares[others].min() ** 0.5, costs[others].min()
