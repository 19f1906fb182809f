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
STREAK = 8  # minibatches in a row that must show it, lest an outlier be the cause
SORTED = (
    "Later rows drew OnlineEM far from those that it warmed up on: the batches are not in random "
    "order, or hold a wild outlier. Shuffle them, or give emkit.Batches to the default algorithm."
)


class State(NamedTuple):
    """Where an online fit has got to. Statistics are means, for one unit."""

    params: Any  # the latest iterate
    stats: Any
    average: Any  # of the statistics, since their frame last moved
    seen: float  # units
    loglik: float  # summed over those units, each under the iterate that it met
    start: Step  # on the warm-up rows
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
    epochs : int
        Passes over data that can be read again.
    """

    batch_size: int = attrs.field(default=2048, validator=positive)
    decay: float = attrs.field(default=0.6, validator=[validators.gt(0.5), validators.le(1)])
    warm_up: int = attrs.field(default=100_000, validator=positive)
    epochs: int = attrs.field(default=1, validator=positive)

    def feed(self, model: Any, data: Any, rng: Generator) -> Feed:
        """The problem that `steps` is to be given."""
        return Feed(model, data, rng, self.warm_up)

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        if not isinstance(problem, Feed):
            raise TypeError("OnlineEM cannot be part of another algorithm. Pass it to emkit.fit.")
        if problem.is_stream and self.epochs > 1:
            raise DataError("An iterator can be read only once. Use epochs=1, or emkit.Batches.")
        state = self.begin(problem, params)
        passes = (problem.minibatches(self.batch_size) for _ in range(self.epochs))
        step, shown = self.report(problem, state), state.seen
        left = limits.max_iter
        for part, n_rows in itertools.chain.from_iterable(passes) if left != 0 else ():
            if state.seen >= shown:  # an iteration for each `batch_size` units, however they come
                yield step
                shown, left = state.seen + self.batch_size, left and left - 1
            state = self.update(problem, state, part, n_rows)
            if state.seen >= shown:
                step = self.report(problem, state)
                if left == 0:
                    break
        step = self.report(problem, state)
        if not problem.is_stream:
            step = problem.e_step(step.params)
            _check_order(problem, state.start, step)
        yield step._replace(ascent=False, final=True)

    def begin(self, feed: Feed, params: Any) -> State:
        step, units = feed.sample.e_step(params), _units(feed.sample, feed.sample_rows)
        stats = _scaled(step.stats, 1 / units)
        return State(params, stats, stats, units, float(step.loglik), step)

    def update(self, feed: Feed, state: State, part: Problem, n_rows: int) -> State:
        """Take in one minibatch."""
        units = _units(part, n_rows)
        if not units:
            return state
        step = part.e_step(state.params)
        stats, seen = _scaled(step.stats, 1 / units), state.seen + units
        if not tree.same_frame(stats, state.stats):
            earlier = self.report(feed, state).params
            state = state._replace(stats=stats, average=stats, moved=state.seen, earlier=earlier)
        window = _units(feed.sample, feed.sample_rows)
        size = self.batch_size * window / feed.sample_rows  # a full minibatch, in units
        if feed.is_stream and (state.streak or seen % (2 * STREAK * size) < units):
            state = state._replace(streak=_streak(feed, state, part, step, units))
        t = (1 + window / size) ** (1 / self.decay) + (seen - window) / size
        share = max(1 - (1 - t**-self.decay) ** (units / size), units / (seen - state.moved))
        weight = (seen**3 - state.seen**3) / (seen**3 - state.moved**3)
        state = state._replace(
            stats=tree.blend(state.stats, stats, share),
            average=tree.blend(state.average, stats, weight),
            seen=seen,
            loglik=state.loglik + float(step.loglik),
        )
        if seen - state.moved < window:  # too few units in the new frame to trust an M-step
            return state
        total = _total(feed, state)
        return state._replace(params=feed.m_step(_scaled(state.stats, total), state.params))

    def report(self, feed: Feed, state: State) -> Step:
        """The estimate, with the mean log-likelihood so far scaled to all the data."""
        total = _total(feed, state)
        feed.count(total)
        stats, params = _scaled(state.average, total), state.earlier
        if state.seen - state.moved >= _units(feed.sample, feed.sample_rows):
            params = feed.m_step(stats, state.params)
            if state.moved:  # statistics in different frames cannot be averaged; parameters can
                params = tree.blend(params, state.earlier, (state.moved / state.seen) ** 3)
        loglik = state.loglik * total / state.seen
        return Step(params, stats, loglik, loglik + feed.log_prior(params), ascent=False)


def _units(problem: Problem, n_rows: int) -> float:
    return float(n_rows if problem.n_units is None else problem.n_units)


def _total(feed: Feed, state: State) -> float:
    """The units that the statistics stand for, against a prior."""
    return state.seen if feed.is_stream else _units(feed, feed.source.n_rows)


def _scaled(stats: Any, factor: float) -> Any:
    return tree.map(lambda leaf: leaf * factor, stats)


def _lost(feed: Feed, start: Step, params: Any) -> float:
    """How much worse `params` fit the warm-up rows than the start does, in nats a unit."""
    lost = start.loglik - feed.sample.e_step(params).loglik
    # By chance alone, the sample prefers its own fit by half a nat for each parameter.
    chance = (10 + 2 * tree.flatten(params).size) / feed.sample_rows
    return float(lost / _units(feed.sample, feed.sample_rows) - chance)


def _check_order(feed: Feed, start: Step, end: Step) -> None:
    """Batches in sorted order drag the fit along with them, and it ends worse than it began."""
    if _lost(feed, start, end.params) > 0 and feed.e_step(start.params).loglik > end.loglik:
        raise DataError(SORTED)


def _streak(feed: Feed, state: State, part: Problem, step: Step, units: float) -> int:
    """A stream cannot be scored again. It is sorted if old and new rows want different fits."""
    if step.loglik - part.e_step(state.start.params).loglik < DRIFT * units:
        return 0
    if state.streak == STREAK and _lost(feed, state.start, state.params) > DRIFT:
        raise DataError(SORTED)
    return (state.streak + 1) % (STREAK + 1)
