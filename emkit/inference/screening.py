"""Spend a sweep's time where it can change the choice.

Most candidates lose by far more than a better optimum could make up. All get a quick look, and
only those that might win get the full search.
"""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from emkit.inference.candidates import Candidate
from emkit.inference.glance import Glance, Slowed

MARGIN = 10.0  # of the criterion: "very strong" evidence (Kass and Raftery, 1995)
UNFINISHED = "Ruled out by a quick look. For its maximum, call emkit.fit(model, data)."

type Judge = Callable[[list[tuple[Any, dict[str, Any]]]], list[Candidate]]


def in_two_stages(run: Judge, models: list[Any]) -> list[Candidate]:
    """The candidates. `run` judges a list of (model, options for `fit`)."""
    candidates = _glances(run, models)
    surprise = 0.0  # the most that a full search has gained on a quick look
    while due := list(_contenders(candidates, surprise)):
        for i, searched in zip(due, run([(models[i], {}) for i in due]), strict=True):
            before = candidates[i]
            if before.rank < (searched.rank[0], searched.rank[1] - 1e-6):  # the look was luckier
                finished = run([(models[i], {"start": before.fit})])[0]
                searched = min(searched, finished, key=lambda c: c.rank)
            candidates[i], surprise = searched, np.fmax(surprise, before.value - searched.value)
    return candidates


def _glances(run: Judge, models: list[Any]) -> list[Candidate]:
    """By rising number of components, so that each can build on the one before."""
    sizes = [m.k if hasattr(m, "from_resp") and not hasattr(m, "propose") else 1 for m in models]
    done: dict[int, Candidate] = {}

    def look(model: Any) -> dict[str, Any]:
        sound = (c.fit for c in done.values() if c.fit and c.status != "degenerate")
        smaller = next((fit for fit in sound if _extra(model, fit.model) == 1), None)
        return {"start": Glance(smaller), "tol": Slowed()}

    for k in sorted(set(sizes)):
        wave = [i for i, size in enumerate(sizes) if size == k]
        found = run([(models[i], look(models[i]) if k > 1 else {}) for i in wave])
        done.update(zip(wave, map(_unfinished, found) if k > 1 else found, strict=True))
    return [done[i] for i in range(len(models))]


def _unfinished(candidate: Candidate) -> Candidate:
    if candidate.error:
        return candidate
    fit, reason = candidate.fit, f"{UNFINISHED} {candidate.reason}".strip()
    if fit and fit.converged:
        fit = attrs.evolve(fit, status="max_iter", message=reason)
    status = "screened" if candidate.status == "converged" else candidate.status
    return candidate._replace(fit=fit, status=status, reason=reason, screened=True)


def _contenders(candidates: list[Candidate], surprise: float) -> Iterator[int]:
    """The screened candidates that a full search might put in the lead."""
    leader = min(candidates, key=lambda c: c.rank)
    collapsed = [c for c in candidates if c.status == "degenerate"]
    for i, candidate in enumerate(candidates):
        if not candidate.screened:
            continue
        if np.isnan(candidate.value):
            # Searches that collapse are the slowest, and a larger model only collapses sooner.
            due = not any(_extra(candidate.model, other.model) > 0 for other in collapsed)
        else:
            # A look that misses a cluster is far out, and the next larger model then leads.
            # Components well beyond the leader's have little left to find.
            extra = _extra(candidate.model, leader.model)
            limit = leader.value + MARGIN + surprise * (extra < 2)
            due = leader.status == "doubtful" or extra == -1 or candidate.value <= limit
        if due:
            yield i


def _extra(ours: Any, theirs: Any) -> int:
    """How many more components the first model has; zero unless they are of one kind and family."""
    alike = type(ours) is type(theirs) and hasattr(ours, "family")
    return int(ours.k - theirs.k) if alike and repr(ours.family) == repr(theirs.family) else 0
