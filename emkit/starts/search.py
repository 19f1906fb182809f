"""The default start: a race that new candidates keep joining."""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from attrs import validators

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Problem
from emkit.posteriors.seeding import draw
from emkit.starts import moves
from emkit.starts.field import Field
from emkit.starts.protocol import Seed
from emkit.starts.single import points_of

K = dict(
    n0=64,
    nm=24,
    steps=6,
    ages=3,
    hope=1,
    cut1=2.5,
    cut=2,
    parents=4,
    dec=0.6,
    same=0.3,
    calm=0.05,
    patience=6,
    most=14,
    small=1200,
    wait=1,
)


@attrs.frozen
class Search:
    effort: float = attrs.field(default=1.0, validator=[validators.ge(0), validators.lt(np.inf)])

    def propose(self, problem: Problem) -> Iterator[Any]:
        model = problem.model
        if hasattr(model, "propose"):
            yield from model.propose(problem, self.effort)
            return
        k = getattr(model, "k", 4) if hasattr(model, "from_resp") else 4
        large = problem.subsample(max(10_000, 400 * k))
        first = model.init(large.data, problem.rng)
        if not self.effort or k == 1 or _all_labelled(large):
            yield first
            return
        p = points_of(large.subsample(16)).z.shape[1] if hasattr(model, "points") else 0
        size = max(K["small"], 10 * k * (10 + p))
        small = large.subsample(size)
        if hasattr(model, "points") and len(model.points(large.data).z) < 1.5 * size:
            small = large
        race = _Race(self.effort, first)
        race.run(
            small, opening=True, patience=K["patience"] - (small is not large) * K.get("less", 1)
        )
        if small is not large:
            race.run(large, opening=False, patience=K.get("late", 4))
        yield from race.finalists(problem, exact=large is problem)


def _all_labelled(problem: Problem) -> bool:
    labels = problem.model.points(problem.data).labels if hasattr(problem.model, "points") else None
    return labels is not None and bool((labels >= 0).all())


class _Race:
    def __init__(self, effort: float, first: Any):
        self.effort, self.first = effort, first
        self.reserve: list[Any] = []

    def run(self, problem: Problem, opening: bool, patience: int) -> None:
        model = problem.model
        groups_rows = hasattr(model, "from_resp")
        stacked = getattr(model, "broadcasts", False)
        points = points_of(problem) if groups_rows else None
        width = self.effort * (1 if stacked else 0.25)
        if points is not None:
            n_stats = tree.flatten(problem.e_step(self.first).stats).size
            work = len(points.z) * (5 * model.k + n_stats / 12) + 30 * n_stats
            width *= min(1, (K.get("work", 1e5) / work) ** 0.5)
        if opening:
            size = int(np.ceil(K["n0"] * width))
            n_inits = (
                size if points is None else size // 2 if getattr(model, "sequential", False) else 1
            )
            inits = [self.first] + [
                model.init(problem.data, problem.rng) for _ in range(n_inits - 1)
            ]
            field = Field.of(problem, inits)
            if points is not None and size > n_inits:
                resp = moves.fresh(points, model.k, size - n_inits, problem.rng)
                field = field.join(Field.from_resp(problem, resp + 1e-4 / model.k))
        else:
            field = self.field
        points = points and moves.condensed(points)
        best, stale, most = (
            -np.inf,
            0,
            max(K["most"], getattr(model, "k", 0))
            if opening
            else max(K.get("most2", 6), getattr(model, "k", 0) // 2),
        )
        for heat in range(1000):
            field = field.advance(problem, K["steps"])
            if not field:
                raise DegenerateError("Every start collapsed. Use a smaller model, or more data.")
            field, n_leaders = _cull(field)
            objective, gain, severity, *_ = field.standing
            problem.record.leader = field[0]
            stale += 1
            for i in range(n_leaders):
                if gain[i] < K["calm"]:
                    if objective[i] > best + K["same"] and not severity[i]:
                        best, stale = objective[i], 0
                        self.reserve.append(field[i])
                    break
            over = heat >= most or stale >= patience + (best == -np.inf) * 3
            if over or points is None:
                if n_leaders == len(field) and (gain[0] < K["calm"] or heat > most + 4):
                    break
            elif heat >= K["wait"] * opening:
                odds = K["dec"] ** np.arange(n_leaders or min(len(field), K["parents"]))
                parent = field[int(draw(odds[None], problem.rng)[0, 0])]
                resp = model.predict_proba(problem.data, parent)
                resp = np.concatenate(resp) if isinstance(resp, list) else resp
                size = int(np.ceil(K["nm"] * width))
                resp = moves.changed(moves.Groups.of(points, resp.T), size, problem.rng)
                field = field.join(Field.from_resp(problem, resp))
        self.field = field

    def finalists(self, problem: Problem, exact: bool) -> Iterator[Seed]:
        field, record = self.field, problem.record
        objective, gain, severity, _, hits = field.standing
        yield Seed(field[0], int(hits[0]))
        for i in range(1, len(field)):
            flawed = not record.runs or record.best.rank[0] > severity[i]
            if flawed or (
                exact
                and severity[i] <= record.best.rank[0]
                and objective[i] + 20 * gain[i] > record.best.last.objective
            ):
                yield Seed(field[i], int(hits[i]))
        for params in self.reserve[:-4:-1]:
            if not record.runs or record.best.rank[0]:
                yield Seed(params)


def _cull(field: Field) -> tuple[Field, int]:
    """The leaders, best first, then the better part of each younger cohort; and how many lead."""
    objective, gain, severity, age, hits = field.standing
    order = np.lexsort((-objective - K["hope"] * gain, severity))
    leaders: list[int] = []
    for i in order[age[order] >= K["ages"]]:
        twins = [j for j in leaders if abs(objective[i] - objective[j]) < K["same"]]
        if twins:
            hits[twins[0]] += hits[i]
        elif len(leaders) < K["parents"]:
            leaders.append(i)
    keep = list(leaders)
    for a in range(K["ages"] - 1, 0, -1):
        cohort = order[age[order] == a]
        keep += list(cohort[: int(np.ceil(len(cohort) / (K["cut1"] if a == 1 else K["cut"])))])
    return field.take(keep), len(leaders)
