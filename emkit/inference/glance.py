"""A quick look at a candidate, which builds on the fit that has one component fewer."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from emkit.execution import Problem, Step
from emkit.protocols import Array
from emkit.result import Fit
from emkit.starts import moves
from emkit.starts.field import Field
from emkit.starts.misfits import with_misfits
from emkit.starts.race import Race
from emkit.starts.search import samples

EFFORT, SPLITS = 0.03, 4


@attrs.frozen
class Glance:
    """A short race between a few fresh starts and some splits of the `smaller` fit's components."""

    smaller: Fit | None

    def propose(self, problem: Problem) -> Iterator[Any]:
        stages = samples(problem, problem.model.k)
        small, large = stages[0], stages[-1]
        race = Race(large, EFFORT)
        race.open(small)
        if self.smaller:
            groups = race.groups(small, self.smaller.params, self.smaller.model)
            race.field = race.field.join(Field.from_resp(small, splits(groups)))
        for sample in stages:
            race.run(sample, 0, 0)
        if small is not problem and (enriched := with_misfits(problem, large, race.field[0])):
            race.run(enriched, 1, 3)
        for i in range(len(race.field)):
            yield race.field[i]
            if problem.record.runs and not problem.record.best.rank[0]:  # a sound one will do
                return


def splits(groups: moves.Groups) -> Array:
    """Groupings with one more group: the lumpiest are cut at their waists, the largest in half."""
    lumpy = np.divmod(np.argsort(-groups.misfit, None)[:SPLITS], groups.misfit.shape[1])
    large = np.argsort(-groups.mass.sum(1))[:SPLITS]
    sides = [groups.scores[lumpy] < groups.skew[lumpy][:, None] / 2, groups.scores[large, -1] < 0]
    donors = np.concatenate([lumpy[0], large])
    taken = groups.resp[donors] * np.where(np.concatenate(sides), 1 - 1e-6, 1e-6)
    resp = np.concatenate([np.tile(groups.resp, (len(donors), 1, 1)), taken[:, None]], 1)
    resp[np.arange(len(donors)), donors] -= taken
    return resp


class Slowed:
    """A rule to stop on when the rest of the climb is unlikely to change the ranking."""

    def met(self, climb: Sequence[float], steps: Sequence[Step]) -> bool:
        recent = climb[-1] - climb[-4] if len(climb) > 3 else np.inf
        return climb[-1] - climb[-2] < 0.002 or recent < 0.05 or len(climb) > 25
