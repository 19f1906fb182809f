"""Online EM."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
from attrs import validators
from numpy.random import Generator

from emkit import tree
from emkit.errors import DataError
from emkit.execution import Limits, Problem, Step
from emkit.execution.large.feed import Feed

positive = [validators.instance_of(int), validators.ge(1)]
DRIFT = 0.25  # nats a unit: the least change of fit that suggests sorted rows
STREAK = 8  # lots of new rows, and of old ones, that must all show it, lest outliers be the cause


class State(NamedTuple):
    """Where an online fit has got to. Statistics are means, for one unit."""

    params: Any  # the latest iterate
    stats: Any
    average: Any  # of the statistics, since their frame last moved
    seen: float  # units
    loglik: float  # summed over those units, each under the iterate that it met
    start: Any  # the parameters after the warm-up
    streak: int = 0  # of minibatches that the start fits far worse than the iterate
    moved: float = 0.0  # `seen`, when the frame last moved
    earlier: Any = None  # the estimate at that time


@attrs.frozen
class OnlineEM:
    """Stepwise EM with averaging (Cappé and Moulines, 2009), for streams and for one quick pass.

    Minibatch t moves the statistics a share (t0 + t)^-decay of the way to its own, and an M-step
    follows. The estimate is the M-step of their running average, in which later minibatches weigh
    more. It promises no ascent, and ends when the data does.

    Parameters
    ----------
    batch_size : int
        The most rows in a minibatch. Larger batches are cut; smaller ones count for less.
    decay : float
        Above 1/2, and at most 1.
    warm_up : int
        How many rows are first fitted in memory, by the usual search or from the given start: the
        head of a stream, or a sample of other data. t0 lets them keep their weight at first.
    """

    batch_size: int = attrs.field(default=2048, validator=positive)
    decay: float = attrs.field(default=0.6, validator=[validators.gt(0.5), validators.le(1)])
    warm_up: int = attrs.field(default=100_000, validator=positive)

    def feed(self, model: Any, data: Any, rng: Generator) -> Feed:
        """The problem that `steps` is to be given."""
        return Feed(model, data, rng, self.warm_up)

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        if not isinstance(problem, Feed):
            raise TypeError("OnlineEM cannot be part of another algorithm. Pass it to emkit.fit.")
        state = self.begin(problem, params)
        for part, units in itertools.islice(problem.minibatches(self.batch_size), limits.max_iter):
            yield self.report(problem, state)
            state = self.update(problem, state, part, units)
        step = self.report(problem, state)
        if not problem.is_stream:
            step = _on_all_rows(problem, params, step.params)
        yield step._replace(ascent=False, final=True)

    def begin(self, feed: Feed, params: Any) -> State:
        step = feed.sample.e_step(params)
        stats = _scaled(step.stats, 1 / feed.window)
        return State(params, stats, stats, feed.window, float(step.loglik), params)

    def update(self, feed: Feed, state: State, part: Problem, units: float) -> State:
        """Take in one minibatch."""
        if not units:
            return state
        step = part.e_step(state.params)
        stats, seen = _scaled(step.stats, 1 / units), state.seen + units
        if not tree.same_frame(stats, state.stats):
            earlier = self.report(feed, state).params
            state = state._replace(stats=stats, average=stats, moved=state.seen, earlier=earlier)
        size = self.batch_size * feed.window / feed.sample_rows  # a full minibatch, in units
        if feed.is_stream and (state.streak or seen % (2 * STREAK * size) < units):
            state = state._replace(streak=_streak(feed, state, part, units))
        t = (1 + feed.window / size) ** (1 / self.decay) + (seen - feed.window) / size
        share = max(1 - (1 - t**-self.decay) ** (units / size), units / (seen - state.moved))
        weight = (seen**3 - state.seen**3) / (seen**3 - state.moved**3)
        state = state._replace(
            stats=tree.blend(state.stats, stats, share),
            average=tree.blend(state.average, stats, weight),
            seen=seen,
            loglik=state.loglik + float(step.loglik),
        )
        if seen - state.moved < feed.window:  # too few units in the new frame to trust an M-step
            return state
        stats = _scaled(state.stats, feed.count(seen))
        return state._replace(params=feed.m_step(stats, state.params))

    def report(self, feed: Feed, state: State) -> Step:
        """The estimate, with the mean log-likelihood so far scaled to all the data."""
        total = feed.count(state.seen)
        stats, params = _scaled(state.average, total), state.earlier
        if state.seen - state.moved >= feed.window:
            params = feed.m_step(stats, state.params)
            if state.moved:  # statistics in different frames cannot be averaged; parameters can
                params = tree.blend(params, state.earlier, (state.moved / state.seen) ** 3)
        loglik = state.loglik * total / state.seen
        return Step(params, stats, loglik, loglik + feed.log_prior(params), ascent=False)


def _scaled(stats: Any, factor: float) -> Any:
    return tree.map(lambda leaf: leaf * factor, stats)


def _lost(feed: Feed, part: Problem, units: float, start: Any, params: Any) -> float:
    """How much worse `params` fit `part` than the `start` does, in nats a unit."""
    lost = part.e_step(start).loglik - part.e_step(params).loglik
    # By chance alone, the warm-up rows prefer their own fit by half a nat for each parameter.
    return float(lost / units - (10 + 2 * tree.flatten(params).size) / feed.sample_rows)


def _on_all_rows(feed: Feed, start: Any, params: Any) -> Step:
    """The exact E-step at `params`. But sorted batches, or a wild outlier, can leave those worse
    than the start; then one plain EM step from the start, which no order affects, does better."""
    last = feed.e_step(params)
    if _lost(feed, feed.sample, feed.window, start, params) > 0:
        first = feed.e_step(start)
        if first.objective > last.objective:
            return feed.e_step(feed.m_step(first.stats, start))
    return last


def _streak(feed: Feed, state: State, part: Problem, units: float) -> int:
    """A stream cannot be scored again. It is sorted if old and new rows want different fits."""
    if part.e_step(state.params).loglik - part.e_step(state.start).loglik < DRIFT * units:
        return 0
    if state.streak < STREAK:
        return state.streak + 1
    if all(_lost(feed, *lot, state.start, state.params) > DRIFT for lot in feed.dealt(STREAK)):
        raise DataError(
            "Later rows drew OnlineEM far from those that it warmed up on: the batches are not in "
            "random order. Shuffle them, or give emkit.Batches to the default algorithm."
        )
    return 0
