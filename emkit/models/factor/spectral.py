"""The best loadings for given noise variances Psi (Lawley, 1940).

They lie along the leading eigenvectors of Psi^-1/2 S Psi^-1/2, where S is the sample covariance.
"""

from typing import Any, NamedTuple

import numpy as np

from emkit.data import Rows
from emkit.models.factor.posterior import FactorParams, summary
from emkit.protocols import Array

FEW = 64  # columns up to which a full eigendecomposition is the quicker
SPARE = 4  # eigenvectors beyond the q that are wanted: they speed those up


class Axes(NamedTuple):
    """The leading eigenvalues, falling, and their vectors."""

    values: Array  # (..., m)
    vectors: Array  # (..., d, m)


class Spectrum:
    """A complete table, whose covariance is S = root' root + diag(extra), and q factors."""

    def __init__(self, rows: Rows, q: int, extra: Any = 0.0):
        block, self.n, self.q, self.extra = summary(rows), rows.n_units, q, extra
        mean = block.ones @ block.x / self.n
        self.mean = rows.frame.centre + mean
        self.root = (block.x - block.ones[:, None] * mean) / self.n**0.5
        self.variances: Array = np.einsum("rd,rd->d", self.root, self.root) + extra
        self.is_wide = len(mean) > max(FEW, 5 * (q + SPARE))
        if not self.is_wide:
            self.covariance = self.root.T @ self.root + extra * np.eye(len(mean))

    def axes(self, noise: Array, near: Array | None = None) -> Axes:
        """Those for `noise` (..., d).

        On a wide table they are only the best within the span of the vectors `near` and their
        images (Rayleigh-Ritz), so they improve with each call that passes them back.
        """
        scale, width = noise[..., None] ** -0.5, self.q + SPARE
        if not self.is_wide:
            values, vectors = np.linalg.eigh(self.covariance * scale * scale.mT)
        else:

            def image(v: Array) -> Array:
                scaled = scale * v
                return np.asarray(scale * (self.root.T @ (self.root @ scaled) + extra * scaled))

            extra = np.reshape(self.extra, (-1, 1))
            if near is None:
                near = image(np.random.default_rng(0).standard_normal((len(self.mean), width)))
            basis = np.linalg.qr(np.concatenate([near, image(near)], -1))[0]
            scaled = scale * basis
            rooted = self.root @ scaled
            values, vectors = np.linalg.eigh(rooted.mT @ rooted + (extra * scaled).mT @ scaled)
            vectors = basis @ vectors
        return Axes(values[..., ::-1][..., :width], vectors[..., ::-1][..., :width])

    def params(self, noise: Array, axes: Axes | None = None) -> FactorParams:
        """The best parameters with these noise variances."""
        values, vectors = (part[..., : self.q] for part in axes or self.axes(noise))
        # A factor that started at exactly zero would stay there.
        lengths = np.sqrt(np.maximum(values - 1, 0.01))
        return FactorParams(self.mean, np.sqrt(noise)[:, None] * vectors * lengths, noise)

    def unexplained(self, variances: Array) -> Array:
        """A guess at the noise: what the other columns leave of each, or else the leading axes."""
        if self.is_wide:
            return variances - (self.params(variances / 2).loadings ** 2).sum(1)
        ridge = np.clip(len(variances) / self.n, 1e-3, 1) ** 2 / 2
        scale = np.sqrt(variances)
        padded = self.covariance / scale / scale[:, None] + ridge * np.eye(len(scale))
        return np.asarray(variances / np.linalg.inv(padded).diagonal() / (1 + ridge))

    def principal(self, floor: Array) -> FactorParams:
        """Probabilistic PCA in closed form (Tipping and Bishop, 1999)."""
        ones = np.ones(len(floor))
        values, vectors = self.axes(ones)
        for _ in range(30 * self.is_wide):
            before, (values, vectors) = values, self.axes(ones, vectors)
            if np.allclose(values[: self.q], before[: self.q], 1e-12, 0):
                break
        rest = (self.variances.sum() - values[: self.q].sum()) / (len(floor) - self.q)
        noise = np.maximum(rest, floor)
        return self.params(noise, Axes(values / noise[0], vectors))
