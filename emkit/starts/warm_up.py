"""The default start of an online fit."""

from collections.abc import Iterator

import numpy as np

from emkit import tree
from emkit.execution import Problem
from emkit.starts.large import warmed_up
from emkit.starts.protocol import Seed
from emkit.starts.search import Search
from emkit.starts.single import KMeans

SLIVER = 0.05  # of an equal share of the rows


class WarmUp:
    """The search's best, unless it has slivers that earn little: then that of k-means.

    Where clusters overlap, a sliver can fit the sample as well as a wide component does, but only
    the wide one will move to a cluster as more rows come.
    """

    def propose(self, problem: Problem) -> Iterator[Seed]:
        model = problem.model
        for found in warmed_up(problem, Search().propose(problem)):
            slivers = 0
            if hasattr(model, "from_resp"):
                shares = model.predict_proba(problem.data, found.params).mean(0)
                slivers = np.sum(shares < SLIVER / model.k)
            for wide in warmed_up(problem, KMeans().propose(problem) if slivers else ()):
                ours, theirs = problem.e_step(found.params), problem.e_step(wide.params)
                chance = slivers * tree.flatten(found.params).size / model.k / 2
                if theirs.objective > ours.objective - chance and not problem.flaws(theirs):
                    found = wide
            yield found
