"""Student's t: Gaussians in which each row has a weight, the less the farther out it lies.

With nu degrees of freedom, a row with p observed cells at squared Mahalanobis distance delta has
the weight u = (nu + p) / (nu + delta). Locations and scale matrices are then weighted Gaussian
estimates (Peel and McLachlan, 2000).

Q here comes from the tangent to log(nu + delta). It equals the textbook's Q in the locations and
scales, but lies closer to the likelihood in nu, which therefore converges in far fewer steps.
"""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError
from emkit.families import degrees
from emkit.families.clumps import usual_range
from emkit.families.gaussian import Gaussian, GaussianParams, kernel, missing
from emkit.families.gaussian.moments import Moments
from emkit.families.gaussian.survey import SAMPLE
from emkit.families.options import Fixed, brief, fixed_field, spread
from emkit.products import weighted_sums
from emkit.protocols import Array, Flaw


@attrs.frozen(eq=False)
class StudentTParams:
    """Shapes (k, d), (k, d, d) and (k,). A covariance is its scale matrix * df / (df - 2)."""

    locations: Array = tree.array("component", "column")
    scale_matrices: Array = tree.array("component", "column", "column", definite=True)
    dfs: Array = tree.array("component", bounds=(0, np.inf))
    prior: Any = tree.static(default=None, kw_only=True, repr=False)

    @classmethod
    def of(cls, normal: GaussianParams, dfs: Array) -> StudentTParams:
        return cls(normal.means, normal.covariances, dfs, prior=normal.prior)

    @property
    def normal(self) -> GaussianParams:
        return GaussianParams(self.locations, self.scale_matrices, prior=self.prior)


class StudentTStats(NamedTuple):
    moments: Moments  # weighted by resp * u
    counts: Array  # (k, d + 1): resp, summed over the rows with 0, 1, ..., d observed cells
    unevenness: Array  # (k,): the sum of resp * (u - 1 - log u)


@attrs.frozen(repr=False)
class _Normal(Gaussian):
    """A Gaussian that takes `fixed`, and reports mistakes in it, under the t's names."""

    _names: ClassVar[tuple[str, str]] = ("locations", "scale_matrices")
    fixed: Fixed = attrs.field(default=None, kw_only=True)


class _Ready(NamedTuple):
    kernel: kernel.Kernel
    dfs: Array


def _as_df(df: Any) -> Any:
    if isinstance(df, str) and df in ("free", "shared"):
        return df
    values = np.asarray(df)
    if values.dtype.kind not in "fiu" or not ((values > 0) & (values <= 1e6)).all():
        raise ValueError(f"df must be 'free', 'shared', or numbers above 0 up to 1e6, not {df!r}.")
    return values.tolist()


def _tamed(rows: Rows) -> Rows:
    """The rows with wild values drawn in: one such value would set every scale."""
    sample = np.vstack([rows.thinned(SAMPLE).x, rows.frame.centre])
    return rows.replace(x=rows.x.clip(*usual_range(sample)))


