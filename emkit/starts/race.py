"""A race that new candidates keep joining.

In each heat every candidate takes a few steps. The worse half of each cohort then drops out, those
who have lasted three heats compete to lead, and changes to one of the leaders join as a new cohort.
"""

import functools
import math
from typing import Any

import numpy as np

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Problem
from emkit.posteriors.seeding import draw
from emkit.starts import moves
from emkit.starts.evidence import hits_needed
from emkit.starts.field import Field
from emkit.starts.single import points_of

SCOUTS, OPENING, COHORT, LEADERS = 5, 48, 20, 4  # candidates, at an effort of 1
STEPS, MATURE = 6, 3  # passes in a heat, and heats before a candidate may lead
SEQUENTIAL_STEPS = 16  # a chain takes longer to show its worth
SAME, SETTLED = 0.2, 0.05  # in nats: the gap between twins, and the gain of one that has arrived
COST, WIDEST = 1e5, 1.4  # nanoseconds for a candidate's pass at the usual width; the most it grows
HOPE = 2  # a candidate is credited with this many more of its last gain
WARY = 20  # one more leads: the best after a debit of this many of its last heat's rise


class Race:
    """One race, which may move on to larger samples of the data as it goes.

    Attributes
    ----------
    field : Field
        After `run`, the leaders, best first.
    reserve : list
        Sound candidates to fall back on if the leaders collapse, the most promising last: each
        that has led, after the calmest of each of the first heats.
    optima : list
        The objective, hits and parameters of each sound one seen to settle on the latest sample.
    is_easy : bool
        A quarter of the first starts reached the top at once, and none has passed them since.
    """

    def __init__(self, problem: Problem, effort: float):
        self.first = problem.model.init(problem.data, problem.rng)
        self.groups_rows = hasattr(problem.model, "from_resp")
        self.effort, self.field = effort, Field.of(problem, [])
        self.reserve: list[Any] = []
        self.optima: list[tuple[float, int, Any]] = []
        self.is_easy, self._n_stats = False, 0
        self._points = functools.cache(lambda problem: moves.condensed(points_of(problem)))

    def scout(self, problem: Problem) -> bool:
        """Run a few candidates ahead, and say whether the best of them is evidently the answer."""
        if not self._can_judge(problem):
            return False
        size = max(self._width(problem, SCOUTS), 4)
        resp = moves.fresh(points_of(problem), problem.model.k, size, problem.rng)
        scouts = Field.from_resp(problem, resp).advance(problem, STEPS + 2)
        objective, gain, severity, *_ = scouts.standing
        if severity.min(initial=1):
            return False
        i = np.lexsort((-objective, severity))[0]
        heading_there = (objective + 5 * gain > objective[i] - 0.5) & (severity == 0)
        self.field = scouts.take([i])
        self.field.standing.hits[:] = hits = heading_there.sum() if gain[i] < 2 * SETTLED else 1
        return bool(hits >= self._hits_needed(problem, scouts[i]))

    def open(self, problem: Problem) -> None:
        model, size = problem.model, self._width(problem, OPENING)
        # Distances between rows say little if the rows are not independent.
        n_inits = size // 2 if getattr(model, "sequential", False) else 1
        n_inits = n_inits if self.groups_rows else size
        inits = [model.init(problem.data, problem.rng) for _ in range(n_inits - 1)]
        best_scout = [self.field[0]] if self.field else []
        self.field = Field.of(problem, [self.first, *inits, *best_scout])
        if size > len(self.field):
            resp = moves.fresh(points_of(problem), model.k, size - len(self.field), problem.rng)
            self.field = self.field.join(Field.from_resp(problem, resp))

    def run(self, problem: Problem, patience: int, most: int) -> None:
        """Go on until `patience` heats bring no better leader, or for `most`; then let those who
        are still running finish."""
        size = self._width(problem, COHORT) if self.groups_rows and most else 0
        steps = SEQUENTIAL_STEPS if getattr(problem.model, "sequential", False) else STEPS
        best, deadline, needed, self.optima = -np.inf, most, np.inf, []
        for heat in range(1, most + 4 * MATURE):
            self.field = self.field.advance(problem, steps, best)
            if heat <= MATURE and best == -np.inf and len(self.field) > LEADERS:
                calmest = np.lexsort((self.field.standing.gain, self.field.standing.severity))[0]
                self.reserve.insert(0, self.field[calmest])
            n_leaders = self._cull()
            objective, gain, severity, age, hits, _ = self.field.standing
            problem.record.leader = self.field[0]
            for i in np.flatnonzero(gain[:n_leaders] < SETTLED)[:1].tolist():
                if objective[i] > best + SAME and not severity[i]:
                    self.is_easy &= best == -np.inf
                    best = objective[i]
                    deadline = min(heat + (patience // 4 if self.is_easy else patience), most)
                    self.reserve.append(self.field[i])
                    needed = self._hits_needed(problem, self.field[i])
                if hits[i] >= needed and objective[i] >= best - SAME and not severity[i]:
                    self.field = self.field.take([i])
                    return
            if not size or heat > deadline:
                if n_leaders == len(self.field) and gain[0] < SETTLED:
                    return
                if heat > deadline + MATURE + 2:
                    return
            elif age[0] > 1 or most < MATURE:
                odds = np.cumprod(np.full(n_leaders or min(len(self.field), LEADERS), 0.7))
                parent = self.field[draw(odds[None], problem.rng).item()]
                resp = moves.changed(self.groups(problem, parent), size, problem.rng)
                self.field = self.field.join(Field.from_resp(problem, resp))

    def groups(self, problem: Problem, params: Any, model: Any = None) -> moves.Groups:
        return moves.Groups.of(self._points(problem), problem.resp(params, model).T)

    def _can_judge(self, problem: Problem) -> bool:
        is_normal = getattr(problem.model, "ellipsoidal", False)
        return is_normal and self.effort <= 1 and self._points(problem).labels is None

    def _hits_needed(self, problem: Problem, params: Any) -> float:
        if not self._can_judge(problem):
            return np.inf
        return hits_needed(problem, params, self.groups(problem, params))

    def _width(self, problem: Problem, usual: int) -> int:
        """Fewer candidates if they must take turns, or if a pass is costly; more if it is cheap."""
        model = problem.model
        share = 1.0 if getattr(model, "broadcasts", False) else 0.25
        if not self.groups_rows:
            return math.ceil(usual * share * self.effort)
        n_stats = self._n_stats or tree.flatten(problem.e_step(self.first).stats).size
        self._n_stats = n_stats
        cost = len(model.points(problem.data).z) * (5 * model.k + n_stats / 12) + 30 * n_stats
        return math.ceil(usual * share * math.sqrt(self.effort) * min((COST / cost) ** 0.5, WIDEST))

    def _cull(self) -> int:
        """Keep the leaders, best first, then the better part of each cohort. Say how many lead."""
        if not self.field:
            raise DegenerateError("Every start collapsed. Use a smaller model, or more data.")
        objective, gain, severity, age, hits, rise = self.field.standing
        at_top = objective > objective[severity == severity.min()].max() - SAME
        at_top &= severity == severity.min()
        if (age == 1).all():
            self.is_easy = bool(at_top.sum() >= max(len(age) / 4, 2))
        age[at_top & (gain < SETTLED / 10)] = MATURE
        mature, promise = age >= MATURE, objective + HOPE * gain
        # Candidates on their way to collapse rise past every sound one, and would drive them out.
        steadiest = np.lexsort((WARY * abs(rise) - objective, severity, ~mature))[0]
        leaders: list[int] = []
        cohorts: dict[int, list[int]] = {}
        for i in np.lexsort((-promise, severity, -age.clip(0, MATURE))).tolist():
            twins = [j for j in leaders if abs(objective[i] - objective[j]) < SAME]
            if twins and (mature[i] or gain[i] < SETTLED):
                j = twins[0]
                hits[i] = hits[j] = hits[i] + hits[j]
                if mature[i] and severity[i] == severity[j] and objective[i] > objective[j]:
                    leaders[leaders.index(j)] = i
            elif not mature[i]:
                cohorts.setdefault(int(age[i]), []).append(i)
            elif len(leaders) < LEADERS or i == steadiest:
                leaders.append(i)
            if mature[i] and not twins and gain[i] < SETTLED / 5 and not severity[i]:
                self.optima.append((objective[i], int(hits[i]), self.field[i]))
        kept = [i for cohort in cohorts.values() for i in cohort[: (len(cohort) + 1) // 2]]
        self.field = self.field.take(leaders + kept)
        return len(leaders)
