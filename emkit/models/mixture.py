"""Finite mixtures: p(x) = sum over j of weights[j] p(x | components[j])."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Layout, Rows, as_rows
from emkit.data.distinct import collapse, distinct_rows
from emkit.data.restoring import restore
from emkit.data.witnesses import find_witnesses
from emkit.errors import DataError
from emkit.execution import map_chunks
from emkit.families import Binomial, Gaussian, options, priors, support
from emkit.families.kernel import log_probability
from emkit.models.components import Components
from emkit.posteriors import Independent
from emkit.posteriors.independent import TINY, argmax, softmax
from emkit.posteriors.seeding import nearest, seed_centres, standardize
from emkit.products import row_sums
from emkit.protocols import Array, Flaw, Points


@attrs.frozen(eq=False)
class MixtureParams:
    """`weights`, shape (k,), and the family's parameters."""

    weights: Array = tree.array("component", bounds=(0, 1))
    components: Any = tree.branch()


@attrs.frozen(eq=False)
class _Precomputed(MixtureParams):
    ready: Any = tree.static()


class MixtureStats(NamedTuple):
    counts: Array  # (k,): the summed responsibilities
    components: Any


@attrs.frozen(slots=False, repr=False)
class Mixture(Components):
    """A mixture of `k` components of one `family`.

    Its data is a `Rows`, or anything that `Rows` takes. Rows with a known label contribute
    log p(x, label), so the fit is supervised, semi-supervised or not, as the labels allow.

    Parameters
    ----------
    family : Family or ExponentialFamily
    k : int
    prior : families.Dirichlet, or its alpha, optional
        On the weights. The family takes the components' prior.
    fixed : {"weights": values}, optional
        Weights to hold, with NaN for those that are free.
    """

    prior: priors.Dirichlet | None = priors.prior_field(priors.Dirichlet)
    fixed: options.Fixed = options.fixed_field(MixtureParams)
    __repr__ = options.brief

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        priors.check_shapes(self.prior, np.empty(self.k))
        priors.check_shares(options.held(self.fixed, "weights", np.empty(self.k)), "weights")

    def init(self, data: Any, rng: Generator) -> MixtureParams:
        """One M-step on the partition that k-means++ seeds make."""
        rows = self._rows(data).subsample(max(4096, 64 * self.k), rng)
        points = standardize(self.points(rows))
        labels = nearest(points.z, seed_centres(points, self.k, rng, tries=8))
        return self.from_resp(rows, labels == np.arange(self.k)[:, None])

    def e_step(self, data: Any, params: MixtureParams) -> tuple[MixtureStats, Any]:
        posterior = self.posterior(data, params)
        resp, loglik = posterior.mean()
        return posterior.summarize(resp), loglik

    def m_step(self, stats: MixtureStats, params: MixtureParams) -> MixtureParams:
        weights = priors.simplex(stats.counts, self.prior, self._held)
        return MixtureParams(weights, self._family.m_step(stats.components, params.components))

    def complete_loglik(self, stats: MixtureStats, params: MixtureParams) -> Any:
        mixing = (stats.counts * log_probability(params.weights)).sum(-1)
        return mixing + self._family.complete_loglik(stats.components, params.components)

    def posterior(self, data: Any, params: MixtureParams) -> Independent:
        rows = self._rows(data)
        ready = params.ready if isinstance(params, _Precomputed) else params.components
        log_joint, collect = self._evaluate(rows, ready)
        log_joint += log_probability(params.weights)[..., None].astype(log_joint.dtype)
        return Independent(
            log_joint, lambda resp: MixtureStats(row_sums(resp), collect(resp)), rows.weights
        )

    def log_prior(self, params: MixtureParams) -> Any:
        total = self._log_prior(params.components, params.weights.shape[:-1])
        if self.prior is None:
            return total
        free = options.free(self.fixed, "weights", params.weights)
        return total + self.prior.log_density(params.weights, free)

    @property
    def _held(self) -> Array | None:
        return options.held(self.fixed, "weights", np.empty(self.k)) if self.fixed else None

    # Reading and splitting data

    def survey(self, data: Any) -> Layout:
        rows = as_rows(data)
        distinct = len(distinct_rows(rows, self.k))
        if distinct < self.k:
            raise DataError(
                f"k is {self.k}, but x has only {distinct} distinct row(s) among its {rows.total}. "
                "Use fewer components."
            )
        return self._survey(rows)

    def prepare(self, data: Any, layout: Layout) -> Rows:
        rows = layout.arrange(as_rows(data))
        if not rows.checked:
            self._check(rows)
        return rows

    def _rows(self, data: Any) -> Rows:
        """`data` if it is prepared; so that the four methods also take raw data, else prepared."""
        rows = as_rows(data)
        return rows if rows.prepared else self._survey(rows, drop=False).arrange(rows)

    def split(self, data: Any, n_candidates: int = 1) -> list[Rows]:
        rows = self._rows(data)
        if getattr(self._family, "discrete", False):
            rows = collapse(rows)
        return self._chunks(rows, n_candidates)

    def witnesses(self, rows: Rows) -> NDArray[np.intp]:
        """Check one block of a large table, and pick the rows that `survey` must not miss."""
        self._check(rows)
        return find_witnesses(rows, self.k, getattr(self._family, "takes_text", False))

    def adds_up(self, rows: Rows) -> bool:
        """False for a family whose statistics grow with the rows, as a GLM's do."""
        return support.adds_up(self._family, rows, self.k)

    def precompute(self, data: Any, params: MixtureParams) -> MixtureParams:
        rows = self._rows(data)
        ready = self._ask("precompute", params.components, rows, params.components)
        if params.weights.ndim > 1:
            ready = self._ask("coarsen", ready, rows, ready)
        return _Precomputed(params.weights, params.components, ready)

    def subsample(self, data: Any, size: int, rng: Generator) -> Rows:
        return self._rows(data).subsample(size, rng)

    def n_units(self, data: Any) -> float:
        return as_rows(data).n_units

    # Starting

    @property
    def ellipsoidal(self) -> bool:
        is_normal = isinstance(self.family, Gaussian) and not self.family.fixed
        return is_normal and self.fixed is None and self.prior is None

    def constraint_cost(self, data: Any, params: MixtureParams) -> float:
        """The nats that free covariances would gain on the same groups, beyond chance."""
        free, rows = GaussianMixture(self.k), self._rows(data)
        constraints = free.n_params(params) - self.n_params(params)
        if not constraints or rows.n_units * params.weights.min() < 2 * rows.x.shape[1]:
            return np.inf if constraints else 0.0
        best = free.from_resp(rows, self.predict_proba(rows, params).T)
        gains = free.score_rows(rows, best) - self.score_rows(rows, params)
        return float(gains @ rows.frequencies - constraints / 2)

    def points(self, data: Any) -> Points:
        return self._points(self._rows(data))

    def from_resp(self, data: Any, resp: NDArray[Any]) -> MixtureParams:
        components, counts = self._from_resp(self._rows(data), resp)
        return MixtureParams(priors.simplex(counts, self.prior, self._held), components)

    def from_partition(self, data: Any, resp: NDArray[Any]) -> MixtureParams:
        """As `from_resp`, but for a user's own groups, so that a zero stays a zero."""
        components, counts = self._from_resp(self._rows(data), resp, exact=True)
        return MixtureParams(priors.simplex(counts, self.prior, self._held), components)

    def loosen(self, stats: MixtureStats, params: MixtureParams) -> MixtureParams:
        """`params`, the M-step of drawn `stats`, moved off any zero that would trap the chain."""
        components = self._ask("loosen", params.components, stats.components, params.components)
        return MixtureParams(params.weights, components)

    def admit(self, data: Any, start: Any) -> MixtureParams:
        blank = self._family.init(self._rows(data), self.k)
        params: MixtureParams = self._admit(MixtureParams(np.ones(self.k) / self.k, blank), start)
        if abs(params.weights.sum() - 1) > 1e-6:
            raise DataError(f"start: weights add up to {params.weights.sum():.7g}. Make that 1.")
        return attrs.evolve(params, weights=priors.simplex(params.weights, None, self._held))

    # Judging a fit

    def flaws(self, stats: MixtureStats, params: MixtureParams) -> Iterator[Flaw]:
        return self._flaws(stats.counts, stats.components, params.components)

    def twins(self, data: Any, params: MixtureParams) -> NDArray[np.bool_]:
        return self._twins(self._rows(data), params.components)

    def is_collapsing(self, stats: MixtureStats, params: MixtureParams) -> bool:
        return self._is_collapsing(stats.counts, params.components)

    def n_params(self, params: MixtureParams) -> int:
        weights = options.held(self.fixed, "weights", params.weights)
        return priors.n_free_shares(weights) + self._n_params(params.components)

    def order(self, data: Any, params: MixtureParams) -> NDArray[np.intp] | None:
        alike = options.treats_alike(self.prior, self.fixed)
        return self._order(as_rows(data), params.components) if alike else None

    def permute(self, params: MixtureParams, order: NDArray[np.intp]) -> MixtureParams:
        return tree.take(params, order)

    # Using a fit

    def predict(self, data: Any, params: MixtureParams) -> NDArray[np.intp]:
        """Each row's most probable component, shape (n,)."""
        labels = self._by_row(data, params, lambda _, posterior: argmax(posterior.log_joint)[0])
        return labels.astype(np.intp)

    def predict_proba(self, data: Any, params: MixtureParams) -> Array:
        """The responsibilities, shape (n, k)."""
        resp = self._by_row(data, params, lambda _, posterior: posterior.mean()[0])
        resp *= resp > 2 * TINY
        return resp.mT

    def score_rows(self, data: Any, params: MixtureParams) -> Array:
        """The log-likelihood of one unit of each row, shape (n,)."""
        return self._by_row(data, params, lambda _, posterior: softmax(posterior.log_joint)[1])

    def impute(self, data: Any, params: MixtureParams) -> Any:
        """The data in the form that it came in, with each blank's expectation given its row."""

        def fill(chunk: Rows, posterior: Independent) -> Array:
            return self._impute(chunk, params.components, posterior.mean()[0]).T

        rows = self._rows(data)
        return restore(rows, self._by_row(rows, params, fill).T)

    def _by_row(self, data: Any, params: MixtureParams, read: Any) -> NDArray[Any]:
        rows = self._rows(data).take(slice(None))
        rows.density_only = True
        ready, chunks = self.precompute(rows, params), rows.chunks(self._chunk_size(rows))
        parts = map_chunks(lambda chunk: read(chunk, self.posterior(chunk, ready)), list(chunks))
        return np.concatenate(parts, -1)

    def sample(
        self, params: MixtureParams, n: int, rng: Generator, **given: Any
    ) -> tuple[Any, NDArray[np.intp]]:
        """`n` new rows, shape (n, d), and their components."""
        labels = rng.choice(self.k, n, p=params.weights)
        return self._draw(params.components, labels, rng, **given), labels


def GaussianMixture(k: int, covariance: str = "full", **options: Any) -> Mixture:
    """`Mixture(families.Gaussian(covariance, **options), k)`.

    `prior` is the components' and `weight_prior` the weights'. `fixed` may hold either.
    """
    return _shorthand(Gaussian, k, covariance=covariance, **options)


def BinomialMixture(k: int, **options: Any) -> Mixture:
    """`Mixture(families.Binomial(**options), k)`, for data given as `Rows(x, trials=...)`.

    `prior` is the components' and `weight_prior` the weights'. `fixed` may hold either.
    """
    return _shorthand(Binomial, k, **options)


def _shorthand(
    family: Any, k: int, weight_prior: Any = None, fixed: Any = None, **others: Any
) -> Mixture:
    own = None
    if isinstance(fixed, Mapping) and "weights" in fixed:
        fixed = dict(fixed)
        own = {"weights": fixed.pop("weights")}
    others |= {} if fixed is None or (own and not fixed) else {"fixed": fixed}
    return Mixture(family(**others), k, prior=weight_prior, fixed=own)
