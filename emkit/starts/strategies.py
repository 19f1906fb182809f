"""The strategies of Biernacki, Celeux and Govaert (2003), "Choosing starting values for the EM
algorithm for getting the highest likelihood in multivariate Gaussian mixture models".

Each splits a `budget` of passes evenly between `x` repetitions, and proposes where each one ends.
`fit` then finishes them with its own algorithm; with `max_iter=0` it takes them as they are.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import attrs
from attrs import validators

from emkit.algorithms import CEM, EM, SEM, Algorithm
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Run
from emkit.runner import climb
from emkit.starts.protocol import Start, first_proposal
from emkit.starts.single import RandomPoints
from emkit.stopping import DistanceToLimit, RelativeGain, Rule


@attrs.frozen
class _Strategy:
    x: int = attrs.field(default=1, validator=[validators.instance_of(int), validators.ge(1)])
    budget: int = attrs.field(default=1000, validator=validators.instance_of(int))
    start: Start | None = None  # by default, random points if the model has them, else its init

    def __attrs_post_init__(self) -> None:
        if self.budget < 10 * self.x:
            raise ValueError(f"budget must be at least 10 passes for each of x={self.x} repeats.")

    def propose(self, problem: Problem) -> Iterator[Any]:
        for _ in range(self.x):
            passes = self.budget // self.x - 1  # one is kept for `fit` to evaluate the proposal
            end = problem.n_passes + passes
            with contextlib.suppress(DegenerateError):
                params = self._explore(problem, passes // 2)
                problem.record.leader = params
                yield _run(problem, EM(), params, DistanceToLimit(), end).last.params

    def _explore(self, problem: Problem, passes: int) -> Any:
        """Parameters for EM to start from, found within `passes`."""
        return self._draw(problem)

    def _draw(self, problem: Problem) -> Any:
        if self.start is None and not hasattr(problem.model, "points"):
            return problem.model.init(problem.data, problem.rng)
        return first_proposal(self.start or RandomPoints(), problem)

    def _best_of(self, problem: Problem, algorithm: Algorithm, rule: Rule, passes: int) -> Any:
        end, runs = problem.n_passes + passes, list[Run]()
        for _ in range(passes):
            if problem.n_passes < end - 1 or not runs:
                with contextlib.suppress(DegenerateError):
                    runs.append(_run(problem, algorithm, self._draw(problem), rule, end))
        if not runs:
            raise DegenerateError("Every start collapsed.")
        return min(runs, key=lambda run: run.rank).last.params

    def _chain(self, problem: Problem, passes: int) -> Any:
        return climb(problem, SEM(passes - 2), self._draw(problem), Limits()).last.chain


def _run(problem: Problem, algorithm: Algorithm, params: Any, rule: Rule, end: int) -> Run:
    return climb(problem, algorithm, params, Limits(rule, max(end - problem.n_passes - 1, 0)))


@attrs.frozen
class Restarts(_Strategy):
    """xEM: `x` full runs of EM."""


@attrs.frozen
class ShortRuns(_Strategy):
    """xem-EM: half the passes go on short runs, then EM continues from the best likelihood.

    A short run stops when its last gain is at most 1% of its gain so far.
    """

    def _explore(self, problem: Problem, passes: int) -> Any:
        return self._best_of(problem, EM(), RelativeGain(0.01), passes)


@attrs.frozen
class CEMRuns(_Strategy):
    """xCEM-EM: half the passes go on CEM runs, then EM continues from the best classification
    likelihood."""

    def _explore(self, problem: Problem, passes: int) -> Any:
        return self._best_of(problem, CEM(), DistanceToLimit(), passes)


@attrs.frozen
class SEMMean(_Strategy):
    """SEMmean-EM: half the passes go on one SEM chain, then EM continues from its mean."""

    def _explore(self, problem: Problem, passes: int) -> Any:
        return self._chain(problem, passes).mean


@attrs.frozen
class SEMMax(_Strategy):
    """SEMmax-EM: half the passes go on one SEM chain, then EM continues from its best point."""

    def _explore(self, problem: Problem, passes: int) -> Any:
        return self._chain(problem, passes).best
