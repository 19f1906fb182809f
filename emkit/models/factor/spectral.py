"""Starts from an eigendecomposition.

Given the noise variances Psi, the best loadings are known (Lawley, 1940): they lie along the
leading eigenvectors of Psi^-1/2 S Psi^-1/2, where S is the sample covariance.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from emkit.data import Rows
from emkit.models.factor.posterior import FactorParams, summary
from emkit.models.factor.profile import LEAST, Profile
from emkit.protocols import Array

IMPUTED_ROWS = 10_000
REFINEMENTS = 12
LEVERAGE = 0.95  # beyond which a factor rests on one column


class Sample(NamedTuple):
    """A table's mean, and its covariance as root' root."""

    mean: Array
    root: Array  # (at most d + 1, d)

    @classmethod
    def of(cls, rows: Rows) -> Sample:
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

    def searched(
        self, n: float, q: int, floor: Array, effort: float, rng: Generator
    ) -> FactorParams:
        """The best optimum that a search of the profile likelihood finds."""
        variances = np.maximum(self.variances, floor)
        scaled = self.root / np.sqrt(variances)
        profile = Profile(scaled.T @ scaled, n, q)
        shares = profile.best(effort, lambda shares: self.is_clear(shares * variances, n, q), rng)
        values, vectors = self.axes(shares * variances, q, exact=True)
        params = self.params(shares * variances, values, vectors)
        # A column that is a factor by itself goes the rest of the way to the boundary.
        heywood = (shares <= LEAST) & ((vectors**2).sum(1) > 0.99)
        noise = np.maximum(params.noise_variances * ~heywood, floor)
        return FactorParams(params.mean, params.loadings, noise)

    def is_clear(self, noise: Array, n: float, q: int) -> bool:
        """Whether q factors leave little, the weakest far outweighs it, and none is one column.

        Rival optima are other choices among factors of like strength.
        """
        values, vectors = self.axes(noise, q + 1)
        leverage = (vectors[:, :-1] ** 2).sum(1).max()
        chance = (1 + (len(noise) / n) ** 0.5) ** 2  # the largest eigenvalue of pure noise
        outweighs = values[-2] - 1 > 5 * (values[-1] - 1)
        return bool(outweighs and values[-1] < 1.5 * chance and leverage < LEVERAGE)
