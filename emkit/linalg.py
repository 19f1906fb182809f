"""Linear algebra on stacks of matrices, where one bad matrix must not spoil the others."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def diagonal(matrices: Array) -> Array:
    """(..., d, d) -> (..., d)."""
    return matrices.diagonal(0, -2, -1)


def diagonal_matrices(entries: Array) -> Array:
    """(..., d) -> (..., d, d)."""
    d = entries.shape[-1]
    flat = np.zeros((*entries.shape[:-1], d * d))
    flat[..., :: d + 1] = entries
    return flat.reshape(*entries.shape, d)


def cholesky(matrices: Array) -> Array:
    """Lower factors. A matrix that is not positive definite gets NaN in its last entry."""
    try:
        return cast(Array, np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:  # NumPy does not say which one failed
        lower = np.zeros_like(matrices)
        with np.errstate(all="ignore"):
            for j in range(matrices.shape[-1]):
                known = lower[..., j:, :j] @ lower[..., j, :j, None]
                column = matrices[..., j:, j] - known[..., 0]
                lower[..., j:, j] = column / np.sqrt(column[..., :1])
        return lower


def is_positive_definite(matrices: Array) -> NDArray[np.bool_]:
    return cholesky(matrices)[..., -1, -1] > 0


def whitener(covariances: Array) -> tuple[Array, Array]:
    """Lower triangular W with W'W the inverse of each covariance, and the log-determinants.

    The log-determinant is NaN where a covariance is not positive definite.
    """
    lower = cholesky(covariances)
    pivots = diagonal(lower)
    d = lower.shape[-1]
    log_det = 2 * np.add.reduce(np.log(pivots), -1)
    if lower.size > 16 * d**3:  # many small matrices: a loop over rows beats one call for each
        inverse = diagonal_matrices(1 / pivots)
        for i in range(1, d):
            known = np.einsum("...j,...jk->...k", lower[..., i, :i], inverse[..., :i, :i])
            inverse[..., i, :i] = known / -pivots[..., i, None]
        return inverse, log_det
    # Inverting the upper factor needs no pivoting, so the columns' units cannot matter.
    return cast(Array, np.linalg.inv(lower.mT).mT), log_det


def raise_to_floor(matrices: Array, floor: Array) -> Array:
    """The covariance above diag(floor) that is most likely, given each sample covariance."""
    scale = np.sqrt(floor[..., :, None] * floor[..., None, :])
    values, vectors = np.linalg.eigh(matrices / scale)
    lift = (vectors * np.maximum(1 - values, 0)[..., None, :]) @ vectors.mT
    raised: Array = matrices + scale * (lift + lift.mT) / 2
    return raised
