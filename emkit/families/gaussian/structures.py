"""Covariance structures: from each component's sample covariance to its constrained estimate."""

from typing import NamedTuple

import numpy as np

from emkit.protocols import Array


class Structure(NamedTuple):
    diagonal: bool  # works on vectors of variances, not on matrices
    spherical: bool
    tied: bool

    def estimate(self, scatter: Array, counts: Array, previous: Array | None) -> Array:
        """The covariances that maximise Q, shaped as `scatter` is."""
        if self.spherical:
            return np.repeat(scatter.mean(-1, keepdims=True), scatter.shape[-1], -1)
        if self.tied:
            shares = (counts / counts.sum(-1, keepdims=True))[..., None, None]
            return np.repeat((shares * scatter).sum(-3, keepdims=True), counts.shape[-1], -3)
        return scatter

    def n_params(self, k: int, d: int) -> int:
        each = 1 if self.spherical else d if self.diagonal else d * (d + 1) // 2
        return each if self.tied else k * each

    def rows_needed(self, d: int) -> int:
        """The fewest rows that determine one component's own parameters."""
        return 0 if self.tied else 2 if self.diagonal else d + 1


STRUCTURES = {
    "full": Structure(diagonal=False, spherical=False, tied=False),
    "tied": Structure(diagonal=False, spherical=False, tied=True),
    "diag": Structure(diagonal=True, spherical=False, tied=False),
    "spherical": Structure(diagonal=True, spherical=True, tied=False),
}
