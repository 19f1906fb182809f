"""Spend a sweep's time where it can change the choice.

Most candidates lose by far more than a better optimum could make up. All get a quick look, and
only those that might win get the full search.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from emkit.inference.candidates import Candidate
from emkit.starts import Search

QUICK = {"start": Search(effort=0.1), "tol": 0.01}
MARGIN = 10.0  # of the criterion: "very strong" evidence (Kass and Raftery, 1995)


def in_two_stages(
    run: Callable[[Any], list[Candidate]], named: list[tuple[str, Any]], options: dict[str, Any]
) -> list[Candidate]:
    """The candidates. `run` judges a list of (name, model, options for `fit`)."""
    screened = [hasattr(model, "from_resp") and model.k > 1 for _, model in named]
    first = [
        (*pair, options | QUICK if yes else options)
        for pair, yes in zip(named, screened, strict=True)
    ]
    candidates = [
        c._replace(screened=yes and c.error is None)
        for c, yes in zip(run(first), screened, strict=True)
    ]
    surprise = 0.0  # the most that a full search has gained on a quick look
    while True:
        due = list(_contenders(candidates, surprise))
        if not due:
            return candidates
        for i, searched in zip(due, run([(*named[i], options) for i in due]), strict=True):
            before = candidates[i]
            if before.rank < (searched.rank[0], searched.rank[1] - 1e-6):  # the look was luckier
                finished = run([(*named[i], options | {"start": before.fit})])[0]
                searched = min(searched, finished, key=lambda c: c.rank)
            candidates[i], surprise = searched, np.fmax(surprise, before.value - searched.value)


def _contenders(candidates: list[Candidate], surprise: float) -> Iterator[int]:
    """The screened candidates that a full search might put in the lead."""
    leader = min(candidates, key=lambda c: c.rank)
    collapsed = [c for c in candidates if c.status == "degenerate"]
    for i, candidate in enumerate(candidates):
        if not candidate.screened:
            continue
        if np.isnan(candidate.value):
            # Searches that collapse are the slowest, and a larger model only collapses sooner.
            due = not any(_extra(candidate, other) > 0 for other in collapsed)
        else:
            # A look that misses a cluster is far out, and the next larger model then leads.
            # Components well beyond the leader's have little left to find.
            extra = _extra(candidate, leader)
            limit = leader.value + MARGIN + surprise * (extra < 2)
            due = leader.status == "doubtful" or extra == -1 or candidate.value <= limit
        if due:
            yield i


def _extra(candidate: Candidate, other: Candidate) -> int:
    """How many more components the first has; zero unless they are of one kind and family."""
    ours, theirs = candidate.model, other.model
    alike = type(ours) is type(theirs) and hasattr(ours, "family")
    return int(ours.k - theirs.k) if alike and repr(ours.family) == repr(theirs.family) else 0
