"""The default start."""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from attrs import validators

from emkit.errors import DegenerateError
from emkit.execution import Problem
from emkit.starts.misfits import with_misfits
from emkit.starts.protocol import Seed, first_proposal
from emkit.starts.race import LEADERS, SAME, Race
from emkit.starts.single import KMeans

SMALL, LARGE = 1000, 10_000  # rows in the subsamples of the early and the late heats
PATIENCE, MOST = 6, 18  # heats without a better leader, and in all
SLIVER = 0.05  # of an equal share of the rows
REACH = 20  # a runner-up is finished too if this many more of its last gain would win


@attrs.frozen
class Search:
    """Race many starts, and split-and-merge moves from the leaders; then finish the best.

    A model with only the four methods has its own `init`s raced. Large data is searched on
    subsamples and finished on all rows.

    Parameters
    ----------
    effort : float
        The work, as a multiple of the default's. With 0 there is a single start.
    """

    effort: float = attrs.field(default=1.0, validator=[validators.ge(0), validators.lt(np.inf)])

    def propose(self, problem: Problem) -> Iterator[Any]:
        model = problem.model
        if hasattr(model, "propose"):
            yield from model.propose(problem, self.effort)
            return
        k = model.k if hasattr(model, "from_resp") else 0
        stages = samples(problem, k)
        large = stages[-1]
        race, labels = Race(large, self.effort), model.points(large.data).labels if k else None
        if not self.effort or k == 1 or (labels is not None and labels.min() >= 0):
            yield race.first
            return
        length = min(self.effort, self.effort**0.5)
        patience, most = PATIENCE * length, max(MOST, k) * length
        is_evident = race.scout(stages[0])
        if not is_evident:
            race.open(stages[0])
        for stage in stages[is_evident:]:
            race.run(stage, round(patience / len(stages)), round(most / len(stages)) if k else 0)
        if large is not problem:
            if enriched := with_misfits(problem, large, race.field[0]):
                race.run(enriched, 1, 3)
            else:
                _settle(race, problem, _late_size(k))
                # Where clusters overlap, a sample may favour a sliver that all the rows would not.
                if k and large.resp(race.field[0]).mean(0).min() < SLIVER / k:
                    yield from _wide(problem)
        yield from _finalists(race, problem, comparable=large is problem)


def samples(problem: Problem, k: int) -> list[Problem]:
    """What to race `k` components on: one sample of the data, or a small one and then a large."""
    large = problem.subsample(_late_size(k))
    if not k:
        return [large]
    n, d = problem.model.points(large.data).z.shape
    size = max(SMALL, 10 * k * (10 + d))
    return [large.subsample(size), large] if n > 1.5 * size else [large]


def _late_size(k: int) -> int:
    return max(LARGE, 400 * k)


def _settle(race: Race, problem: Problem, size: int) -> None:
    """Let a larger sample decide between leaders that one of `size` rows cannot tell apart."""
    objective, _, severity, *_ = race.field.standing
    close = np.flatnonzero((objective > objective[0] - size**0.5 / 4) & (severity == severity[0]))
    if len(close) > 1:
        race.field = race.field.take(close.tolist())
        race.run(problem.subsample(5 * size), 0, 0)


def _finalists(race: Race, problem: Problem, comparable: bool) -> Iterator[Any]:
    """The leader; others if they could still win; more if the best so far is flawed; and last,
    for the record, the lesser optima."""
    field, record = race.field, problem.record

    def best() -> tuple[float, float]:
        return record.best.rank if record.runs else (np.inf, np.inf)

    for i, (objective, gain, severity, _, hits, _) in enumerate(zip(*field.standing, strict=True)):
        hope = objective + REACH * gain if comparable else -np.inf
        if i == 0 or (severity, -hope) < best():
            yield Seed(field[i], int(hits))
    for seed in [*map(Seed, race.reserve[:-4:-1]), *_distinct(race.optima, np.inf)[:8]]:
        if best()[0]:
            yield seed
    for _ in range(3 * (race.groups_rows and not field.standing.severity[0])):
        if best()[0]:
            yield from _wide(problem)
    if comparable and not best()[0]:
        unseen = [o for o in race.optima if all(abs(o[0] + r.rank[1]) > SAME for r in record.runs)]
        for seed in _distinct(unseen, -best()[1] - 0.5)[:LEADERS]:
            yield seed._replace(finish=False)


def _wide(problem: Problem) -> Iterator[Any]:
    """A start by k-means. Its components are wide, so they neither collapse soon nor stay small."""
    with contextlib.suppress(DegenerateError):
        params = first_proposal(KMeans(), problem)
        if np.isfinite(problem.e_step(params).objective):  # a group can be too small
            yield params


def _distinct(optima: list[tuple[float, int, Any]], ceiling: float) -> list[Seed]:
    """Those below `ceiling`, best first and once each."""
    seeds = []
    for top, _, params in sorted(optima, key=lambda optimum: -optimum[0]):
        if top < ceiling:
            ceiling = top - SAME
            seeds.append(Seed(params, max(n for value, n, _ in optima if ceiling <= value <= top)))
    return seeds
