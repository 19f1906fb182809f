"""The default start of an online fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from emkit import tree
from emkit.execution import Problem
from emkit.starts.large import warmed_up
from emkit.starts.protocol import Seed
from emkit.starts.search import SLIVER, Search
from emkit.starts.single import KMeans


class WarmUp:
    """The search's best, unless it has slivers that earn little: then that of k-means.

    Where clusters overlap, a sliver can fit the sample as well as a wide component does, but only
    the wide one will move to a cluster as more rows come.
    """

    def propose(self, problem: Problem) -> Iterator[Seed]:
        for found in warmed_up(problem, Search().propose(problem)):
            chance = _gain_by_chance(problem, found.params)
            for wide in warmed_up(problem, KMeans().propose(problem) if chance else ()):
                ours, theirs = problem.e_step(found.params), problem.e_step(wide.params)
                if theirs.objective > ours.objective - chance and not problem.is_degenerate(theirs):
                    found = wide
            yield found


def _gain_by_chance(problem: Problem, params: Any) -> float:
    """Each sliver picks the best of n places, and gains half a nat for each of its parameters."""
    if not hasattr(problem.model, "from_resp"):
        return 0.0
    resp, k = problem.resp(params), problem.model.k
    slivers = np.sum(resp.mean(0) < SLIVER / k)
    return float(slivers * (np.log(len(resp)) + tree.flatten(params).size / k / 2))
