"""Spend a sweep's time where it can change the choice.

Most candidates lose by far more than a better optimum could make up. All get a quick look, and
only those that might win get the full search.
"""

from collections.abc import Callable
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
    candidates = [c._replace(screened=yes) for c, yes in zip(run(first), screened, strict=True)]
    surprise = 0.0  # the most that a full search has gained on a quick look
    while True:
        leader = min(candidates, key=lambda c: c.rank)
        due = [
            i for i, c in enumerate(candidates) if c.screened and _might_win(c, leader, surprise)
        ]
        if not due:
            return candidates
        for i, searched in zip(due, run([(*named[i], options) for i in due]), strict=True):
            before = candidates[i]
            if before.rank < (searched.rank[0], searched.rank[1] - 1e-6):  # the look was luckier
                finished = run([(*named[i], options | {"start": before.fit})])[0]
                searched = min(searched, finished, key=lambda c: c.rank)
            candidates[i], surprise = searched, np.fmax(surprise, before.value - searched.value)


def _might_win(candidate: Candidate, leader: Candidate, surprise: float) -> bool:
    if leader.rank[0] or np.isnan(candidate.value):  # no verdict of "unsound" on a look alone
        return True
    ours, theirs = candidate.model, leader.model
    families = {repr(getattr(model, "family", None)) for model in (ours, theirs)}
    extra = ours.k - theirs.k if type(ours) is type(theirs) and len(families) == 1 else 0
    # A look that misses a cluster is far out, and the next larger model then leads. Components
    # well beyond the leader's have little left to find.
    return extra == -1 or candidate.value <= leader.value + MARGIN + surprise * (extra < 2)
