"""The start of an online fit."""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from emkit import tree
from emkit.algorithms import Anderson
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Run
from emkit.runner import climb
from emkit.starts.protocol import Seed, seeds
from emkit.starts.search import SLIVER


@attrs.frozen
class WarmUp:
    """The best fit that `start` leads to on a sample, less what its slivers gain by chance.

    Where clusters overlap, a sliver can fit the sample as well as a wide component does, but only
    the wide one will move to a cluster as more rows come.
    """

    start: Any

    def propose(self, problem: Problem) -> Iterator[Seed]:
        sample = getattr(problem, "sample", problem)
        record, found = sample.record, []
        try:
            for seed in (seed for seed in seeds(sample, self.start) if seed.finish):
                with contextlib.suppress(DegenerateError):
                    run = climb(sample, Anderson(), seed.params, Limits(1e-2, 1000))
                    found.append((_rank(sample, run), seed._replace(params=run.last.params)))
                    record.runs.append(run)  # a search reads these, to tell whether to go on
                    record.leader = record.best.last.params
        finally:
            record.runs.clear()  # they were not runs on all the data
        if found:
            yield min(found, key=lambda pair: pair[0])[1]


def _rank(sample: Problem, run: Run) -> tuple[float, float]:
    """Each sliver picks the best of n places, and gains half a nat for each of its parameters."""
    if not hasattr(sample.model, "from_resp"):
        return run.rank
    resp, k = sample.resp(run.last.params), sample.model.k
    slivers = np.sum(resp.mean(0) < SLIVER / k)
    chance = slivers * (np.log(len(resp)) + tree.flatten(run.last.params).size / k / 2)
    return run.rank[0], run.rank[1] + float(chance)
