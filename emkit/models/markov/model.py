"""p(x, z) = initial[z0] p(x0 | z0) times, for each later t, transition[z(t-1), zt] p(xt | zt)."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Layout
from emkit.data.sequences import Sequences, as_sequences
from emkit.errors import DataError
from emkit.execution import map_chunks
from emkit.families import options, priors
from emkit.families.kernel import log_probability
from emkit.models.markov import start
from emkit.models.markov.emissions import Emissions
from emkit.posteriors.markov import Markov, Visits
from emkit.protocols import Array, Flaw, Points
from emkit.sizes import check_size

CHAIN = ("initial", "transition")
FEWEST = 4096  # steps in a subsample: it must hold many regimes to rank optima as the whole does


@attrs.frozen(eq=False)
class HiddenMarkovParams:
    """`initial` (k,), `transition` (k, k) from row to column, and the family's parameters."""

    initial: Array = tree.array("component", bounds=(0, 1))
    transition: Array = tree.array("component", "component", bounds=(0, 1))
    components: Any = tree.branch()


class HiddenMarkovStats(NamedTuple):
    first: Array  # (k,): the sequences that begin in each state
    moves: Array  # (k, k)
    components: Any


@attrs.frozen(slots=False, repr=False)
class HiddenMarkov(Emissions):
    """A Markov chain of `k` hidden states, each of which emits from a component of `family`.

    Its data is a `Sequences`, or anything that `Rows` takes, as one sequence. EM on this model is
    the Baum-Welch algorithm (Baum, Petrie, Soules and Weiss, 1970).

    Parameters
    ----------
    family : Family or ExponentialFamily
    k : int
    prior : families.Dirichlet, or its alpha, optional
        On each row of `transition`. The family takes the components' prior.
    fixed : {"initial": values, "transition": values}, optional
        Probabilities to hold, with NaN for those that are free. An exact zero in a start is held
        as well.
    """

    prior: priors.Dirichlet | None = priors.prior_field(priors.Dirichlet)
    fixed: options.Fixed = options.fixed_field(HiddenMarkovParams)
    __repr__ = options.brief

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        check_size("The transition matrix", (self.k, self.k), "Use fewer states.")
        priors.check_shapes(self.prior, np.empty((self.k, self.k)))
        for name, shape in zip(CHAIN, [(self.k,), (self.k, self.k)], strict=True):
            priors.check_shares(options.held(self.fixed, name, np.empty(shape)), name)

    @classmethod
    def left_to_right(cls, family: Any, k: int) -> Self:
        """A chain that begins in state 0, and can only stay or move on to the next state."""
        size = cls(family, k).k
        allowed = np.eye(size) + np.eye(size, k=1)
        fixed = {"initial": np.eye(size)[0], "transition": np.where(allowed, np.nan, 0)}
        return cls(family, k, fixed=fixed)

    def init(self, data: Any, rng: Generator) -> HiddenMarkovParams:
        """One M-step on a random rough grouping; or vague states with random transitions."""
        sequences = self.subsample(data, 64 * self.k, rng)
        points = self.points(sequences)
        if rng.random() < 0.5 or self.fixed or not self._are_alike(sequences):
            return self.from_resp(sequences, start.grouping(points, self.k, rng))
        params = self.from_resp(sequences, start.blur(points, self.k, rng))
        transition = 0.98 * rng.dirichlet(np.full(self.k, 0.3), self.k) + 0.02 / self.k
        return HiddenMarkovParams(self._even()[0], transition, params.components)

    def e_step(self, data: Any, params: HiddenMarkovParams) -> tuple[HiddenMarkovStats, Any]:
        posterior = self.posterior(data, params)
        visits, loglik = posterior.mean()
        return posterior.summarize(visits), loglik

    def m_step(self, stats: HiddenMarkovStats, params: HiddenMarkovParams) -> HiddenMarkovParams:
        return HiddenMarkovParams(
            priors.simplex(stats.first, None, self._held("initial", params.initial)),
            priors.simplex(stats.moves, self.prior, self._held("transition", params.transition)),
            self._family.m_step(stats.components, params.components),
        )

    def complete_loglik(self, stats: HiddenMarkovStats, params: HiddenMarkovParams) -> Any:
        chain = (stats.first * log_probability(params.initial)).sum(-1)
        chain = chain + (stats.moves * log_probability(params.transition)).sum((-2, -1))
        return chain + self._family.complete_loglik(stats.components, params.components)

    def posterior(self, data: Any, params: HiddenMarkovParams) -> Markov:
        return self._posterior(self._sequences(data), params, once=False)

    def _posterior(self, sequences: Sequences, params: HiddenMarkovParams, once: bool) -> Markov:
        batch = params.initial.shape[:-1]
        log_density, collect = self._emit(sequences, params.components, batch, once)

        def summarize(visits: Visits) -> HiddenMarkovStats:
            return HiddenMarkovStats(visits.first, visits.moves, collect(visits.resp))

        chain = params.initial, params.transition
        return Markov(*chain, log_density, summarize, sequences.starts, map_chunks)

    def log_prior(self, params: HiddenMarkovParams) -> Any:
        total = self._log_prior(params.components, params.initial.shape[:-1])
        if self.prior is None:
            return total
        held = self._held("transition", params.transition)
        free = held is None or np.isnan(held)
        return total + self.prior.log_density(params.transition, free).sum(-1)

    def _held(self, name: str, shares: Array) -> Array | None:
        """The fixed and the zero probabilities, with NaN elsewhere; None if there are none."""
        if self.fixed is None and np.count_nonzero(shares) == shares.size:
            return None
        held = options.held(self.fixed, name, shares)
        return np.where(np.isnan(held) & (shares == 0), 0.0, held)

    # Starting

    def _even(self) -> tuple[Array, Array]:
        """The initial and transition probabilities that favour nothing but what is fixed."""
        ones = zip(CHAIN, [np.ones(self.k), np.ones((self.k, self.k))], strict=True)
        initial, transition = (priors.simplex(a, None, self._held(name, a)) for name, a in ones)
        return initial, transition

    def prepare(self, data: Any, layout: Layout) -> Sequences:
        sequences = super().prepare(data, layout)
        if sequences.rows.labels is not None:
            start.check_labels(sequences, *self._even())
        return sequences

    def subsample(self, data: Any, size: int, rng: Generator) -> Sequences:
        return start.subsample(self._sequences(data), *self._even(), max(size, FEWEST), rng)

    def points(self, data: Any) -> Points:
        sequences = self._sequences(data)
        return start.points(sequences, self._points(sequences.observed).z, self._even()[1])

    def from_resp(self, data: Any, resp: NDArray[Any]) -> HiddenMarkovParams:
        """Parameters near a rough grouping (..., k, n), renumbered to suit the fixed zeros."""
        sequences = self._sequences(data)
        if self._are_alike(sequences):
            resp = start.renumbered(resp, sequences, self._even()[1])
        return self.from_partition(sequences, resp, exact=False)

    def from_partition(self, data: Any, resp: Any, exact: bool = True) -> HiddenMarkovParams:
        """One M-step on a user's own groups. Each move counts once more, lest it stay at zero."""
        sequences = self._sequences(data)
        first, moves = start.count(resp, sequences)
        seen = resp if sequences.seen is None else resp[..., sequences.seen]
        return HiddenMarkovParams(
            priors.simplex(first + 1, None, self._held("initial", first + 1)),
            priors.simplex(moves + 1, self.prior, self._held("transition", moves + 1)),
            self._from_resp(sequences.observed, seen, exact)[0],
        )

    def vary(self, params: HiddenMarkovParams, rng: Generator) -> HiddenMarkovParams:
        """Half the time, shake the transitions: no regrouping of steps finds other dynamics."""
        shape = params.transition.shape
        noise = rng.normal(size=shape) * rng.choice([0, 1.5], (*shape[:-2], 1, 1))
        held = self._held("transition", params.transition)
        shaken = priors.simplex(params.transition * np.exp(noise), None, held)
        return attrs.evolve(params, transition=shaken)

    def _are_alike(self, sequences: Sequences) -> bool:
        """Whether only the chain tells the states apart."""
        labels = sequences.rows.labels
        unlabelled = labels is None or bool(labels.max() < 0)
        return unlabelled and getattr(self._family, "exchangeable", True)

    def admit(self, data: Any, given: Any) -> HiddenMarkovParams:
        sequences = self._sequences(data)
        blank = HiddenMarkovParams(*self._even(), self._family.init(sequences.observed, self.k))
        params, chain = self._admit(blank, given), []
        for name in CHAIN:
            shares = getattr(params, name)
            chain.append(priors.simplex(shares, None, self._held(name, shares)))
            for totals in shares.sum(-1), chain[-1].sum(-1):
                for total in np.extract(abs(totals - 1) > 1e-6, totals)[:1]:
                    raise DataError(f"start: {name} adds up to {total:.7g}. Make each row's sum 1.")
        start.check_labels(sequences, *chain)
        return HiddenMarkovParams(chain[0], chain[1], params.components)

    # Judging a fit

    def flaws(self, stats: HiddenMarkovStats, params: HiddenMarkovParams) -> Iterator[Flaw]:
        return self._flaws(stats.first + stats.moves.sum(-2), stats.components, params.components)

    def n_params(self, params: HiddenMarkovParams) -> int:
        total = self._n_params(params.components)
        for name in CHAIN:
            held = self._held(name, shares := getattr(params, name))
            total += priors.n_free_shares(shares * np.nan if held is None else held)
        return total

    def twins(self, data: Any, params: HiddenMarkovParams) -> NDArray[np.bool_]:
        return self._twins(self._sequences(data).rows, params.components)

    def order(self, data: Any, params: HiddenMarkovParams) -> NDArray[np.intp] | None:
        """The family's order, unless it would move a fixed value or the prior."""
        order = self._order(as_sequences(data).rows, params.components)
        rules = [options.held(self.fixed, name, getattr(params, name)) for name in CHAIN]
        rules += [np.broadcast_to(self.prior.alpha, rules[1].shape)] if self.prior else []
        for rule in rules if order is not None else ():
            if not np.array_equal(rule, rule[np.ix_(*[order] * rule.ndim)], equal_nan=True):
                return None
        return order

    def permute(self, params: HiddenMarkovParams, order: NDArray[np.intp]) -> HiddenMarkovParams:
        moved = tree.take(params, order)
        return attrs.evolve(moved, transition=moved.transition[:, order])

    # Using a fit. A list of sequences gets a list of results.

    def predict(self, data: Any, params: HiddenMarkovParams) -> Any:
        """The most probable path of states (Viterbi), shape (n,)."""
        sequences = self._sequences(data)
        return sequences.unstack(self._by_step(sequences, params, Markov.path))

    def predict_proba(self, data: Any, params: HiddenMarkovParams) -> Any:
        """Each step's state probabilities given its whole sequence, shape (n, k)."""
        sequences = self._sequences(data)
        resp = self._by_step(sequences, params, Markov.probabilities)
        return sequences.unstack(resp.mT)

    def impute(self, data: Any, params: HiddenMarkovParams) -> Any:
        """The data with each blank's expectation given its whole sequence."""
        sequences = self._sequences(data)
        resp = self._by_step(sequences, params, Markov.probabilities)
        return sequences.restore(self._impute(sequences.rows, params.components, resp))

    def _by_step(self, sequences: Sequences, params: HiddenMarkovParams, read: Any) -> NDArray[Any]:
        if sequences.rows.labels is not None:
            start.check_labels(sequences, params.initial, params.transition)
        groups = self.split(sequences)
        parts = map_chunks(lambda group: read(self._posterior(group, params, once=True)), groups)
        return np.concatenate(parts, -1) if len(parts) > 1 else np.asarray(parts[0])

    def sample(
        self, params: HiddenMarkovParams, n: int, rng: Generator, **given: Any
    ) -> tuple[Any, NDArray[np.intp]]:
        """One new sequence of `n` steps, shape (n, d), and its states."""
        states = Markov(params.initial, params.transition, np.zeros((self.k, n))).path(rng)
        return self._draw(params.components, states, rng, **given), states
