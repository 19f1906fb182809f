"""A race that new candidates keep joining.

In each heat every candidate takes a few steps. The worse half of each cohort then drops out, those
who have lasted three heats compete to lead, and changes to one of the leaders join as a new cohort.
"""

import math
from typing import Any

import numpy as np

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Problem
from emkit.posteriors.seeding import draw
from emkit.starts import moves
from emkit.starts.field import Field
from emkit.starts.single import points_of

OPENING, COHORT, LEADERS = 48, 20, 4  # candidates, at an effort of 1
STEPS, MATURE = 6, 3  # passes in a heat, and heats before a candidate may lead
SEQUENTIAL_STEPS = 16  # a chain takes longer to show its worth
SAME, SETTLED = 0.2, 0.05  # in nats: the gap between twins, and the gain of one that has arrived
CHEAP = 1e5  # nanoseconds for one candidate's pass, up to which the field is at its widest
HOPE = 2  # a candidate is credited with this many more of its last gain
UNANIMOUS = 12  # survivors that, if none dissents, end the race


class Race:
    """One race, which may move on to larger samples of the data as it goes.

    Attributes
    ----------
    field : Field
        After `run`, the leaders, best first.
    reserve : list
        The parameters of each sound candidate that has led, in case the later ones collapse.
    """

    def __init__(self, problem: Problem, effort: float):
        self.first = problem.model.init(problem.data, problem.rng)
        self.groups_rows = hasattr(problem.model, "from_resp")
        self.effort, self.field = effort, Field.of(problem, [])
        self.reserve: list[Any] = []

    def open(self, problem: Problem) -> None:
        model, size = problem.model, self._width(problem, OPENING)
        # Distances between rows say little if the rows are not independent.
        n_inits = size // 2 if getattr(model, "sequential", False) else 1
        n_inits = n_inits if self.groups_rows else size
        inits = [model.init(problem.data, problem.rng) for _ in range(n_inits - 1)]
        self.field = Field.of(problem, [self.first, *inits])
        if size > len(self.field):
            resp = moves.fresh(points_of(problem), model.k, size - len(self.field), problem.rng)
            self.field = self.field.join(Field.from_resp(problem, resp))

    def run(self, problem: Problem, patience: int, most: int) -> None:
        """Go on until `patience` heats bring no better leader, or for `most`; then let those who
        are still running finish."""
        size = self._width(problem, COHORT) if self.groups_rows and most else 0
        points = moves.condensed(points_of(problem)) if size else None
        steps = SEQUENTIAL_STEPS if getattr(problem.model, "sequential", False) else STEPS
        best, deadline = -np.inf, most
        for heat in range(1, most + 4 * MATURE):
            self.field, n_leaders = _cull(self.field.advance(problem, steps))
            objective, gain, severity, age, hits = self.field.standing
            problem.record.leader = self.field[0]
            for i in np.flatnonzero(gain[:n_leaders] < SETTLED)[:1]:
                if objective[i] > best + SAME and not severity[i]:
                    best, deadline = objective[i], min(heat + patience, most)
                    self.reserve.append(self.field[i])
            if n_leaders == 1 and hits[0] >= UNANIMOUS * self.effort:
                deadline = 0
            if points is None or heat > deadline:
                if n_leaders == len(self.field) and gain[0] < SETTLED:
                    return
                if heat > deadline + MATURE + 2:
                    return
            elif age[0] > 1 or most < MATURE:
                odds = np.cumprod(np.full(n_leaders or min(len(self.field), LEADERS), 0.7))
                parent = self.field[draw(odds[None], problem.rng).item()]
                resp = problem.model.predict_proba(problem.data, parent)
                resp = np.concatenate(resp) if isinstance(resp, list) else resp
                resp = moves.changed(moves.Groups.of(points, resp.T), size, problem.rng)
                self.field = self.field.join(Field.from_resp(problem, resp))

    def _width(self, problem: Problem, usual: int) -> int:
        """Fewer candidates if they must take turns, or if a pass is costly."""
        model = problem.model
        share = 1.0 if getattr(model, "broadcasts", False) else 0.25
        if not self.groups_rows:
            return math.ceil(usual * share * self.effort)
        n_stats = tree.flatten(problem.e_step(self.first).stats).size
        cost = len(model.points(problem.data).z) * (5 * model.k + n_stats / 12) + 30 * n_stats
        return math.ceil(usual * share * math.sqrt(self.effort * min(CHEAP / cost, 1)))


def _cull(field: Field) -> tuple[Field, int]:
    """The leaders, best first, then the better part of each cohort; and how many lead."""
    if not field:
        raise DegenerateError("Every start collapsed. Use a smaller model, or more data.")
    objective, gain, severity, age, hits = field.standing
    order = np.lexsort((-objective - HOPE * gain, severity, -age.clip(0, MATURE)))
    leaders: list[int] = []
    cohorts: dict[int, list[int]] = {}
    for i in order.tolist():
        twins = [j for j in leaders if abs(objective[i] - objective[j]) < SAME]
        if twins and (age[i] >= MATURE or gain[i] < SETTLED):
            hits[twins[0]] += hits[i]
        elif age[i] < MATURE:
            cohorts.setdefault(int(age[i]), []).append(i)
        elif len(leaders) < LEADERS:
            leaders.append(i)
    kept = [i for cohort in cohorts.values() for i in cohort[: (len(cohort) + 1) // 2]]
    return field.take(leaders + kept), len(leaders)