@attrs.frozen(repr=False)
class StudentT:
    """Multivariate t components, which outliers hardly move. Cells may be missing.

    Parameters
    ----------
    covariance, prior
        As for `Gaussian`. They apply to the locations and scale matrices.
    df : "free", "shared", a number, or shape (k,)
        The degrees of freedom: estimated for each component, estimated once for all, or given.
        Estimates lie from 0.1 to 200.
    fixed : dict, optional
        Values for "locations" or "scale_matrices", as for `Gaussian`.
    """

    covariance: str = "full"
    df: Any = attrs.field(default="free", kw_only=True, converter=_as_df, hash=False)
    prior: Any = attrs.field(default=None, kw_only=True)
    fixed: Fixed = fixed_field(StudentTParams, *_Normal._names)
    _normal: Gaussian = attrs.field(init=False, repr=False, eq=False)
    broadcasts: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True
    __repr__ = brief

    def __attrs_post_init__(self) -> None:
        normal = _Normal(self.covariance, prior=self.prior, fixed=self.fixed)
        object.__setattr__(self, "_normal", normal)

    def init(self, rows: Rows, k: int) -> StudentTParams:
        normal = self._normal.init(_tamed(rows.thinned(SAMPLE)), k)
        return StudentTParams.of(normal, self._hold(np.full(k, 10.0)))

    def precompute(self, rows: Rows, params: StudentTParams) -> _Ready:
        # An outlier's weight falls as its square grows, so the least of weights can still count.
        ready = self._normal.precompute(rows, params.normal)._replace(negligible=0.0)
        return _Ready(ready, params.dfs)

    def evaluate(
        self, rows: Rows, params: StudentTParams | _Ready
    ) -> tuple[Array, Callable[[Array], StudentTStats]]:
        ready, dfs = params if isinstance(params, _Ready) else self.precompute(rows, params)
        d, incomplete, nu = rows.x.shape[1], rows.has_blanks, dfs[..., None]
        if incomplete:
            evaluation = missing.Evaluation(rows, ready)
            normal, log_peak = evaluation.log_density, evaluation.log_peak()
            p = rows.memo("observed", lambda rows: d - np.isnan(rows.x).sum(1))
        else:
            normal, moments = kernel.evaluate(rows, ready)
            log_peak, p = ready.components.log_peak[..., None], np.array([d])
        # Working in place from here on: these arrays are (k, n), and fresh ones cost most.
        stretch = np.subtract(log_peak, normal, out=normal)
        stretch *= 2 / nu
        np.maximum(stretch, 0, out=stretch)  # delta / nu
        logs = np.log1p(stretch)
        log_density = logs * (-(nu + p) / 2)
        log_density += log_peak + degrees.log_peak_ratio(nu, p)

        def collect(resp: Array) -> StudentTStats:
            weights = (1 + p / nu) / (1 + stretch)
            weights *= resp
            if incomplete:
                sums = evaluation.collect(resp, weights)
                counts = weighted_sums(resp, 1.0 * (p == np.arange(d + 1)[:, None]))
            else:
                sums = moments(weights)
                counts = resp.sum(-1, keepdims=True) * (np.arange(d + 1) == d)
            log_u = np.vecdot(counts, np.log1p(np.arange(d + 1) / nu)) - np.vecdot(resp, logs)
            return StudentTStats(sums, counts, sums.sums[..., 0] - counts.sum(-1) - log_u)

        return log_density, collect

    def m_step(self, stats: StudentTStats, params: StudentTParams) -> StudentTParams:
        moments, counts, unevenness = stats
        normal, dfs = params.normal, params.dfs
        normal = self._normal.estimator(normal).maximize(moments, normal, counts.sum(-1))
        if self.df == "free":
            dfs = degrees.estimate(counts, unevenness, dfs)
        elif self.df == "shared":
            shared = degrees.estimate(counts.sum(-2), unevenness.sum(-1), dfs[..., 0])
            dfs = np.repeat(shared[..., None], dfs.shape[-1], -1)
        return StudentTParams.of(normal, dfs)

    def complete_loglik(self, stats: StudentTStats, params: StudentTParams) -> Any:
        moments, counts, unevenness = stats
        components = self._normal.whiten(params.normal)
        # The log-determinant counts once a row, whatever the row's weight.
        q = np.vecdot(counts.sum(-1) - moments.sums[..., 0], components.log_peak)
        if isinstance(self.df, str):
            q += degrees.complete_loglik(counts, unevenness, params.dfs).sum(-1)
        return q + components.complete_loglik(moments)

    def _hold(self, dfs: Array) -> Array:
        return dfs if isinstance(self.df, str) else spread(self.df, dfs.shape, "df").copy()

    def admit(self, params: StudentTParams) -> StudentTParams:
        dfs = params.dfs
        if self.df == "shared" and np.ptp(dfs) > 0:
            raise DataError("start: dfs must be equal, since they are shared.")
        if isinstance(self.df, str):
            dfs = dfs.clip(degrees.FEWEST, degrees.MOST)
        return StudentTParams.of(self._normal.admit(params.normal), self._hold(dfs))

    def n_params(self, params: StudentTParams) -> int:
        dfs = len(params.dfs) if self.df == "free" else int(self.df == "shared")
        return self._normal.n_params(params.normal) + dfs

    def flaws(self, stats: StudentTStats, params: StudentTParams) -> Iterator[Flaw]:
        normal = params.normal
        return self._normal.estimator(normal).flaws(stats.moments, normal, stats.counts.sum(-1))

    def sample(self, params: StudentTParams, labels: NDArray[np.intp], rng: Generator) -> Array:
        centred = GaussianParams(0 * params.locations, params.scale_matrices)
        dfs = params.dfs[labels, None]
        noise = self._normal.sample(centred, labels, rng) * np.sqrt(dfs / rng.chisquare(dfs))
        x: Array = params.locations[labels] + noise
        return x

    def points(self, rows: Rows) -> Array:
        return _tamed(rows).x

    # The rest is the Gaussian's

    @property
    def exchangeable(self) -> bool:
        return self._normal.exchangeable and np.ndim(self.df) == 0

    def simplest(self, n_columns: int) -> StudentT:
        return attrs.evolve(self, covariance=self._normal.simplest(n_columns).covariance)

    def sketch(self, rows: Rows, blank: StudentTParams, resp: Array) -> StudentTParams:
        rows = _tamed(rows) if rows.has_blanks else rows
        return StudentTParams.of(self._normal.sketch(rows, blank.normal, resp), blank.dfs)

    def log_prior(self, params: StudentTParams) -> Any:
        return self._normal.log_prior(params.normal)

    def rounding(self, stats: StudentTStats, params: StudentTParams) -> Any:
        return self._normal.rounding(stats.moments, params.normal)

    def impute(self, rows: Rows, params: StudentTParams, resp: Array) -> Array:
        return self._normal.impute(rows, params.normal, resp)

    def check(self, rows: Rows) -> None:
        self._normal.check(rows)

    def redundant(self, rows: Rows) -> dict[int, str]:
        return self._normal.redundant(rows)

    def survey(self, rows: Rows) -> Any:
        return self._normal.survey(rows)

    def row_size(self, rows: Rows, k: int) -> int:
        return self._normal.row_size(rows, k) + 3 * k
