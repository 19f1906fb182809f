"""Starts from an eigendecomposition.

Given the noise variances Psi, the best loadings are known (Lawley, 1940): they lie along the
leading eigenvectors of Psi^-1/2 S Psi^-1/2, where S is the sample covariance.
"""

from typing import NamedTuple

import numpy as np

from emkit.data import Rows
from emkit.models.factor.posterior import FactorParams, summary
from emkit.protocols import Array

IMPUTED_ROWS = 10_000
REFINEMENTS = 12


class Sample(NamedTuple):
    """A table's mean, and its covariance as root' root."""

    mean: Array
    root: Array  # (at most d + 1, d)

    @classmethod
    def of(cls, rows: Rows) -> "Sample":
        """With gaps, that of the table filled with its means and stretched to the right spread."""
        centre, stretch = rows.frame.centre, 1.0
        if np.isnan(rows.x.sum()):
            rows = rows.thinned(IMPUTED_ROWS)
            missing = np.isnan(rows.x)
            stretch = (len(rows) / np.maximum((~missing).sum(0), 1)) ** 0.5
            rows = rows.replace(x=np.where(missing, centre, rows.x))
        block = summary(rows)
        mean = block.ones @ block.x / rows.n_units
        offsets = block.x - block.ones[:, None] * mean
        return cls(centre + mean, offsets * (stretch / rows.n_units**0.5))

    @property
    def variances(self) -> Array:
        return np.asarray(np.einsum("rd,rd->d", self.root, self.root))

    def axes(self, noise: Array, q: int, exact: bool = False) -> tuple[Array, Array]:
        """The q largest eigenvalues of Psi^-1/2 S Psi^-1/2, falling, and their vectors (d, q)."""
        x, width = self.root / np.sqrt(noise), q + 10
        if not exact and min(x.shape) > 8 * width:
            # Subspace iteration (Halko, Martinsson and Tropp, 2011) keeps the part that matters.
            leading = np.random.default_rng(0).standard_normal((width, x.shape[1]))
            for _ in range(3):
                leading = np.linalg.qr(x @ leading.T)[0].T @ x
            x = leading
        if len(x) >= x.shape[1] or len(x) <= q + 1:
            values, vectors = np.linalg.eigh(x.T @ x)
            return values[: -q - 1 : -1], vectors[:, : -q - 1 : -1]
        values, vectors = np.linalg.eigh(x @ x.T)  # a wide table has few rows
        values = np.maximum(values[: -q - 1 : -1], 1e-12 * values[-1])
        return values, x.T @ vectors[:, : -q - 1 : -1] / np.sqrt(values)

    def params(self, noise: Array, values: Array, vectors: Array) -> FactorParams:
        # A factor that started at exactly zero would stay there.
        lengths = np.sqrt(np.maximum(values - 1, 0.01))
        return FactorParams(self.mean, np.sqrt(noise)[:, None] * vectors * lengths, noise)

    def given(self, noise: Array, q: int) -> FactorParams:
        """The best parameters with these noise variances."""
        return self.params(noise, *self.axes(noise, q))

    def principal(self, q: int, floor: Array) -> FactorParams:
        """Probabilistic PCA in closed form (Tipping and Bishop, 1999)."""
        values, vectors = self.axes(np.ones(len(floor)), q, exact=True)
        noise = np.maximum((self.variances.sum() - values.sum()) / (len(floor) - q), floor)
        return self.params(noise, values / noise[0], vectors)

    def refined(self, noise: Array, q: int, floor: Array) -> FactorParams:
        """Alternate the best loadings with a damped scoring step for each noise variance."""
        variances = self.variances
        for _ in range(REFINEMENTS):
            values, vectors = self.axes(noise, q)
            squares = vectors**2
            excess = variances / noise - 1 - squares @ np.maximum(values - 1, 0)
            if np.abs(excess).max() < 1e-4:
                return self.params(noise, values, vectors)
            change = excess / np.maximum(1 - squares.sum(1), 0.5) ** 2
            noise = np.maximum(noise * (1 + np.maximum(change, excess.clip(None, -0.6))), floor)
        return self.given(noise, q)

    def is_clear(self, params: FactorParams) -> bool:
        """Whether the weakest factor far outweighs the next, and none rests on a single column.

        Rival optima are other choices among factors of like strength.
        """
        values, vectors = self.axes(params.noise_variances, params.loadings.shape[1] + 1)
        leverage = (vectors[:, :-1] ** 2).sum(1).max()
        return bool(values[-2] - 1 > 5 * (values[-1] - 1) and leverage < 0.95)
