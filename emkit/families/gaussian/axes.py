"""The orientation of covariances: each one's own axes, or one set of axes for all."""

from collections.abc import Callable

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
    pooled = shares[..., None, :] @ covariances.reshape(*shares.shape, -1)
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
    variances = linalg.diagonal(matrices)
    if variances.max() < 1e5 * variances.min():
        values, vectors = np.linalg.eigh(matrices)
        return values, vectors
    # Columns in very different units. The small eigenvalues keep their digits if the large columns
    # come first, and if the matrix is never squared: so take the singular values of its factor.
    order = np.argsort(-variances, -1)
    rows = np.take_along_axis(matrices, order[..., :, None], -2)
    graded = np.take_along_axis(rows, order[..., None, :], -1)
    values, vectors = np.linalg.eigh(graded)
    lower = linalg.cholesky(graded)
    sound = lower[..., -1, -1] > 0
    left, roots, _ = np.linalg.svd(lower[sound])
    values[sound], vectors[sound] = roots[..., ::-1] ** 2, left[..., ::-1]
    return values, np.take_along_axis(vectors, np.argsort(order, -1)[..., :, None], -2)


def common(scatter: Array, shares: Array, previous: Array, fit: Callable[[Array], Array]) -> Array:
    """The likeliest covariances that share their axes (Flury, 1984).

    `fit` turns the sample variances along the axes into the model's. With those held, the best
    turn within the plane of any two axes has a closed form. All planes turn at once, and a turn
    that does not pay is halved.
    """
    d = scatter.shape[-1]
    identity = np.eye(d)

    def view(axes: Array) -> tuple[Array, Array, Array]:
        turned = axes.mT @ scatter @ axes
        variances = fit(linalg.diagonal(turned))
        return turned, variances, np.vecdot(shares, np.log(variances).sum(-1))

    axes = _recover(scatter, shares, previous)
    turned, variances, cost = view(axes)
    length = np.ones_like(cost)
    for _ in rounds(shares):
        precisions = shares[..., None] / variances
        pull = (precisions[..., None] * turned).sum(-3, keepdims=True)
        cross = (precisions.mT @ linalg.diagonal(turned))[..., None, :, :]
        excess = cross - linalg.diagonal(cross)[..., None]
        slope, curvature = pull.mT - pull, abs(excess + excess.mT) + 1e-12
        angles = np.arctan2(2 * slope, curvature)
        if not (angles * slope > SETTLED**2).any():
            break
        half = np.where(np.isfinite(angles), angles, 0.0) * (length[..., None, None, None] / 4)
        moved = axes @ np.linalg.solve(identity + half, identity - half)  # Cayley's rotation
        trial = view(moved)
        better = trial[2] <= cost + 4e-16 * (d + abs(cost))
        if better.all():
            axes, (turned, variances, cost) = moved, trial
        else:
            axes, turned, variances, cost = (
                np.where(better.reshape(better.shape + (1,) * (new.ndim - better.ndim)), new, old)
                for new, old in zip((moved, *trial), (axes, turned, variances, cost), strict=True)
            )
        length = np.where(better, np.minimum(1.25 * length, 1), length / 2)
    return compose(variances, axes)


def _recover(scatter: Array, shares: Array, previous: Array) -> Array:
    """The axes that `previous` share, shape (..., 1, d, d)."""
    # In a blend with unrelated weights, two axes tie only if they tie in every component.
    weights = np.sqrt(np.pi + np.arange(shares.shape[-1])) / linalg.diagonal(previous).sum(-1)
    # If the previous covariances are all equal, the pooled scatter's axes can only be better.
    tied = (previous == previous[..., :1, :, :]).all((-3, -2, -1), keepdims=True)
    return principal(np.where(tied, pool(scatter, shares), pool(previous, weights)))[1]
