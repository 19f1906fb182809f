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


def first_proposal(start: Start, problem: Problem) -> Any:
    """The parameters that `start` proposes first: how one start builds on another."""
    proposal = next(iter(start.propose(problem)))
    return proposal.params if isinstance(proposal, Seed) else proposal
