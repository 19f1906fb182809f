"""Between scikit-learn's conventions and emkit's."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from emkit import linalg, starts
from emkit.data import Rows
from emkit.execution import Problem
from emkit.families import Gaussian, GaussianParams
from emkit.protocols import Array

STARTS: dict[str, Any] = {
    "kmeans": starts.KMeans(),
    "k-means++": starts.Init(),
    "random": starts.RandomPartition(),
    "random_from_data": starts.RandomPoints(),
}


@attrs.frozen(repr=False)
class Floored(Gaussian):
    """Gaussians with no variance below `least`. Adding it instead would break monotonicity."""

    least: float = attrs.field(kw_only=True)

    def init(self, rows: Rows, k: int) -> GaussianParams:
        params = super().init(rows, k)
        lift = self.least * np.eye(rows.x.shape[1])
        return attrs.evolve(params, covariances=params.covariances + lift)

    def m_step(self, stats: Any, params: GaussianParams) -> GaussianParams:
        floor = np.maximum(stats.floor, self.least)
        return super().m_step(attrs.evolve(stats, floor=floor), params)


@attrs.frozen
class Repeated:
    start: Any
    times: int

    def propose(self, problem: Problem) -> Iterator[Any]:
        for _ in range(self.times):
            yield from self.start.propose(problem)


def to_compact(matrices: Array, kind: str) -> Array:
    """From (k, d, d) to scikit-learn's shape for the covariance type."""
    diagonal = linalg.diagonal(matrices)
    forms = {"full": matrices, "tied": matrices[0], "diag": diagonal, "spherical": diagonal[:, 0]}
    return np.array(forms[kind])


def to_matrices(compact: Any, kind: str, k: int, d: int) -> Array:
    if kind in ("full", "tied"):
        return np.broadcast_to(compact, (k, d, d))
    return linalg.diagonal_matrices(np.broadcast_to(np.reshape(compact, (k, -1)), (k, d)))


def in_all_columns(fit: Any, rows: Rows, variance: float) -> tuple[Array, Array]:
    """Means and covariances with the redundant columns put back, each with a small `variance`."""
    components, kept, d = fit.params.components, list(fit.layout.kept), rows.x.shape[1]
    if len(kept) == d:
        return components.means.copy(), components.covariances
    x = rows.thinned(len(rows)).x
    slopes, centre = np.eye(d)[kept], np.nanmean(x, 0)
    varying = np.nanmax(x, 0) > np.nanmin(x, 0)
    dropped = ~np.isin(np.arange(d), kept)
    if (dropped & varying).any() and not fit.model.family.structure.diagonal:
        x = x[~np.isnan(x[:, varying]).any(1)]
        centre[varying] = x[:, varying].mean(0)
        z, combined = x - centre, dropped & varying
        sizes = abs(z[:, kept]).max(0)
        slopes[:, combined] = (
            np.linalg.lstsq(z[:, kept] / sizes, z[:, combined])[0] / sizes[:, None]
        )
    covariances = slopes.T @ components.covariances @ slopes
    noise = np.maximum(variance, 1e-9 * linalg.diagonal(covariances).max(0))
    return centre + (components.means - centre[kept]) @ slopes, covariances + np.diag(
        dropped * noise
    )
