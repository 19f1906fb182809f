"""Coordinates for `QuasiNewton`, in which a noise variance of zero is an ordinary point."""

import numpy as np

from emkit.models.factor.posterior import FactorParams, FactorStats
from emkit.models.linear import NUDGE
from emkit.protocols import Array


class FactorChart:
    """(mean, loadings) = origin + covariance^1/2 U / sqrt(n), and noise = floor + s^2.

    Both U and s are scaled to about one standard error a unit.
    """

    def __init__(self, stats: FactorStats, params: FactorParams, floor: Array, tied: bool):
        n, noise = stats.zz[0, 0], params.noise_variances
        self.origin, self.floor = np.column_stack([params.mean, params.loadings]), floor
        self.tied, self.cut = tied, self.origin.size
        self.size = self.cut + (1 if tied else len(noise))

        # covariance^1/2 = Psi^1/2 (I + axes diag(extra) axes'), with no d x d matrix.
        self.axes, lengths, _ = np.linalg.svd(params.loadings / noise[:, None] ** 0.5, False)
        self.extra = (np.sqrt(1 + lengths**2) - 1)[:, None]
        self.row_scale = np.sqrt(noise / n)[:, None]

        precision, slope = np.maximum(stats.precision, 1e-6 / stats.frame.variances), stats.score
        information = (
            2 * noise * precision**2 / n + precision / n**0.5 - 2 * slope[:, -1].clip(max=0)
        )
        self.step = self._pooled(information) ** -0.5
        rising = self._pooled(slope[:, -1]) > 0
        self.spread = np.maximum(np.sqrt((noise - floor).clip(0)), NUDGE * self.step * rising)

    def params(self, u: Array) -> FactorParams:
        change = self._mixed(u[: self.cut].reshape(self.origin.shape))
        moved = self.origin + self.row_scale * change
        return FactorParams(moved[:, 0], moved[:, 1:], self.floor + self._spread(u) ** 2)

    def gradient(self, stats: FactorStats, u: Array) -> Array:
        by_noise = self._pooled(2 * self.step * self._spread(u) * stats.score[:, -1])
        return np.concatenate([self._mixed(self.row_scale * stats.score[:, :-1]), by_noise], None)

    def _mixed(self, matrix: Array) -> Array:
        return np.asarray(matrix + self.axes @ (self.extra * (self.axes.T @ matrix)))

    def _spread(self, u: Array) -> Array:
        return np.asarray(self.spread + self.step * u[self.cut :])

    def _pooled(self, by_column: Array) -> Array:
        return by_column.sum(keepdims=True) if self.tied else by_column
