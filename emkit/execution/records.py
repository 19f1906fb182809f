"""What a step, a run and a whole fit leave behind."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from emkit.protocols import Array, Flaw

type Status = Literal["converged", "max_iter", "degenerate", "interrupted"]


class Step(NamedTuple):
    """Parameters, with what an E-step found there."""

    params: Any
    stats: Any
    loglik: Any
    objective: Any  # what the algorithm climbs, with the log prior
    ascent: bool = True  # promises an objective no lower than the previous step's
    jump: bool = False  # extrapolated, so that its gain says nothing of EM's rate
    warm_up: bool = False  # not yet on the true objective, so that no stopping rule applies
    final: bool = False  # the end of the algorithm's own schedule
    chain: Any = None  # on a final step, what a stochastic algorithm visited


class Limits(NamedTuple):
    """What the user asked of a run. The runner enforces it; an algorithm may plan by it."""

    tol: Any = 1e-8
    max_iter: int | None = None


@attrs.define(eq=False)
class Run:
    """One climb from one start, kept up to date as it goes."""

    last: Step
    objective: list[float] = attrs.Factory(list)
    loglik: list[float] = attrs.Factory(list)
    params: list[Any] | None = None
    status: Status = "interrupted"
    message: str = ""  # why it ended, unless it converged
    flaws: list[Flaw] = attrs.Factory(list)
    hits: int = 1
    keep_order: bool = False

    @property
    def rank(self) -> tuple[float, float]:
        """Less is better. A sound run beats a flawed one, whatever their objectives."""
        return float(severity(self.flaws)), -float(self.last.objective)


@attrs.define(eq=False)
class Record:
    """What one call of `fit` has done so far, on all its data and on subsamples."""

    n_passes: int = 0
    runs: list[Run] = attrs.Factory(list)  # by the fit's own algorithm, on all the data
    leader: Any = None  # the most promising parameters of a search, in case it is interrupted
    tick: Callable[[int], None] | None = None

    @property
    def best(self) -> Run:
        return min(self.runs, key=lambda run: run.rank)


FATAL = 1e6


def severity(flaws: Sequence[Flaw], shape: tuple[int, ...] = ()) -> Array:
    """Zero for each sound candidate, and at least `FATAL` for each degenerate one."""
    total = np.zeros(shape)
    for flaw in flaws:
        if flaw.demotes:
            total += np.reshape(flaw.where, (*shape, -1)).sum(-1) * (FATAL if flaw.fatal else 1)
    return total
