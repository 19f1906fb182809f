"""A Gaussian as an exponential family: its features, natural parameters and statistics.

With z = x - anchor, the features are 1, z, and the products z_i z_j for i <= j; or only the
squares, if the covariances are diagonal. Diagonal covariances travel as vectors of variances.
"""

import functools
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import linalg, tree
from emkit.linalg import LOG_2PI
from emkit.protocols import Array


@attrs.frozen(eq=False)
class GaussianParams:
    """`means` has shape (k, d), and `covariances` (k, d, d) whatever their structure."""

    means: Array = tree.array("component", "column")
    covariances: Array = tree.array("component", "column", "column", definite=True)
    # The prior's defaults come from the data, which `log_prior(params)` does not see.
    prior: Any = tree.static(default=None, kw_only=True, repr=False)


@attrs.frozen(eq=False)
class Moments:
    """The features' weighted sums, shape (k, m), taken about `anchors`, shape (d,) or (k, d)."""

    sums: Array
    anchors: Array = tree.static()
    floor: Array = tree.static()  # (d,): the guard's least variance for each column


class Packing(NamedTuple):
    """Between a symmetric matrix of size d + 1 and its upper triangle, both flattened."""

    pack: NDArray[np.intp]
    unpack: NDArray[np.intp]
    halves: Array  # the coefficients that turn the packed entries of A into -x'Ax / 2


@functools.lru_cache(maxsize=16)
def packing(d: int) -> Packing:
    i, j = np.triu_indices(d + 1)
    unpack = np.empty((d + 1, d + 1), np.intp)
    unpack[i, j] = unpack[j, i] = np.arange(len(i))
    return Packing(i * (d + 1) + j, unpack, np.where(i == j, -0.5, -1.0))


def pack(matrices: Array) -> Array:
    d = matrices.shape[-1] - 1
    return matrices.reshape(*matrices.shape[:-2], -1).take(packing(d).pack, -1)


def n_features(d: int, diagonal: bool) -> int:
    return 2 * d + 1 if diagonal else (d + 1) * (d + 2) // 2


def linear_features(x: Array, centre: Array, m: int = 0) -> Array:
    """1 and z, shape (d + 1, n); or as the first of `m` rows."""
    result = np.empty((m or x.shape[1] + 1, len(x)))
    result[0] = 1
    np.subtract(x.T, centre[:, None], out=result[1 : x.shape[1] + 1])
    return result


def features(x: Array, centre: Array, diagonal: bool) -> Array:
    """Shape (m, n)."""
    d = x.shape[1]
    result = linear_features(x, centre, n_features(d, diagonal))
    z, row = result[1 : d + 1], d + 1
    if diagonal:
        np.square(z, out=result[row:])
        return result
    for i in range(d):
        np.multiply(z[i], z[i:], out=result[row : row + d - i])
        row += d - i
    return result


class Whitened(NamedTuple):
    """Components in the form log N(x) = log_peak - |whitener (x - mean)|^2 / 2."""

    means: Array  # (k, d)
    whitener: Array  # (k, d, d), lower triangular; or its diagonal, (k, d)
    log_peak: Array  # (k,)

    @classmethod
    def of(cls, params: GaussianParams, diagonal: bool) -> Whitened:
        if diagonal:
            variances = linalg.diagonal(params.covariances)
            whitener, log_det = variances**-0.5, np.add.reduce(np.log(variances), -1)
        else:
            whitener, log_det = linalg.whitener(params.covariances)
        return cls(params.means, whitener, -0.5 * (log_det + params.means.shape[-1] * LOG_2PI))

    @property
    def diagonal(self) -> bool:
        return self.whitener.ndim == self.means.ndim

    def precisions(self) -> Array:
        """The diagonal of each inverse covariance, shape (k, d)."""
        squares = self.whitener * self.whitener
        return squares if self.diagonal else np.add.reduce(squares, -2)

    def affine(self, anchors: Array) -> Array:
        """The (k, d, d + 1) maps from (1, z) to whitened residuals."""
        shift = self.whitener @ (anchors - self.means)[..., None]
        return np.concatenate([shift, self.whitener], -1)

    def natural(self, anchors: Array) -> Array:
        """The coefficients of the features in the log-density, shape (k, m)."""
        if self.diagonal:
            offset, precisions = self.means - anchors, self.precisions()
            linear = offset * precisions
            constant = self.log_peak - 0.5 * np.vecdot(offset, linear)
            return np.concatenate([constant[..., None], linear, -0.5 * precisions], -1)
        affine = self.affine(anchors)
        natural = pack(affine.mT @ affine) * packing(self.means.shape[-1]).halves
        natural[..., 0] += self.log_peak
        return natural

    def complete_loglik(self, stats: Moments) -> Any:
        return np.add.reduce(np.vecdot(self.natural(stats.anchors), stats.sums), -1)


class Summary(NamedTuple):
    """Each component's weighted sample, described."""

    counts: Array  # (k,)
    means: Array  # (k, d)
    scatter: Array  # (k, d, d), or (k, d) if diagonal: the sample covariance
    squares: Array  # (k, d): the mean of z^2, from which `scatter` inherits its rounding error


def summarize(stats: Moments, diagonal: bool) -> Summary:
    d: Any = len(stats.floor)
    counts = stats.sums[..., 0]
    averages = stats.sums / stats.sums[..., :1]
    offsets = averages[..., 1 : d + 1]
    if diagonal:
        squares = averages[..., d + 1 :]
        scatter = squares - offsets * offsets
    else:
        products = averages.take(packing(d).unpack[1:, 1:], -1)
        squares = linalg.diagonal(products)
        scatter = products - offsets[..., :, None] * offsets[..., None, :]
    return Summary(counts, stats.anchors + offsets, scatter, squares)
