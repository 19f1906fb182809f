"""A model and its data, as algorithms and starts see them."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.random import Generator

from emkit import tree
from emkit.data import blocks
from emkit.errors import DataError
from emkit.execution.census import Census
from emkit.execution.inputs import source_of
from emkit.execution.records import FATAL, Limits, Record, Run, Status, Step, severity
from emkit.execution.source import Job, Mapped, Source, cleanup, counting_from
from emkit.execution.threads import add_all, sum_chunks, threads
from emkit.protocols import Flaw, Posterior, require

__all__ = ["FATAL", "Limits", "Problem", "Record", "Run", "Status", "Step", "computing", "severity"]

Completion = Callable[[Posterior[Any], Generator], tuple[Any, Any]]


class Problem:
    """Owns the chunks and the prior, and counts the passes.

    Attributes
    ----------
    model, data
        The model, and its prepared data.
    source : Source or None
        Where the data is, if it is not in memory. `e_step` and `subsample` then cover all of it,
        but `data` is only a digest of a few thousand rows.
    rng : Generator
        The fit's only source of randomness.
    """

    def __init__(self, model: Any, data: Any, rng: Generator, layout: Any = None):
        self.model, self.rng, self.layout = model, rng, layout
        self.record = Record()
        self._chunks: dict[int, Sequence[Any]] = {}
        self._units: float | None = None
        self._checked = False  # whether the source's blocks are known to pass `prepare`
        self.source = source_of(model, data)
        if self.source is None:
            self._read(data)
        else:
            self._open(self.source)

    def _read(self, data: Any) -> None:
        if self.layout is None and hasattr(self.model, "survey"):
            self.layout = self.model.survey(data)
        self.data = prepare(self.model, data, self.layout)

    def _open(self, source: Source) -> None:
        witnesses = self.model.witnesses if source.tabular and self.layout is None else None
        layout, self._census = self.layout, Census(source, witnesses)
        digest = self._census.digest()
        try:
            with counting_from(0, self._census.spacing):
                self._read(digest)
        except DataError:
            if self.layout is not None or not hasattr(self.model, "survey"):
                self.total(lambda part, first: 0)  # this finds the first bad row of all
            raise
        if self._adds_up(digest):
            return
        if not isinstance(source, Mapped):
            self._refuse_parts()
        self.source, self.layout = None, layout
        self._read(source.whole)

    def _refuse_parts(self) -> NoReturn:
        raise DataError(
            f"{type(self.model).__name__}'s statistics for two blocks of rows do not add up to "
            "those for both together, so it cannot read data in parts. Fit it in memory, at once."
        )

    def _adds_up(self, digest: Any) -> bool:
        """Whether cutting by rows is right: not so if `prepare` centres each block, say."""
        n = blocks.shape(digest)[0]
        if n < 3:
            return True
        params = self.model.init(self.data, np.random.default_rng(0))
        whole, *parts = (
            self.on(blocks.take(digest, rows))._sums(params, None, 0)
            for rows in (slice(0, n), slice(0, n // 3), slice(n // 3, n))
        )
        if not all(tree.same_frame(whole, part) for part in parts):
            return False
        pairs = zip(tree.leaves(whole), tree.leaves(add_all(parts)), strict=True)
        # Loose enough for sums in float32. A NaN passes, for the runner to explain.
        return not any(
            np.linalg.norm(a - b * 1.0) > 1e-4 * (1 + np.linalg.norm(a)) for a, b in pairs
        )

    @property
    def n_passes(self) -> int:
        return self.record.n_passes

    @property
    def n_rows(self) -> int:
        """The number of rows in the source."""
        rows: int = self._census.n_rows
        return rows

    @property
    def n_units(self) -> float | None:
        """The number of independent observations in all the data, if the model can tell."""
        if self._units is None and hasattr(self.model, "n_units"):
            self._units = self.total(lambda part, _: part.model.n_units(part.data))
        return self._units

    def on(self, data: Any) -> "Problem":
        """The same problem on other data in memory, read as this problem's was."""
        return self.holding(prepare(self.model, data, self.layout))

    def holding(self, prepared: Any) -> "Problem":
        other = copy.copy(self)
        other.data, other.source, other._chunks, other._units = prepared, None, {}, None
        other.__dict__.pop("_census", None)
        return other

    def in_memory(self, purpose: str) -> "Problem":
        """The problem with all its rows in `data`, for a `purpose` that can do with no less."""
        if self.source is None:
            return self
        if isinstance(self.source, Mapped):
            return self.on(self.source.whole)
        raise DataError(f"{purpose} needs all the data in memory. Load it, or take a sample of it.")

    def subsample(self, size: int) -> "Problem":
        """The same problem, in memory, on about `size` random units, if they can be drawn."""
        if self.source is not None:
            return self.on(self._census.subsample(size, self.rng))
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

    def total(self, function: Callable[["Problem", int], Any], add: Any = add_all) -> Any:
        """The sum of `function(part, first)` over problems in memory that hold all the data
        between them. `first` is the number of the part's first row, and `add` sums a list."""
        if self.source is None:
            return function(self, 0)
        bare = self.holding(None)  # it may be sent to a cluster
        bare.record = Record()
        visit = functools.partial(_visit, function, bare, self._checked)
        result = self.source.fold(Job(visit, add))
        self._checked = self.source.tabular and self.source.is_fixed
        return result

    def e_step(self, params: Any, complete: Completion | None = None, batch: int = 0) -> Step:
        """One pass over the data.

        `complete(posterior, rng)` replaces the expectation: it returns the latent variables to
        summarize, and the objective. `batch` is the number of candidates stacked in `params`.
        """
        if self.source is None:
            stats, loglik, objective = self._sums(params, complete, batch)
        else:
            seed = None if complete is None else int(self.rng.integers(2**63))
            visit = functools.partial(_block_sums, params, complete, batch, seed)
            (stats, loglik, objective), self._units = self.total(visit)
        self.record.n_passes += batch or 1
        if self.record.tick:
            self.record.tick(self.record.n_passes)
        return Step(params, stats, loglik, objective + self.log_prior(params))

    def _sums(self, params: Any, complete: Completion | None, batch: int) -> tuple[Any, Any, Any]:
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


def _visit(
    function: Callable[[Problem, int], Any], bare: Problem, checked: bool, block: Any, first: int
) -> Any:
    return function(bare.on(block.replace(checked=True) if checked else block), first)


def _block_sums(
    params: Any, complete: Any, batch: int, seed: int | None, part: Problem, first: int
) -> Any:
    if seed is not None:
        part.rng = np.random.default_rng([seed, first])
    return part._sums(params, complete, batch), part.n_units  # counted now, to spare a pass


@contextlib.contextmanager
def computing(model: Any, workers: int | None = None) -> Iterator[None]:
    """The setting for all work on a model: threads if it can split its data, and no NumPy
    warnings, since the runner reports a NaN itself and with more to say."""
    team = threads(workers) if hasattr(model, "split") else contextlib.nullcontext()
    with team, np.errstate(all="ignore"), contextlib.ExitStack() as stack:
        token = cleanup.set(stack)
        try:
            yield
        finally:
            cleanup.reset(token)
