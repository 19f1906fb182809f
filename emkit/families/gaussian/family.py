"""The Gaussian family."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import linalg
from emkit.data import Rows
from emkit.errors import DataError
from emkit.execution import map_chunks
from emkit.families.gaussian import kernel, missing, moments, redundancy, rough, survey
from emkit.families.gaussian.estimation import Estimator
from emkit.families.gaussian.held import Held, put
from emkit.families.gaussian.moments import GaussianParams, Moments, Whitened
from emkit.families.gaussian.prior import NormalInverseWishart, Prior, agree, is_covariance
from emkit.families.gaussian.structures import STRUCTURES, UNIVARIATE, Structure
from emkit.families.options import Fixed, brief, fixed_field
from emkit.linalg import EPS
from emkit.protocols import Array, Flaw
from emkit.sizes import check_size

DRAWS = 1 << 16  # normal numbers in one chunk of a sample


def _as_prior(prior: Any) -> NormalInverseWishart | None:
    if isinstance(prior, bool | np.bool_):
        return NormalInverseWishart() if prior else None
    if prior is None or isinstance(prior, NormalInverseWishart):
        return prior
    raise TypeError(f"prior must be True or a NormalInverseWishart(...), not {prior!r}.")


@attrs.frozen(repr=False)
class Gaussian:
    """Multivariate normal components. Cells may be missing.

    Parameters
    ----------
    covariance : str
        One of mclust's 14 structures, "EII" to "VVV"; "E" or "V" for one column; or "full",
        "tied", "diag" or "spherical".
    prior : True or NormalInverseWishart, optional
        True is a weak prior, scaled to the data.
    fixed : dict, optional
        Values for "means", shape (k, d), or "covariances", shape (k, d, d). They broadcast, and a
        component of NaN is free. A number, or one for each component, is a multiple of the
        identity. The structure binds the free covariances.
    """

    covariance: str = attrs.field(default="full")
    prior: NormalInverseWishart | None = attrs.field(
        default=None, kw_only=True, converter=_as_prior
    )
    fixed: Fixed = fixed_field(GaussianParams)
    broadcasts: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True
    _names: ClassVar[tuple[str, str]] = ("means", "covariances")  # the keys of `fixed`
    __repr__ = brief

    @covariance.validator
    def _is_known(self, _: Any, name: str) -> None:
        if not isinstance(name, str) or name not in STRUCTURES:
            raise ValueError(f"covariance must be one of {', '.join(STRUCTURES)}, not {name!r}.")

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.covariance]

    def _structure(self, columns: Array) -> Structure:
        """The structure for as many columns as the last axis has. One column has only a volume."""
        structure = STRUCTURES[self.covariance]
        if columns.shape[-1] > 1 or structure.spherical:
            return structure
        return STRUCTURES[structure.volume]

    def _common_structure(self, columns: Array) -> Structure:
        """What the E-step may assume of all the components. Fixed ones need not be tied."""
        structure = self._structure(columns)
        return STRUCTURES["full"] if structure.tied and self.fixed else structure

    def simplest(self, n_columns: int) -> Gaussian:
        """The same family under one name. One column has only a volume."""
        return attrs.evolve(self, covariance=self.structure.volume) if n_columns == 1 else self

    def init(self, rows: Rows, k: int) -> GaussianParams:
        d = len(rows.columns)
        remedy = "Use fewer components, or fewer columns. Is x transposed? Its rows are the units."
        check_size("The covariances", (k, d, d), remedy)
        (centre, floor, prior), structure = rows.frame, self._structure(rows.x)
        spread = np.nan_to_num(rows.thinned(survey.SAMPLE).x - centre)
        variances = np.tile(np.maximum((spread * spread).mean(0), 1e4 * floor), (k, 1))
        if self.prior is not None:
            if self.prior.scale is None:
                prior = attrs.evolve(prior, scale=prior.scale / k ** (2 / len(centre)))
            variances += prior.scale if structure.diagonal else np.diag(prior.scale)
        if structure.spherical:
            variances[:] = variances.mean()
        covariances = linalg.diagonal_matrices(variances)
        return self._hold(GaussianParams(np.tile(centre, (k, 1)), covariances, prior=prior))

    def sketch(self, rows: Rows, blank: GaussianParams, resp: Array) -> GaussianParams:
        """Where a start takes its statistics. At `blank`, every group's missing cells would be
        spread as the whole table is, which can drown the groups."""
        return missing.sketch(rows, blank, resp) if rows.has_blanks else blank

    def precompute(self, rows: Rows, params: GaussianParams) -> kernel.Kernel:
        return kernel.build(params, rows, self._common_structure(params.means))

    def coarsen(self, rows: Rows, ready: kernel.Kernel) -> kernel.Kernel | rough.Rough:
        return ready if rows.has_blanks else rough.Rough(ready)

    def evaluate(
        self, rows: Rows, params: GaussianParams | kernel.Kernel | rough.Rough
    ) -> tuple[Array, Callable[[Array], Moments]]:
        if isinstance(params, rough.Rough):
            return rough.evaluate(rows, params.exact)
        ready = params if isinstance(params, kernel.Kernel) else self.precompute(rows, params)
        if not rows.has_blanks:
            return kernel.evaluate(rows, ready)
        evaluation = missing.Evaluation(rows, ready)
        return evaluation.log_density, evaluation.collect

    def m_step(self, stats: Moments, params: GaussianParams) -> GaussianParams:
        """The weighted means, and the weighted covariances within the structure and the guard."""
        return self.estimator(params).maximize(stats, params)

    def complete_loglik(self, stats: Moments, params: GaussianParams) -> Any:
        return self.whiten(params).complete_loglik(stats)

    def whiten(self, params: GaussianParams) -> Whitened:
        return Whitened.of(params, self._structure(params.means).diagonal)

    # Priors and fixed values

    def estimator(self, params: GaussianParams) -> Estimator:
        return Estimator(self._structure(params.means), self._prior(params), self._held(params))

    def log_prior(self, params: GaussianParams) -> Any:
        prior = self._prior(params)
        return prior.log_density(self.whiten(params)) if prior else 0.0

    def _prior(self, params: GaussianParams) -> Prior | None:
        if self.prior is not None and params.prior is None:
            raise ValueError("The prior is scaled to the data: use model.admit(data, params).")
        return None if self.prior is None else params.prior

    def _held(self, params: GaussianParams) -> Held | None:
        k, d = params.means.shape[-2:]
        return Held.of(self.fixed, k, d, self._names) if self.fixed else None

    def _hold(self, params: GaussianParams) -> GaussianParams:
        held = self._held(params)
        if held is None:
            return params
        held.check(self._structure(params.means).diagonal, self._names)
        means, covariances = map(put, held, (params.means, params.covariances), strict=True)
        return attrs.evolve(params, means=means, covariances=covariances)

    @property
    def exchangeable(self) -> bool:
        alike = dict(zip(self._names, [(0,), (0, 2)], strict=True))  # ranks with no component axis
        return all(np.ndim(value) in alike[name] for name, value in (self.fixed or {}).items())

    # Reading data and starts

    def check(self, rows: Rows) -> None:
        if self.covariance in UNIVARIATE and rows.x.shape[1] > 1:
            raise DataError(
                f"covariance {self.covariance!r} is for one column, but x has {rows.x.shape[1]}. "
                f"Use a structure of three letters, such as {self.covariance * 3!r}."
            )
        rows.refuse_huge()

    def redundant(self, rows: Rows) -> dict[int, str]:
        # Values that the user gave column by column need all their columns.
        by_column = self.prior and (np.ndim(self.prior.mean) or np.ndim(self.prior.scale))
        return {} if self.fixed or by_column else redundancy.find(rows, self._structure(rows.x))

    def survey(self, rows: Rows) -> survey.Frame:
        frame = survey.frame(rows, self._structure(rows.x))
        if self.prior is None:
            return frame
        diagonal = self._structure(rows.x).diagonal
        prior = self.prior.resolve(rows.thinned(survey.SAMPLE), frame, diagonal)
        # The prior bounds the likelihood, so the guard has only rounding to keep out.
        least = 1e-14 * (prior.scale if diagonal else np.diag(prior.scale))
        return frame._replace(floor=np.minimum(frame.floor, least), prior=prior)

    def row_size(self, rows: Rows, k: int) -> int:
        d, structure = rows.x.shape[1], self._common_structure(rows.x)
        features = moments.n_features(d, structure.diagonal)
        sizes = {"features": features, "whitened": d + min(d, 24) * k, "tied": 3 * d}
        size = sizes[kernel.choose_route(rows, k, structure)]
        return size if structure.diagonal else missing.row_size(rows, k, size)

    def admit(self, params: GaussianParams) -> GaussianParams:
        params, held = self._hold(params), self._held(params)
        structure = self._structure(params.means)
        diagonal = structure.diagonal
        for j in np.flatnonzero(~is_covariance(params.covariances)):
            raise DataError(f"start: covariance {j} is not symmetric and positive definite.")
        covariances = params.covariances.copy()
        free = np.arange(len(covariances)) if held is None else held.free
        if len(free):
            given = covariances[free]
            own = linalg.diagonal(given) if diagonal else (given + given.mT) / 2
            nearest = structure.estimate(own, np.ones(len(own)), own)
            covariances[free] = linalg.diagonal_matrices(nearest) if diagonal else nearest
        # A flat covariance holds its shortest axis only roughly.
        flatness = linalg.diagonal(params.covariances) * self.whiten(params).precisions()
        if not agree(params.covariances, covariances, 1e-6 + 16 * EPS * flatness.max()).all():
            raise DataError(
                f"start: the covariances do not have the structure {self.covariance!r}. Start "
                "from a fit with this structure or a smaller one."
            )
        return attrs.evolve(params, covariances=covariances)

    # Judging and using a fit

    def flaws(self, stats: Moments, params: GaussianParams) -> Iterator[Flaw]:
        return self.estimator(params).flaws(stats, params)

    def rounding(self, stats: Moments, params: GaussianParams) -> Any:
        components = self.whiten(params)
        # Terms cancel within the density, and a mean far from zero is itself rounded.
        sizes = linalg.diagonal(params.covariances) + EPS * params.means**2
        each = kernel.cancellation(components, sizes, stats.anchors)
        return 4 * EPS * (stats.sums[..., 0] * each).sum(-1)

    def n_params(self, params: GaussianParams) -> int:
        k, d = params.means.shape
        held = Held.of(self.fixed, k, d, self._names)
        covariances = self._structure(params.means).n_params(len(held.free), d)
        return int(np.isnan(held.means).sum()) + covariances

    def impute(self, rows: Rows, params: GaussianParams, resp: Array) -> Array:
        """The rows, with each missing cell's mean given the row's other cells."""
        if not rows.has_blanks:
            return rows.x.copy()
        return missing.Evaluation(rows, self.precompute(rows, params)).impute(resp)

    def sample(self, params: GaussianParams, labels: NDArray[np.intp], rng: Generator) -> Array:
        (k, d), factors = params.means.shape, linalg.cholesky(params.covariances)
        x, seed = np.empty((len(labels), d)), int(rng.integers(2**63))
        size = max(DRAWS // d, 256 * k)

        def draw(first: int) -> None:
            part = labels[first : first + size]
            own = np.random.default_rng([seed, first]) if first else rng
            z, end = own.standard_normal((len(part), d)), 0
            if self._structure(z).diagonal:
                z *= linalg.diagonal(factors).take(part, 0)
                np.add(z, params.means.take(part, 0), out=x[first : first + size])
                return
            for j, count in enumerate(np.bincount(part).tolist()):  # in order of component
                members = slice(end, end := end + count)
                z[members] = z[members] @ factors[j].T + params.means[j]
            x[first + np.argsort(part.astype(np.min_scalar_type(k)), kind="stable")] = z

        map_chunks(draw, range(0, len(labels), size))
        return x
