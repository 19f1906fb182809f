"""What a start is."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from emkit.execution import Problem


class Start(Protocol):
    def propose(self, problem: Problem) -> Iterable[Any]:
        """Yield one or more sets of parameters. `fit` runs its algorithm from each, keeps the best
        result, and has finished with one proposal before it asks for the next."""


class Seed(NamedTuple):
    """A proposal with more to say than its parameters."""

    params: Any
    hits: int = 1  # how many of a search's candidates led here
    keep_order: bool = False  # whether the components' order means something to the user
    finish: bool = True  # if not, it is only evaluated, to be listed among the optima


def seeds(problem: Problem, start: Any) -> Iterable[Seed]:
    """What `start` proposes, be it a strategy or parameters."""
    if hasattr(start, "propose"):
        return (p if isinstance(p, Seed) else Seed(p) for p in start.propose(problem))
    if hasattr(problem.model, "admit"):
        start = problem.model.admit(problem.data, start)
    return [Seed(start, keep_order=True)]


def first_proposal(start: Start, problem: Problem) -> Any:
    """The parameters that `start` proposes first: how one start builds on another."""
    proposal = next(iter(start.propose(problem)))
    return proposal.params if isinstance(proposal, Seed) else proposal
