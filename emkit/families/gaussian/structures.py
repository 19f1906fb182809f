"""Covariance structures: from each component's sample covariance to its constrained estimate.

A covariance is volume * axes diag(shape) axes', where the shape's product is 1 and the axes are
orthogonal. A structure's three letters say whether the volume, the shape and the orientation of
the axes are Equal across components, Variable, or the Identity (Celeux and Govaert, 1995).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from emkit import linalg
from emkit.families.gaussian import axes, common_axes
from emkit.families.gaussian.axes import pool
from emkit.protocols import Array


class Structure(NamedTuple):
    volume: str
    shape: str
    orientation: str

    @property
    def diagonal(self) -> bool:
        """Whether it works on vectors of variances, and not on matrices."""
        return self.orientation == "I"

    @property
    def spherical(self) -> bool:
        return self.shape == "I"

    @property
    def tied(self) -> bool:
        return self == ("E", "E", "E")

    def estimate(self, scatter: Array, counts: Array, previous: Array) -> Array:
        """The covariances that maximise Q, shaped as `scatter` is.

        Where there is no closed form, the iteration starts from `previous` and only climbs.
        """
        if self.volume == "V" and self.shape == "V" and self.orientation != "E":
            return scatter
        shares = counts / np.add.reduce(counts, -1, keepdims=True)
        if self.shape == "E" and self.orientation == "V":
            variances, own = axes.principal(scatter)
            fitted = self._scale(variances, shares, linalg.diagonal(previous))
            return axes.compose(fitted, own)
        if self.shape == "V" and self.orientation == "E":
            equalize = partial(_equal_volumes, shares=shares) if self.volume == "E" else None
            return common_axes.estimate(scatter, shares, previous, equalize)
        return self._scale(scatter, shares, previous)

    def _scale(self, scatter: Array, shares: Array, previous: Array) -> Array:
        """Impose volume and shape, on matrices or on the variances along some axes."""
        if self.spherical:
            d = scatter.shape[-1]
            scatter = (np.add.reduce(scatter, -1, keepdims=True) / d).repeat(d, -1)
        if self.volume == "V":
            return _proportional(scatter, shares, previous) if self.shape == "E" else scatter
        if self.shape == "V":
            return _equal_volumes(scatter, shares)
        return tie(scatter, shares)

    def n_params(self, k: int, d: int) -> int:
        copies = {"I": 0, "E": min(k, 1), "V": k}
        sizes = 1, d - 1, d * (d - 1) // 2
        return sum(copies[letter] * size for letter, size in zip(self, sizes, strict=True))

    def rows_needed(self, d: int) -> int:
        """The fewest rows that determine one component's own parameters."""
        if "V" not in self:
            return 0
        return 2 if self.diagonal or "V" not in self[1:] else d + 1


def times(factors: Array, covariances: Array) -> Array:
    """Each covariance, a matrix or a vector of variances, times its own factor."""
    return factors.reshape(factors.shape + (1,) * (covariances.ndim - factors.ndim)) * covariances


def tie(covariances: Array, shares: Array) -> Array:
    """The pooled covariance, once for each component."""
    return pool(covariances, shares).repeat(shares.shape[-1], shares.ndim - 1)


def traces(covariances: Array, ndim: int) -> Array:
    """The trace of each matrix or vector of variances. The result has `ndim` axes."""
    variances = covariances if covariances.ndim == ndim + 1 else linalg.diagonal(covariances)
    total: Array = variances.sum(-1)
    return total


def _equal_volumes(scatter: Array, shares: Array) -> Array:
    """Each scatter, rescaled to the mean of their volumes."""
    is_matrix = scatter.ndim > shares.ndim + 1
    log_det = linalg.whitener(scatter)[1] if is_matrix else np.log(scatter).sum(-1)
    volumes = np.exp(log_det / scatter.shape[-1])
    return times(np.vecdot(shares, volumes)[..., None] / volumes, scatter)


def _proportional(scatter: Array, shares: Array, previous: Array) -> Array:
    """Multiples of one covariance: the best one given the multiples, and the reverse, in turn."""
    d, is_matrix = scatter.shape[-1], scatter.ndim > shares.ndim + 1
    flat = scatter.reshape(*shares.shape, -1)
    volumes = traces(previous, shares.ndim)
    for _ in axes.rounds(shares):
        shape = (shares / volumes)[..., None, :] @ flat
        if is_matrix:
            whitener, _ = linalg.whitener(shape.reshape(*shares.shape[:-1], d, d))
            inverse = (whitener.mT @ whitener).reshape(shape.shape)
        else:
            inverse = 1 / shape
        before, volumes = volumes, np.vecdot(flat, inverse) / d
        if not abs(volumes / before - 1).max() > axes.SETTLED:
            break
    result: Array = (volumes[..., None] * shape).reshape(scatter.shape)
    return result


NAMES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
UNIVARIATE = {"E": "EEI", "V": "VVI"}
SYNONYMS = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
STRUCTURES = {
    name: Structure(*letters)
    for name, letters in (SYNONYMS | {name: name for name in NAMES} | UNIVARIATE).items()
}
