"""The likeliest covariances that share their axes, but not their shapes (Flury, 1984).

Given the axes, the variances along them have a closed form, so only the axes are sought. They turn
by the rotation exp(angles), where `angles` is antisymmetric, and a turn that does not pay is
shortened. The cost to lower is the weighted mean of the log-determinants.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emkit import linalg
from emkit.families.gaussian.axes import SETTLED, compose, pool, principal, rounds
from emkit.protocols import Array

NEWTON_COLUMNS = 16  # Newton's step costs d^6


class View(NamedTuple):
    axes: Array  # (1, d, d)
    scatter: Array  # (k, d, d), in those axes
    variances: Array  # (k, d): the model's
    cost: Array


def estimate(
    scatter: Array, shares: Array, previous: Array, constrain: Callable[[Array], Array] | None
) -> Array:
    """`constrain`, if given, equalises the volumes of the variances along the axes."""
    d = scatter.shape[-1]
    identity = np.eye(d)

    def view(axes: Array) -> View:
        turned = axes.mT @ scatter @ axes
        variances = constrain(linalg.diagonal(turned)) if constrain else linalg.diagonal(turned)
        return View(axes, turned, variances, np.vecdot(shares, np.log(variances).sum(-1)))

    here = view(_recover(scatter, shares, previous))
    length = np.ones_like(here.cost)
    for _ in rounds(shares):
        precisions = shares[..., None] / here.variances
        pull = np.einsum("...ki,...kij->...ij", precisions, here.scatter)
        cross = precisions.mT @ linalg.diagonal(here.scatter)
        excess = cross - linalg.diagonal(cross)[..., None]
        slope, curvature = pull - pull.mT, abs(excess + excess.mT) + 1e-12
        # The best turn within each plane, were the variances and the other planes held.
        angles = np.arctan2(2 * slope, curvature) / 2
        if not (angles * slope > SETTLED**2).any():
            break
        if shares.ndim == 1 and d <= NEWTON_COLUMNS and np.isfinite(slope + here.cost).all():
            angles = _newton(here, precisions, pull, curvature, constrain is not None)
        half = np.where(np.isfinite(angles), angles, 0.0) * (length[..., None, None] / 2)
        cayley = np.linalg.solve(identity - half, identity + half)
        trial = view(here.axes @ cayley[..., None, :, :])
        better = trial.cost <= here.cost + 1e-15 * (d + abs(here.cost))
        here = (
            trial if better.all() else View(*map(_choose, [better] * 4, trial, here, strict=True))
        )
        if (length := np.where(better, np.minimum(2 * length, 1), length / 3)).max() < 1e-3:
            break  # rounding hides whatever is left to gain
    return compose(here.variances, here.axes)


def _choose(flags: Array, new: Array, old: Array) -> Array:
    return np.where(flags.reshape(flags.shape + (1,) * (new.ndim - flags.ndim)), new, old)


def _recover(scatter: Array, shares: Array, previous: Array) -> Array:
    """The axes that `previous` share."""
    # In a blend with unrelated weights, two axes tie only if they tie in every component.
    weights = np.sqrt(np.pi + np.arange(shares.shape[-1])) / linalg.diagonal(previous).sum(-1)
    # If the previous covariances are all equal, the pooled scatter's axes can only be better.
    tied = (previous == previous[..., :1, :, :]).all((-3, -2, -1), keepdims=True)
    return principal(np.where(tied, pool(scatter, shares), pool(previous, weights)))[1]


@functools.lru_cache(maxsize=NEWTON_COLUMNS)
def _planes(d: int) -> Array:
    """A basis of the antisymmetric matrices, shape (d (d - 1) / 2, d, d)."""
    i, j = np.triu_indices(d, 1)
    planes = np.zeros((len(i), d, d))
    planes[np.arange(len(i)), i, j] = 1
    return planes - planes.mT


def _newton(here: View, precisions: Array, pull: Array, curvature: Array, equal: bool) -> Array:
    """Newton's angles, with negative curvature made positive so that saddles repel."""
    scatter, d = here.scatter, len(pull)
    planes = _planes(d)
    flat = planes.reshape(len(planes), -1)
    units = (abs(flat) @ curvature.ravel() / 2 + 1) ** -0.5
    # The Hessian has a block for each column of the angles.
    relative = scatter / linalg.diagonal(scatter)[..., None]
    masses = np.vecdot(precisions, linalg.diagonal(scatter)) / d
    blocks = (precisions.T @ scatter.reshape(-1, d * d)).reshape(d, d, d) - (pull + pull.T) / 2
    blocks -= 2 * (relative.transpose(1, 2, 0) * masses) @ relative.swapaxes(0, 1)
    hessian = (planes.swapaxes(0, 1) @ blocks).swapaxes(0, 1).reshape(flat.shape) @ flat.T
    if equal:
        slopes = relative.reshape(-1, d * d) @ flat.T
        hessian += 2 / d * (slopes.T * masses) @ slopes
    values, vectors = np.linalg.eigh(hessian * units * units[:, None])
    step = vectors @ (flat @ pull.ravel() * units @ vectors / (abs(values) + 1e-10))
    step *= units / max(1, 3 * abs(step).max())
    angles: Array = (step @ flat).reshape(d, d)
    return angles
