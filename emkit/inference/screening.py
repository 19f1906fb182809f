"""Spend a sweep's time where it can change the choice.

Most candidates lose by far more than a better optimum could make up. All get a quick look, and
only those that might win get the full search.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from emkit.errors import DegenerateError
from emkit.execution import Problem
from emkit.starts import moves
from emkit.starts.field import Field
from emkit.starts.single import points_of

TOL = 0.01  # nats: how closely a quick look finishes
MARGIN = 10.0  # of the criterion: "very strong" evidence (Kass and Raftery, 1995)


def can_glance(model: Any) -> bool:
    """Whether many groupings of the rows can advance in one product."""
    batches = getattr(model, "broadcasts", False) and hasattr(model, "from_resp")
    return batches and not getattr(model, "sequential", False) and model.k > 1


@attrs.frozen
class Glance:
    """A start: three short heats, among fresh groupings and one round of changes to the best."""

    def propose(self, problem: Problem) -> Iterator[Any]:
        model, rng = problem.model, problem.rng
        small = problem.subsample(max(600, 60 * model.k))
        points = points_of(small)
        resp = moves.fresh(points, model.k, 16, rng) + 1e-4 / model.k
        field = _best(Field.from_resp(small, resp).advance(small, 5), 4)
        groups = moves.Groups.of(
            moves.condensed(points), model.predict_proba(small.data, field[0]).T
        )
        field = field.join(Field.from_resp(small, moves.changed(groups, 12, rng)))
        field = _best(_best(field.advance(small, 5), 5).advance(small, 5), 3)
        for i in range(len(field)):
            if not problem.record.runs or problem.record.best.rank[0] > field.standing.severity[i]:
                yield field[i]


def _best(field: Field, size: int) -> Field:
    if not field:
        raise DegenerateError("Every start collapsed. Use a smaller model, or more data.")
    objective, gain, severity, *_ = field.standing
    return field.take(list(np.lexsort((-objective - gain, severity))[:size]))


def contenders(candidates: Sequence[Any], leader: Any, surprise: float) -> list[int]:
    """The screened candidates that a full search might put ahead of `leader`.

    `surprise` is the most that such a search has gained so far.
    """
    sound = leader.status not in ("doubtful", "degenerate", "failed")

    def might_win(candidate: Any) -> bool:
        if not sound or not candidate.value > leader.value + MARGIN + surprise:
            return True
        # A quick look that misses a cluster is far out, and the next larger model then leads.
        model, larger = candidate.model, leader.model
        alike = type(model) is type(larger) and repr(getattr(model, "family", 0)) == repr(
            getattr(larger, "family", 0)
        )
        return alike and model.k == larger.k - 1

    return [i for i, c in enumerate(candidates) if c.screened and might_win(c)]
