"""Covariances as variances along orthogonal axes."""

import numpy as np

from emkit import linalg
from emkit.protocols import Array

SETTLED = 1e-9  # the relative change at which an iteration within the M-step stops


def rounds(shares: Array) -> range:
    """An inner iteration's allowance. The next M-step goes on from where it ends.

    Candidates in a batch are only ranked, so a step uphill is enough for them.
    """
    return range(40 if shares.ndim == 1 else 2)


def pool(covariances: Array, shares: Array) -> Array:
    """The weighted mean over components, whose axis stays, with length one."""
    pooled: Array = shares[..., None, :] @ covariances.reshape(*shares.shape, -1)
    return pooled.reshape(*pooled.shape[:-1], *covariances.shape[shares.ndim :])


def compose(variances: Array, axes: Array) -> Array:
    """The covariances that have `variances` along the columns of `axes`."""
    matrices = (axes * (variances[..., None, :] / 2)) @ axes.mT
    symmetric: Array = matrices + matrices.mT
    return symmetric


def principal(matrices: Array) -> tuple[Array, Array]:
    """Rising eigenvalues, and eigenvectors as columns. A matrix that is not finite gives zeros."""
    if not np.isfinite(matrices).all():
        matrices = np.where(np.isfinite(matrices).all((-2, -1), keepdims=True), matrices, 0.0)
    values, vectors = np.linalg.eigh(matrices)
    rough = np.asarray(values[..., 0] < 1e-7 * values[..., -1])
    if np.count_nonzero(rough):
        better = _graded(matrices[rough])
        found = better[0][:, -1] > 0
        rough[rough.copy()] = found
        values[rough], vectors[rough] = (part[found] for part in better)
    return values, vectors


def _graded(matrices: Array) -> tuple[Array, Array]:
    """For columns in very different units.

    Small eigenvalues keep their digits if the large columns come first, and if the work is done on
    the Cholesky factor, whose condition number is the square root of the matrix's. A matrix that
    is not even positive semidefinite gives zeros.
    """
    order = np.argsort(-linalg.diagonal(matrices), -1)
    rows = np.take_along_axis(matrices, order[..., :, None], -2)
    ordered = np.take_along_axis(rows, order[..., None, :], -1)
    lower = linalg.cholesky(ordered)
    for share in 1e-14, 1e-12, 1e-10:  # rounding can leave a singular scatter a little negative
        if (failed := ~(lower[:, -1, -1] > 0)).any():
            lower[failed] = linalg.cholesky(ordered[failed] * (1 + share * np.eye(order.shape[-1])))
    left, roots, _ = np.linalg.svd(np.where(lower[:, -1:, -1:] > 0, lower, 0.0))
    vectors = np.take_along_axis(left[..., ::-1], np.argsort(order, -1)[..., :, None], -2)
    return roots[..., ::-1] ** 2, vectors
