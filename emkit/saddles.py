"""The check that a run which stopped with equal components is not at a saddle."""

from typing import Any

import numpy as np

from emkit import tree
from emkit.ascent import slack
from emkit.execution import Problem, Step
from emkit.protocols import Flaw

MOST_COMPONENTS = 50  # a longer array holds something else, and has equal entries by chance
SADDLE = "The run stopped at a saddle, from which a nudge leads higher. Use another start."
TWIN = "the same as another, and EM never parts equal ones. Use fewer, or another start."


def saddle_flaws(problem: Problem, last: Step) -> list[Flaw]:
    """EM never parts equal components, whether they are at a maximum or at a saddle.

    So mix in a trace of a fresh start, and see whether that leads higher.
    """
    model, twins = problem.model, _twins(problem, last.params)
    if not np.any(twins):
        return []
    end = problem.e_step(last.params)
    height = end.objective + 1e-6 + 2 * slack(problem, end)
    fresh = problem.e_step(model.init(problem.data, np.random.default_rng(0))).stats
    # Statistics in different frames cannot be mixed. Rounding alone may then part the twins.
    can_mix = tree.same_frame(end.stats, fresh)
    for stats in [tree.blend(end.stats, fresh, 0.05)] if can_mix else [fresh, end.stats]:
        step = end
        for _ in range(30):
            step = problem.e_step(problem.m_step(stats, step.params))
            if step.objective > height:
                return [Flaw(twins, TWIN if np.ndim(twins) else SADDLE)]
            stats = step.stats
    return []


def _twins(problem: Problem, params: Any) -> Any:
    """A model that does not judge its own fits is suspect if an array has equal entries, or rows,
    that are not so in every start."""
    model = problem.model
    if hasattr(model, "twins"):
        return model.twins(problem.data, params)
    if hasattr(model, "flaws") or not (repeats := _repeats(params)):
        return False
    rng = np.random.default_rng(0)
    return any(repeats - _repeats(model.init(problem.data, rng)) for _ in range(5))


def _repeats(params: Any) -> set[str]:
    found = set()
    for path, leaf in tree.named_leaves(params).items():
        if np.ndim(leaf) and leaf.size and 2 <= len(leaf) <= MOST_COMPONENTS:
            rows = leaf.reshape(len(leaf), -1)
            rows = rows[np.argsort(rows[:, 0])]
            if (np.isclose(rows[1:], rows[:-1], 1e-6, 0).all(1) & rows[1:].any(1)).any():
                found.add(path)
    return found
