"""A field of candidates that advance together: in one product, if the model broadcasts."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import tree
from emkit.algorithms import EM, Anderson
from emkit.ascent import check_ascent
from emkit.errors import DegenerateError, MonotonicityError
from emkit.execution import Limits, Problem, Step
from emkit.execution.records import severity
from emkit.protocols import Array
from emkit.runner import climb

MOMENTUM = 0.8
DOUBT = 0.01  # nats


class Standing(NamedTuple):
    """Where each candidate has got to."""

    objective: Array
    gain: Array  # the size of its last step
    severity: Array  # of its flaws
    age: Array  # the heats that it has run
    hits: Array  # the candidates that it stands for
    rise: Array  # over its last heat


@attrs.frozen
class Field:
    """`params` is one tree with a leading axis if `stacked`, and otherwise a list of trees."""

    params: Any
    stacked: bool
    standing: Standing

    @classmethod
    def of(cls, problem: Problem, candidates: Sequence[Any]) -> Field:
        stacked = bool(candidates) and getattr(problem.model, "broadcasts", False)
        return cls(
            tree.stack(candidates) if stacked else candidates, stacked, _new(len(candidates))
        )

    @classmethod
    def from_resp(cls, problem: Problem, resp: NDArray[Any]) -> Field:
        """A candidate for each grouping in `resp`, shape (b, k, n)."""
        model, candidates = problem.model, []

        def start(resp: NDArray[Any]) -> Any:
            params = model.from_resp(problem.data, resp)
            return model.vary(params, problem.rng) if hasattr(model, "vary") else params

        if getattr(model, "broadcasts", False):
            with contextlib.suppress(DegenerateError):
                return cls(start(resp), True, _new(len(resp)))
        for one in resp:
            with contextlib.suppress(DegenerateError):
                candidates.append(start(one))
        return cls.of(problem, candidates)

    def __len__(self) -> int:
        return len(self.standing.age)

    def __getitem__(self, i: int) -> Any:
        return tree.take(self.params, i) if self.stacked else self.params[i]

    def take(self, index: Sequence[int]) -> Field:
        rows = np.array(index, np.intp)
        params = tree.take(self.params, rows) if self.stacked else [self.params[i] for i in index]
        return Field(params, self.stacked, tree.take(self.standing, rows))

    def join(self, other: Field) -> Field:
        if not (self and other):
            return self or other
        params = _join(self.params, other.params) if self.stacked else self.params + other.params
        return Field(params, self.stacked, _join(self.standing, other.standing))

    def advance(self, problem: Problem, n_passes: int, best: float = -np.inf) -> Field:
        """The field after one heat, less the candidates that could not start. A batch stops early
        if all have settled, or are too slow ever to reach `best`."""
        before, _, _, age, hits, _ = self.standing
        age = age + 1
        if self.stacked:
            with contextlib.suppress(DegenerateError):
                params, *scores = _together(problem, self.params, len(self), n_passes, best)
                return Field(params, True, Standing(*scores, age, hits, scores[0] - before))  # type: ignore[call-arg]
        ends, rows, invalid = [], [], None
        for i in range(len(self)):
            try:
                run = climb(problem, Anderson(), self[i], Limits(1e-3, n_passes))
            except DegenerateError:
                continue
            except MonotonicityError as error:
                # A group that the search itself drew up can be too small to give a valid start.
                if error.iteration or not hasattr(problem.model, "from_resp"):
                    raise
                invalid = error
                continue
            ends.append(run.last.params)
            rows.append(
                [
                    run.objective[-1],
                    np.ptp(run.objective[-2:]),
                    run.rank[0],
                    age[i],
                    hits[i],
                    run.objective[-1] - run.objective[0],
                ]
            )
            if problem.record.leader is None:
                problem.record.leader = ends[0]
        if invalid and not ends:
            raise invalid
        standing = Standing(*np.reshape(rows, (-1, 6)).T)
        return attrs.evolve(Field.of(problem, ends), standing=standing)


def _new(size: int) -> Standing:
    return Standing(*np.zeros((4, size)), np.ones(size), np.zeros(size))  # type: ignore[call-arg]


def _join(first: Any, second: Any) -> Any:
    return tree.map(lambda *pair: np.concatenate(pair), first, second)


def _together(
    problem: Problem, params: Any, size: int, n_passes: int, best: float
) -> tuple[Any, ...]:
    """EM on a batch, with Nesterov's momentum on the statistics of candidates that are rising.

    The first step is plain, and so is checked.
    """
    previous = _e_step(problem, params, size, None)
    step = _e_step(problem, problem.m_step(previous.stats, previous.params), size, previous)
    falls = previous.objective - step.objective
    if falls.max() > DOUBT:  # a batch may be rounded coarsely, so take that step again alone
        climb(problem, EM(), tree.take(previous.params, falls.argmax()), Limits(0, 1))
    for _ in range(n_passes - 2):
        gap = np.maximum(best - step.objective, 0) + 0.1
        if (100 * np.abs(step.objective - previous.objective) < gap).all():
            break
        previous, step = step, _e_step(problem, _push(problem, previous, step), size, step)
    params = _push(problem, previous, step)
    valid = np.isfinite(problem.q(step.stats, params))
    flaws = severity(problem.flaws(step), (size,))
    flaws[~np.isfinite(problem.q(step.stats, step.params)) & ~valid] = np.inf
    gain = np.abs(step.objective - previous.objective)
    return _choose(valid, params, step.params), step.objective, gain, flaws


def _e_step(problem: Problem, params: Any, size: int, before: Step | None) -> Step:
    """A candidate with no finite objective goes back to `before`, or else follows another."""
    step = problem.e_step(params, batch=size)
    valid = np.isfinite(step.objective)
    if valid.all():
        return step
    if before is None and not valid.any():
        check_ascent(problem, None, step, 0)
    others = before.params if before else tree.take(params, np.full(size, valid.argmax()))
    return problem.e_step(_choose(valid, params, others), batch=size)


def _push(problem: Problem, previous: Step, step: Step) -> Any:
    if tree.same_frame(previous.stats, step.stats):
        momentum = MOMENTUM * (step.objective > previous.objective)
        stats = tree.map(lambda a, b: b + ((b - a).T * momentum).T, previous.stats, step.stats)
        with contextlib.suppress(ArithmeticError, ValueError):  # no data could give these
            return problem.m_step(stats, step.params)
    return problem.m_step(step.stats, step.params)


def _choose(which: Any, first: Any, second: Any) -> Any:
    return (
        first if which.all() else tree.map(lambda a, b: np.where(which, a.T, b.T).T, first, second)
    )
