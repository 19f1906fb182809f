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
from emkit.families.gaussian import guard, kernel, missing, moments, survey
from emkit.families.gaussian.moments import GaussianParams, Moments, Whitened
from emkit.families.gaussian.structures import STRUCTURES, UNIVARIATE, Structure
from emkit.protocols import Array, Flaw


@attrs.frozen
class Gaussian:
    """Multivariate normal components.

    Parameters
    ----------
    covariance : str
        One of mclust's 14 structures, "EII" to "VVV"; "E" or "V" for one column; or "full",
        "tied", "diag" or "spherical".
    """

    covariance: str = attrs.field(default="full")
    broadcasts: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True

    @covariance.validator
    def _is_known(self, _: Any, name: str) -> None:
        if name not in STRUCTURES:
            raise ValueError(f"covariance must be one of {', '.join(STRUCTURES)}, not {name!r}.")

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.covariance]

    def init(self, rows: Rows, k: int) -> GaussianParams:
        centre, floor = rows.frame
        spread = np.nan_to_num(rows.thinned(survey.SAMPLE).x - centre)
        variances = np.tile(np.maximum((spread * spread).mean(0), 1e4 * floor), (k, 1))
        if self.structure.spherical:
            variances[:] = variances.mean()
        return GaussianParams(np.tile(centre, (k, 1)), linalg.diagonal_matrices(variances))

    def precompute(self, rows: Rows, params: GaussianParams) -> kernel.Kernel:
        return kernel.build(params, rows.frame.centre, self.structure.diagonal)

    def evaluate(
        self, rows: Rows, params: GaussianParams | kernel.Kernel
    ) -> tuple[Array, Callable[[Array], Moments]]:
        ready = params if isinstance(params, kernel.Kernel) else self.precompute(rows, params)
        if not len(missing.lacking(rows)):
            return kernel.evaluate(rows, ready)
        evaluation = missing.Evaluation(rows, ready)
        return evaluation.log_density, evaluation.collect

    def impute(self, rows: Rows, params: GaussianParams, resp: Array) -> Array:
        """The rows, with each missing cell's mean given the row's other cells."""
        if not len(missing.lacking(rows)):
            return rows.x.copy()
        return missing.Evaluation(rows, self.precompute(rows, params)).impute(resp)

    def m_step(self, stats: Moments, params: GaussianParams) -> GaussianParams:
        """The weighted means, and the weighted covariances within the structure and the guard."""
        structure = self.structure
        summary = moments.summarize(stats, structure.diagonal)
        previous = linalg.diagonal(params.covariances) if structure.diagonal else params.covariances
        covariances = guard.covariances(structure, summary, stats.floor, previous)
        if structure.diagonal:
            covariances = linalg.diagonal_matrices(covariances)
        return GaussianParams(summary.means, covariances)

    def complete_loglik(self, stats: Moments, params: GaussianParams) -> Any:
        natural = Whitened.of(params, self.structure.diagonal).natural(stats.anchors)
        return (natural * stats.sums).sum((-2, -1))

    def check(self, rows: Rows) -> None:
        if self.covariance in UNIVARIATE and rows.x.shape[1] > 1:
            raise DataError(
                f"covariance {self.covariance!r} is for one column, but x has {rows.x.shape[1]}. "
                f"Use a structure of three letters, such as {self.covariance * 3!r}."
            )
        if max(np.fmax.reduce(rows.x, None), -np.fmin.reduce(rows.x, None)) > 1e140:
            rows.refuse(np.abs(rows.x) > 1e140, "Its square would overflow. Rescale the column.")

    def redundant(self, rows: Rows) -> dict[int, str]:
        return survey.redundant(rows, self.structure)

    def survey(self, rows: Rows) -> survey.Frame:
        return survey.frame(rows, self.structure)

    def admit(self, params: GaussianParams) -> GaussianParams:
        given = params.covariances
        scale = np.sqrt(np.abs(linalg.diagonal(given)))
        slack = 1e-6 * scale[:, :, None] * scale[:, None, :]
        good = linalg.is_positive_definite(given) & (abs(given - given.mT) <= slack).all((1, 2))
        if not good.all():
            raise DataError(
                f"start: covariance {good.argmin()} is not symmetric and positive definite."
            )
        own = linalg.diagonal(given) if self.structure.diagonal else (given + given.mT) / 2
        nearest = self.structure.estimate(own, np.ones(len(own)), own)
        nearest = linalg.diagonal_matrices(nearest) if self.structure.diagonal else nearest
        if (abs(nearest - given) > slack).any():
            raise DataError(
                f"start: the covariances do not have the structure {self.covariance!r}. Start "
                "from a fit with this structure or a smaller one."
            )
        return GaussianParams(params.means, nearest)

    def flaws(self, stats: Moments, params: GaussianParams) -> Iterator[Flaw]:
        return guard.flaws(self.structure, stats, params)

    def rounding(self, stats: Moments, params: GaussianParams) -> Any:
        components = Whitened.of(params, self.structure.diagonal)
        # Terms cancel within the density, and a mean far from zero is itself rounded.
        sizes = linalg.diagonal(params.covariances) + survey.EPS * params.means**2
        each = kernel.cancellation(components, sizes, stats.anchors)
        return 4 * survey.EPS * (stats.sums[..., 0] * each).sum(-1)

    def row_size(self, rows: Rows, k: int) -> int:
        d, diagonal = rows.x.shape[1], self.structure.diagonal
        size = d + 24 * k if kernel.is_wide(d, k, diagonal) else moments.n_features(d, diagonal)
        return size if diagonal else size + missing.row_size(rows, k)

    def n_params(self, params: GaussianParams) -> int:
        return params.means.size + self.structure.n_params(*params.means.shape)

    def sample(self, params: GaussianParams, labels: NDArray[np.intp], rng: Generator) -> Array:
        x = rng.standard_normal((len(labels), params.means.shape[1]))
        for j, lower in enumerate(linalg.cholesky(params.covariances)):
            members = np.flatnonzero(labels == j)
            x[members] = x[members] @ lower.T + params.means[j]
        return x
