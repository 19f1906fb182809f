"""Feed an online fit by hand, as batches arrive."""

from typing import Any, Self

import attrs
import numpy as np

from emkit.algorithms.online import OnlineEM, State
from emkit.ascent import check_ascent
from emkit.conclusion import STREAMED
from emkit.data import blocks
from emkit.errors import DataError
from emkit.execution.large.feed import Feed
from emkit.execution.large.inputs import require_cuttable
from emkit.execution.large.source import Batch, counting_from
from emkit.execution.problem import computing
from emkit.fitting import as_start, draw_seed, fit
from emkit.result import Fit, Trace
from emkit.starts.warm_up import WarmUp


class Stream:
    """`OnlineEM` for batches that are pushed rather than pulled.

    The first `algorithm.warm_up` rows are kept and fitted in memory, from `start` or by the usual
    search. Later rows are used once and forgotten, and the components keep their order.

    Attributes
    ----------
    n_rows : int
        The rows taken in so far.
    """

    def __init__(
        self, model: Any, algorithm: OnlineEM | None = None, *, start: Any = None, rng: Any = None
    ):
        require_cuttable(model, "A stream")
        self.model, self.algorithm, self.n_rows = model, algorithm or OnlineEM(), 0
        if not isinstance(self.algorithm, OnlineEM):
            raise TypeError(f"A stream's algorithm must be an OnlineEM(...), not {algorithm!r}.")
        self._start, self._seed = WarmUp(as_start(start)), draw_seed(rng)
        self._head: list[Any] = []
        self._online: tuple[Fit, Feed, State] | None = None

    def update(self, batch: Any) -> Self:
        """Take in a batch of any size. One that is refused leaves the stream as it was."""
        head, online, n_rows = [], self._online, self.n_rows
        with computing(self.model, 1):
            for block, first in Batch(batch, hasattr(self.model, "witnesses"), n_rows).blocks():
                n_rows = first + blocks.length(block)
                if online is not None:
                    online = *online[:2], self._advance(*online[1:], block, first)
                    continue
                head.append(self._checked(block, first))
                if n_rows >= self.algorithm.warm_up:
                    online = self._warm_up(self._head + head)
        self._head += head
        self._online, self.n_rows = online, n_rows
        if online is not None:
            self._head.clear()
        return self

    @property
    def fit(self) -> Fit:
        """The estimate so far. Its `loglik` sums each batch's as it arrived."""
        if not self.n_rows:
            raise DataError("The stream has had no rows yet. Call update(batch) first.")
        with computing(self.model, 1):
            warm, feed, state = self._online or self._warm_up(self._head)
            step = self.algorithm.report(feed, state)
            fatal = [flaw.message for flaw in feed.flaws(step) if flaw.fatal]
        return attrs.evolve(
            warm,
            params=step.params,
            loglik=step.loglik,
            status="degenerate" if fatal else "max_iter",
            message=" ".join(["A stream tests no convergence.", *fatal, STREAMED]),
            trace=Trace(np.array([step.objective]), np.array([step.loglik]), None),
            n_passes=warm.n_passes + feed.n_passes,
            optima=[],
            n_units=feed.n_units,
            data=iter(()),
        )

    def _checked(self, block: Any, first: int) -> Any:
        """A copy of `block`. A bad row is refused now, or it would spoil the warm-up later."""
        with counting_from(first):
            if hasattr(self.model, "witnesses"):
                self.model.witnesses(block)
            blocks.join([blocks.take(part, slice(0, 1)) for part in (*self._head[:1], block)])
        return blocks.copy(block)

    def _warm_up(self, head: list[Any]) -> tuple[Fit, Feed, State]:
        rows = blocks.join(head)
        warm = fit(self.model, rows, start=self._start, max_iter=0, rng=self._seed, warn=False)
        rng = np.random.default_rng(self._seed)
        feed = Feed(self.model, iter([rows]), rng, blocks.length(rows))
        feed.rest = iter(())  # which can be pickled
        return attrs.evolve(warm, data=None), feed, self.algorithm.begin(feed, warm.params)

    def _advance(self, feed: Feed, state: State, block: Any, first: int) -> State:
        for part, units in feed.pieces(block, first, self.algorithm.batch_size):
            state = self.algorithm.update(feed, state, part, units)
        check_ascent(feed, None, self.algorithm.report(feed, state), 0)
        return state
