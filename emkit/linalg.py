"""Linear algebra on stacks of matrices, where one bad matrix must not spoil the others."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
EPS = float(np.finfo(float).eps)
LOG_2PI = float(np.log(2 * np.pi))
SMALL = 16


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
    """Lower factors. A matrix that is not positive definite gets NaN."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:  # NumPy does not say which one failed
        if matrices.ndim == 2:
            return np.full_like(matrices, np.nan)
        return np.array([cholesky(part) for part in matrices])


def is_positive_definite(matrices: Array) -> NDArray[np.bool_]:
    if _are_many(matrices, 24):
        return np.isfinite(eliminate(matrices.T.copy())[1]).T
    return cholesky(matrices)[..., -1, -1] > 0


def whitener(covariances: Array) -> tuple[Array, Array]:
    """Lower triangular W with W'W the inverse of each covariance, and the log-determinants.

    The log-determinant is NaN where a covariance is not positive definite.
    """
    if _are_many(covariances, 12):
        inverse, log_det = eliminate(covariances.T.copy())
        return np.ascontiguousarray(inverse.T.mT), log_det.T
    lower = cholesky(covariances)
    log_det = 2 * np.add.reduce(np.log(diagonal(lower)), -1)
    # Inverting the upper factor needs no pivoting, so the columns' units cannot matter.
    return np.linalg.inv(lower.mT).mT, log_det


def _are_many(matrices: Array, per_column: int) -> bool:
    """Whether a loop over the columns beats one call of LAPACK for each matrix."""
    d = matrices.shape[-1]
    return bool(d <= SMALL and matrices.size > per_column * d**3)


@np.errstate(all="ignore")
def eliminate(matrices: Array) -> tuple[Array, Array]:
    """`whitener` for many small matrices, of shape (d, d, ...), which it overwrites.

    It does Gaussian elimination in all at once, and each row ends as that of the inverse factor.
    """
    d = len(matrices)
    pivots: Array = np.empty(matrices.shape[1:])
    for i in range(d):
        pivots[i], matrices[i, i] = matrices[i, i], 1
        if i + 1 < d:
            column = matrices[i, i + 1 :] / pivots[i]
            matrices[i + 1 :, i] = 0
            matrices[i + 1 :] -= column[:, None] * matrices[i]
            matrices[i, i + 1 :] = 0
    pivots[pivots == 0] = np.nan
    matrices *= 1 / np.sqrt(pivots[:, None])
    return matrices, np.log(pivots).sum(0)


def raise_to_floor(matrices: Array, floor: Array) -> Array:
    """The covariance above diag(floor) that is most likely, given each sample covariance."""
    scale = np.sqrt(floor[..., :, None] * floor[..., None, :])
    values, vectors = np.linalg.eigh(matrices / scale)
    lift = (vectors * np.maximum(1 - values, 0)[..., None, :]) @ vectors.mT
    raised: Array = matrices + scale * (lift + lift.mT) / 2
    return raised
