"""A model and its data, as algorithms and starts see them."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator

from emkit.execution.threads import sum_chunks, threads
from emkit.protocols import Array, Flaw, Posterior, require

Status = Literal["converged", "max_iter", "degenerate", "interrupted"]
Completion = Callable[[Posterior[Any], Generator], tuple[Any, Any]]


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


class Problem:
    """Owns the chunks and the prior, and counts the passes.

    Attributes
    ----------
    model, data
        The model, and its prepared data.
    rng : Generator
        The fit's only source of randomness.
    """

    def __init__(self, model: Any, data: Any, rng: Generator, layout: Any = None):
        if hasattr(model, "survey"):
            layout = model.survey(data) if layout is None else layout
            data = model.prepare(data, layout)
        elif hasattr(model, "prepare"):
            data = model.prepare(data)
        self.model, self.data, self.rng, self.layout = model, data, rng, layout
        self.record = Record()
        self._chunks: dict[int, Sequence[Any]] = {}

    @property
    def n_passes(self) -> int:
        return self.record.n_passes

    def subsample(self, size: int) -> "Problem":
        """The same problem on about `size` random units, if the model can draw them."""
        if not hasattr(self.model, "subsample"):
            return self
        data = self.model.subsample(self.data, size, self.rng)
        if data is self.data:
            return self
        smaller = copy.copy(self)
        smaller.data, smaller._chunks = data, {}
        return smaller

    def chunks(self, batch: int = 0) -> Sequence[Any]:
        """The data's chunks, sized for one set of parameters or for a `batch` of them."""
        if not hasattr(self.model, "split"):
            return [self.data]
        size = 1 << (batch - 1).bit_length() if batch else 0
        if size not in self._chunks:
            chunks = self.model.split(self.data, size) if size else self.model.split(self.data)
            self._chunks[size] = list(chunks)
        return self._chunks[size]

    def e_step(self, params: Any, complete: Completion | None = None, batch: int = 0) -> Step:
        """One pass over the data.

        `complete(posterior, rng)` replaces the expectation: it returns the latent variables to
        summarize, and the objective. `batch` is the number of candidates stacked in `params`.
        """
        model, chunks = self.model, self.chunks(batch)
        ready = model.precompute(self.data, params) if hasattr(model, "precompute") else params
        if complete is None:
            stats, loglik = sum_chunks(lambda chunk: model.e_step(chunk, ready), chunks)
            objective = loglik
        else:
            posterior_of = require(model, "posterior", "This algorithm")

            def visit(job: tuple[Any, Generator]) -> tuple[Any, Any, Any]:
                posterior = posterior_of(job[0], ready)
                z, objective = complete(posterior, job[1])
                return posterior.summarize(z), posterior.mean()[1], objective

            rngs = [self.rng]
            if len(chunks) > 1:  # a stream for each chunk, whichever thread takes it
                seed = int(self.rng.integers(2**63))
                rngs = [np.random.default_rng([seed, i]) for i in range(len(chunks))]
            stats, loglik, objective = sum_chunks(visit, list(zip(chunks, rngs, strict=True)))
        self.record.n_passes += batch or 1
        if self.record.tick:
            self.record.tick(self.record.n_passes)
        return Step(params, stats, loglik, objective + self.log_prior(params))

    def m_step(self, stats: Any, params: Any) -> Any:
        return self.model.m_step(stats, params)

    def log_prior(self, params: Any) -> Any:
        return self.model.log_prior(params) if hasattr(self.model, "log_prior") else 0.0

    def q(self, stats: Any, params: Any) -> Any:
        """What the M-step maximises: Q plus the log prior."""
        return self.model.complete_loglik(stats, params) + self.log_prior(params)

    def flaws(self, step: Step) -> list[Flaw]:
        """The flaws that the model finds at `step`."""
        found = self.model.flaws(step.stats, step.params) if hasattr(self.model, "flaws") else ()
        return [flaw for flaw in found if np.any(flaw.where)]

    def is_degenerate(self, step: Step) -> bool:
        return any(flaw.fatal for flaw in self.flaws(step))


FATAL = 1e6


def severity(flaws: Sequence[Flaw], shape: tuple[int, ...] = ()) -> Array:
    """Zero for each sound candidate, and at least `FATAL` for each degenerate one."""
    total = np.zeros(shape)
    for flaw in flaws:
        total += np.reshape(flaw.where, (*shape, -1)).sum(-1) * (FATAL if flaw.fatal else 1)
    return total


@contextlib.contextmanager
def computing(model: Any, workers: int | None = None) -> Iterator[None]:
    """The setting for all work on a model: threads if it can split its data, and no NumPy
    warnings, since the runner reports a NaN itself and with more to say."""
    team = threads(workers) if hasattr(model, "split") else contextlib.nullcontext()
    with team, np.errstate(all="ignore"):
        yield
