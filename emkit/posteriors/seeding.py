"""Rough assignments of rows to groups by distance alone, for when there are no parameters yet.

Centres may have leading axes: each entry is then a separate attempt, and all advance together.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.posteriors.independent import argmax
from emkit.protocols import Array, Points


def standardize(points: Points) -> Points:
    """Zero mean and unit variance in each column, so that the data's units do not matter."""
    shares = points.weights / points.weights.sum()
    z = points.z - shares @ points.z
    spread = np.sqrt(shares @ (z * z))
    varies = spread > 1e-14 * np.abs(points.z[0])
    return points._replace(z=z * (varies / np.where(varies, spread, 1)))


def draw(odds: Array, rng: Generator, size: int = 1) -> NDArray[np.intp]:
    """For each row of `odds`, shape (b, n), `size` positions drawn in proportion to it."""
    b, n = odds.shape
    steps = np.cumsum(odds / (odds.sum(-1, keepdims=True) + 1e-300))
    ends = steps[n - 1 :: n, None]
    starts = np.vstack([[0.0], ends[:-1]])
    found = np.searchsorted(steps, starts + (ends - starts) * rng.random((b, size)), "right")
    positions: NDArray[np.intp] = (found - n * np.arange(b)[:, None]).clip(0, n - 1)
    return positions


def seed_centres(
    points: Points, k: int, rng: Generator, shape: tuple[int, ...] = (), tries: int | None = None
) -> Array:
    """k rows as centres, shape (*shape, k, p), by k-means++ (Arthur and Vassilvitskii, 2007).

    Each centre is the best of `tries` rows, drawn in proportion to their squared distance from the
    centres so far. With `tries=0` all rows are equally likely, except those already taken. A group
    that has labelled rows takes one of them.
    """
    z, weights, labels = points
    b = int(np.prod(shape))
    tries = 2 + int(np.log(k)) if tries is None else tries
    norms = (z * z).sum(1)
    centres = np.empty((b, k, z.shape[1]))
    closest = np.full((b, len(z)), 4 * norms.max() + 1)
    is_labelled = [labels is not None and weights[labels == j].any() for j in range(k)]
    for j in sorted(range(k), key=lambda j: not is_labelled[j]):
        odds = weights * (closest if tries else closest > 1e-12)
        if is_labelled[j]:
            odds = np.broadcast_to(weights * (labels == j), odds.shape)
        chosen = draw(odds, rng, max(tries, 1) if j else 1)
        distances = (-2 * z[chosen.ravel()] @ z.T).reshape(*chosen.shape, -1)
        distances += norms
        distances += norms[chosen][..., None]
        np.minimum(distances, closest[:, None], out=distances)
        best = np.arange(b), (distances @ weights).argmin(-1)
        centres[:, j], closest = z[chosen[best]], np.abs(distances[best])
    return centres.reshape(*shape, k, -1)


def nearest(z: Array, centres: Array) -> NDArray[Any]:
    """Each row's nearest centre, shape (..., n)."""
    scores = (centres.reshape(-1, z.shape[1]) @ z.T).reshape(*centres.shape[:-1], -1)
    scores -= 0.5 * (centres * centres).sum(-1, keepdims=True)
    return argmax(scores)[0]


def lloyd(points: Points, centres: Array, max_iter: int) -> NDArray[Any]:
    """The labels after at most `max_iter` steps of k-means from `centres`."""
    z, weights, known = points
    weighted = np.column_stack([z * weights[:, None], weights])
    labels = nearest(z, centres)
    for _ in range(max_iter):
        assigned = labels if known is None else np.where(known >= 0, known, labels)
        members = assigned[..., None, :] == np.arange(centres.shape[-2])[:, None]
        sums = (members.reshape(-1, len(z)).astype(float) @ weighted).reshape(
            *centres.shape[:-1], -1
        )
        centres = np.where(sums[..., -1:] > 0, sums[..., :-1] / (sums[..., -1:] + 1e-300), centres)
        labels, previous = nearest(z, centres), labels
        if np.array_equal(labels, previous):
            break
    return labels
