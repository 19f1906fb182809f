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
    """Lower factors. A matrix that is not positive definite gets NaN in its last entry."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:  # NumPy does not say which one failed
        if matrices.ndim == 2:
            return np.full_like(matrices, np.nan)
        if matrices.shape[-1] <= SMALL:
            return _eliminate(matrices, inverse=False)
        return np.array([cholesky(part) for part in matrices])


def is_positive_definite(matrices: Array) -> NDArray[np.bool_]:
    lower = _eliminate(matrices, False) if _are_many(matrices, 24) else cholesky(matrices)
    return lower[..., -1, -1] > 0


def whitener(covariances: Array) -> tuple[Array, Array]:
    """Lower triangular W with W'W the inverse of each covariance, and the log-determinants.

    The log-determinant is NaN where a covariance is not positive definite.
    """
    if _are_many(covariances, 12):
        inverse = _eliminate(covariances, inverse=True)
        return inverse, -2 * np.add.reduce(np.log(diagonal(inverse)), -1)
    lower = cholesky(covariances)
    log_det = 2 * np.add.reduce(np.log(diagonal(lower)), -1)
    # Inverting the upper factor needs no pivoting, so the columns' units cannot matter.
    return np.linalg.inv(lower.mT).mT, log_det


def _are_many(matrices: Array, per_column: int) -> bool:
    """Whether a loop over the columns beats one call of LAPACK for each matrix."""
    d = matrices.shape[-1]
    return bool(d <= SMALL and matrices.size > per_column * d**3)


def _eliminate(matrices: Array, inverse: bool) -> Array:
    """L or its inverse, by the row operations that take [A, I] to [L', inverse of L]."""
    d = matrices.shape[-1]
    work = np.zeros((d, d * (1 + inverse), matrices.size // (d * d)))  # the stack runs fastest
    work[:, :d] = matrices.reshape(-1, d, d).T
    if inverse:
        work[range(d), range(d, 2 * d)] = 1
    with np.errstate(all="ignore"):
        for j in range(d):
            live = slice(j, d + j + 1)
            row = work[j, live]
            row /= np.sqrt(row[0])
            work[j + 1 :, live] -= row[1 : d - j, None] * row
    result = work[:, d:].transpose(2, 0, 1) if inverse else work.T * np.tri(d)
    return np.ascontiguousarray(result).reshape(matrices.shape)


def raise_to_floor(matrices: Array, floor: Array) -> Array:
    """The covariance above diag(floor) that is most likely, given each sample covariance."""
    scale = np.sqrt(floor[..., :, None] * floor[..., None, :])
    values, vectors = np.linalg.eigh(matrices / scale)
    lift = (vectors * np.maximum(1 - values, 0)[..., None, :]) @ vectors.mT
    raised: Array = matrices + scale * (lift + lift.mT) / 2
    return raised
