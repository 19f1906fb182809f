"""Finite mixtures: p(x) = sum over j of weights[j] p(x | components[j])."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Layout, Rows, as_rows
from emkit.data.distinct import collapse, count_distinct
from emkit.errors import DataError
from emkit.execution import map_chunks, sum_chunks
from emkit.families import Binomial, Gaussian
from emkit.families.kernel import log_probability
from emkit.models.components import Components
from emkit.posteriors import Independent
from emkit.posteriors.independent import TINY, argmax, one_hot
from emkit.posteriors.seeding import nearest, seed_centres, standardize
from emkit.protocols import Array, Flaw, Points, require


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


@attrs.frozen(slots=False)
class Mixture(Components):
    """A mixture of `k` components of one `family`.

    Its data is a `Rows`, or anything that `Rows` takes. Rows with a known label contribute
    log p(x, label), so the fit is supervised, semi-supervised or not, as the labels allow.
    """

    def init(self, data: Any, rng: Generator) -> MixtureParams:
        """One M-step on the partition that k-means++ seeds make."""
        rows = self._rows(data).subsample(max(4096, 64 * self.k), rng)
        points = standardize(self.points(rows))
        labels = nearest(points.z, seed_centres(points, self.k, rng))
        return self.from_resp(rows, labels == np.arange(self.k)[:, None])

    def e_step(self, data: Any, params: MixtureParams) -> tuple[MixtureStats, Any]:
        posterior = self.posterior(data, params)
        resp, loglik = posterior.mean()
        return posterior.summarize(resp), loglik

    def m_step(self, stats: MixtureStats, params: MixtureParams) -> MixtureParams:
        weights = stats.counts / stats.counts.sum(-1, keepdims=True)
        return MixtureParams(weights, self._family.m_step(stats.components, params.components))

    def complete_loglik(self, stats: MixtureStats, params: MixtureParams) -> Any:
        mixing = (stats.counts * log_probability(params.weights)).sum(-1)
        return mixing + self._family.complete_loglik(stats.components, params.components)

    def posterior(self, data: Any, params: MixtureParams) -> Independent:
        rows = self._rows(data)
        ready = params.ready if isinstance(params, _Precomputed) else params.components
        log_joint, collect = self._family.evaluate(rows, ready)
        log_joint += log_probability(params.weights)[..., None]
        if rows.labels is not None:
            np.copyto(log_joint, -np.inf, where=self._ruled_out(rows.labels))
        return Independent(
            log_joint, lambda resp: MixtureStats(resp.sum(-1), collect(resp)), rows.weights
        )

    # Reading and splitting data

    def survey(self, data: Any) -> Layout:
        rows = as_rows(data)
        distinct = count_distinct(rows, self.k)
        if distinct < self.k:
            raise DataError(
                f"k is {self.k}, but x has only {distinct} distinct row(s) among its {len(rows)}. "
                "Use fewer components."
            )
        return self._survey(rows)

    def prepare(self, data: Any, layout: Layout) -> Rows:
        rows = layout.arrange(as_rows(data))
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

    def _chunks(self, rows: Rows, n_candidates: int = 1) -> list[Rows]:
        size = self._chunk_size(rows, n_candidates)
        return list(rows.chunks(size)) if len(rows) > size and self._adds_up(rows) else [rows]

    def _adds_up(self, rows: Rows) -> bool:
        """False for a family whose statistics grow with the rows, as a GLM's do."""
        if hasattr(self._family, "row_size"):
            return True
        params = self._family.init(rows, self.k)
        collected = (self._family.evaluate(rows.take(slice(0, n)), params) for n in (2, 3))
        return tree.same_frame(*(collect(np.ones(p.shape)) for p, collect in collected))

    def precompute(self, data: Any, params: MixtureParams) -> MixtureParams:
        ready = self._ask("precompute", params.components, self._rows(data), params.components)
        return _Precomputed(params.weights, params.components, ready)

    def subsample(self, data: Any, size: int, rng: Generator) -> Rows:
        return self._rows(data).subsample(size, rng)

    def n_units(self, data: Any) -> float:
        return as_rows(data).n_units

    # Starting

    @property
    def broadcasts(self) -> bool:
        # A subclass that overrides a step was not necessarily written for batches.
        steps = ("e_step", "m_step", "complete_loglik", "posterior", "log_prior")
        own = all(getattr(type(self), name) is getattr(Mixture, name) for name in steps)
        return own and getattr(self._family, "broadcasts", False)

    def points(self, data: Any) -> Points:
        return self._points(self._rows(data))

    def from_resp(self, data: Any, resp: NDArray[Any]) -> MixtureParams:
        rows, batch = self._rows(data), resp.shape[:-2]
        blank = self._blank(rows)
        if batch:
            blank = tree.map(lambda leaf: np.broadcast_to(leaf, batch + np.shape(leaf)), blank)
        ready = self.precompute(rows, blank)

        def summarize(chunk: Rows) -> Any:
            part = resp[..., chunk.first - rows.first :][..., : len(chunk)] + TINY
            if chunk.labels is not None:
                part = np.where(chunk.labels >= 0, one_hot(chunk.labels, self.k), part)
            return self.posterior(chunk, ready).summarize(part)

        chunks = self._chunks(rows, int(np.prod(batch)))
        return self.m_step(sum_chunks(summarize, chunks), blank)

    def admit(self, data: Any, start: Any) -> MixtureParams:
        params: MixtureParams = self._admit(self._blank(self._rows(data)), start)
        if abs(params.weights.sum() - 1) > 1e-6:
            raise DataError(f"start: weights add up to {params.weights.sum():.7g}. Make that 1.")
        return attrs.evolve(params, weights=params.weights / params.weights.sum())

    def _blank(self, rows: Rows) -> MixtureParams:
        return MixtureParams(np.full(self.k, 1 / self.k), self._family.init(rows, self.k))

    def _ruled_out(self, labels: NDArray[np.intp]) -> NDArray[np.bool_]:
        ruled_out: NDArray[np.bool_] = (labels >= 0) & (labels != np.arange(self.k)[:, None])
        return ruled_out

    # Judging a fit

    def log_prior(self, params: MixtureParams) -> Any:
        return self._ask("log_prior", 0.0, params.components)

    def flaws(self, stats: MixtureStats, params: MixtureParams) -> Iterator[Flaw]:
        return self._flaws(stats.counts, stats.components, params.components)

    def rounding(self, stats: MixtureStats, params: MixtureParams) -> Any:
        return self._ask("rounding", 0.0, stats.components, params.components)

    def n_params(self, params: MixtureParams) -> int:
        count = require(self._family, "n_params", "Counting parameters")
        return self.k - 1 + int(count(params.components))

    def order(self, data: Any, params: MixtureParams) -> NDArray[np.intp] | None:
        return self._order(as_rows(data), params.components)

    def permute(self, params: MixtureParams, order: NDArray[np.intp]) -> MixtureParams:
        return tree.take(params, order)

    # Using a fit

    def predict(self, data: Any, params: MixtureParams) -> NDArray[np.intp]:
        """Each row's most probable component, shape (n,)."""
        labels = self._by_row(data, params, lambda posterior: argmax(posterior.log_joint)[0])
        return labels.astype(np.intp)

    def predict_proba(self, data: Any, params: MixtureParams) -> Array:
        """The responsibilities, shape (n, k)."""
        resp = self._by_row(data, params, lambda posterior: posterior.mean()[0])
        resp *= resp > 2 * TINY
        return resp.mT

    def _by_row(self, data: Any, params: MixtureParams, read: Any) -> NDArray[Any]:
        rows = self._rows(data)
        ready, chunks = self.precompute(rows, params), rows.chunks(self._chunk_size(rows))
        parts = map_chunks(lambda chunk: read(self.posterior(chunk, ready)), list(chunks))
        return np.concatenate(parts, -1)

    def sample(
        self, params: MixtureParams, n: int, rng: Generator, **given: Any
    ) -> tuple[Any, NDArray[np.intp]]:
        """`n` new rows, shape (n, d), and their components."""
        labels = rng.choice(self.k, n, p=params.weights)
        draw = require(self._family, "sample", "Sampling")
        return draw(params.components, labels, rng, **given), labels


def GaussianMixture(k: int, covariance: str = "full") -> Mixture:
    """`Mixture(families.Gaussian(covariance), k)`."""
    return Mixture(Gaussian(covariance), k)


def BinomialMixture(k: int) -> Mixture:
    """`Mixture(families.Binomial(), k)`, for data given as `Rows(successes, trials=...)`."""
    return Mixture(Binomial(), k)
