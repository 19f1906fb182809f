"""A model and its data, as algorithms and starts see them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from emkit.execution.records import Record, Step
from emkit.execution.threads import add_all, sum_chunks, threads
from emkit.protocols import Flaw, Posterior, require

type Completion = Callable[[Posterior[Any], Generator], tuple[Any, Any]]

# What to undo when the work on a model is over.
cleanup: contextvars.ContextVar[contextlib.ExitStack | None]
cleanup = contextvars.ContextVar("cleanup", default=None)


class Problem:
    """Owns the chunks and the prior, and counts the passes.

    Attributes
    ----------
    model, data
        The model, and its prepared data.
    source
        None for data in memory. Other data has a subclass, whose `e_step`, `total` and `subsample`
        cover all of the source, but whose `data` is only a digest of a few thousand rows.
    rng : Generator
        The fit's only source of randomness.
    """

    source: Any = None

    def __init__(self, model: Any, data: Any, rng: Generator, layout: Any = None):
        self.model, self.rng, self.layout, self.record = model, rng, layout, Record()
        if layout is None and hasattr(model, "survey"):
            self.layout = model.survey(data)
        self._hold(prepare(model, data, self.layout))

    def _hold(self, prepared: Any) -> None:
        self.data = prepared
        self._chunks: dict[int, Sequence[Any]] = {}
        self._units: float | None = None

    @property
    def n_passes(self) -> int:
        return self.record.n_passes

    @property
    def n_units(self) -> float | None:
        """The number of independent observations in all the data, if the model can tell."""
        if self._units is None and hasattr(self.model, "n_units"):
            self._units = self.total(lambda part, _: part.model.n_units(part.data))
        return self._units

    def on(self, data: Any) -> Problem:
        """The same problem on other data in memory, read as this problem's was."""
        return self.holding(prepare(self.model, data, self.layout))

    def holding(self, prepared: Any) -> Problem:
        """The same problem on data in memory that is prepared already."""
        other = object.__new__(Problem)
        other.model, other.rng, other.layout = self.model, self.rng, self.layout
        other.record = self.record
        other._hold(prepared)
        return other

    def in_memory(self, purpose: str) -> Problem:
        """The problem with all its rows in `data`, for a `purpose` that can do with no less."""
        return self

    def subsample(self, size: int) -> Problem:
        """The same problem, in memory, on about `size` random units, if they can be drawn."""
        if not hasattr(self.model, "subsample"):
            return self
        data = self.model.subsample(self.data, size, self.rng)
        return self if data is self.data else self.holding(data)

    def chunks(self, batch: int = 0) -> Sequence[Any]:
        """The chunks of `data`, sized for one set of parameters or for a `batch` of them."""
        if not hasattr(self.model, "split"):
            return [self.data]
        size = 1 << (batch - 1).bit_length() if batch else 0
        if size not in self._chunks:
            # Chunks remember their features, so each further way of cutting would cost a copy.
            self._chunks = {s: c for s, c in self._chunks.items() if not s or len(c) == 1}
            chunks = self.model.split(self.data, size) if size else self.model.split(self.data)
            self._chunks[size] = list(chunks)
        return self._chunks[size]

    def total(self, function: Callable[[Problem, int], Any], add: Any = add_all) -> Any:
        """The sum of `function(part, first)` over problems in memory that hold all the data
        between them. `first` is the number of the part's first row, and `add` sums a list."""
        return function(self, 0)

    def e_step(self, params: Any, complete: Completion | None = None, batch: int = 0) -> Step:
        """One pass over the data.

        `complete(posterior, rng)` replaces the expectation: it returns the latent variables to
        summarize, and the objective. `batch` is the number of candidates stacked in `params`.
        """
        stats, loglik, objective = self.sums(params, complete, batch)
        self.record.n_passes += batch or 1
        if self.record.tick:
            self.record.tick(self.record.n_passes)
        return Step(params, stats, loglik, objective + self.log_prior(params))

    def sums(self, params: Any, complete: Completion | None = None, batch: int = 0) -> Any:
        """The statistics, the log-likelihood and the objective without the prior."""
        model, chunks = self.model, self.chunks(batch)
        ready = model.precompute(self.data, params) if hasattr(model, "precompute") else params
        if complete is None:
            stats, loglik = sum_chunks(lambda chunk: model.e_step(chunk, ready), chunks)
            return stats, loglik, loglik
        posterior_of = require(model, "posterior", "This algorithm")

        def visit(job: tuple[Any, Generator]) -> tuple[Any, Any, Any]:
            posterior = posterior_of(job[0], ready)
            z, objective = complete(posterior, job[1])
            return posterior.summarize(z), posterior.mean()[1], objective

        rngs = [self.rng]
        if len(chunks) > 1:  # a stream for each chunk, whichever thread takes it
            seed = int(self.rng.integers(2**63))
            rngs = [np.random.default_rng([seed, i]) for i in range(len(chunks))]
        return sum_chunks(visit, list(zip(chunks, rngs, strict=True)))

    def resp(self, params: Any, model: Any = None) -> Any:
        """The responsibilities for `data`, shape (n, k), under this model or a like `model`.

        Sequences lie end to end.
        """
        resp = (self.model if model is None else model).predict_proba(self.data, params)
        return np.concatenate(resp) if isinstance(resp, list) else resp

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


def prepare(model: Any, data: Any, layout: Any) -> Any:
    if hasattr(model, "survey"):
        return model.prepare(data, layout)
    return model.prepare(data) if hasattr(model, "prepare") else data


@contextlib.contextmanager
def computing(model: Any, workers: int | None = None) -> Iterator[None]:
    """The setting for all work on a model: threads if it can split its data, and no NumPy
    warnings, since the runner reports a NaN itself and with more to say."""
    team = threads(workers) if hasattr(model, "split") else contextlib.nullcontext()
    with team, np.errstate(all="ignore"), contextlib.ExitStack() as stack, cleanup.set(stack):
        yield
