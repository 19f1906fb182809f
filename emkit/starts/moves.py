"""Groupings of rows for a search to try: fresh ones, and changes to a good one.

They are all responsibilities, shape (candidates, k, n), so they serve any `Clustering` model.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from emkit.posteriors.seeding import draw, lloyd, seed_centres, standardize
from emkit.protocols import Array, Points

K = dict(
    guided=1,
    cut=1,
    core=0.5,
    ball=1,
    slab=1,
    pdel=0.7,
    lp=0.5,
    ovp=1,
    cp=1,
    soft=1,
    lloyd=0,
    rank=0.5,
    gp=1,
    top=0.6,
)
MOST_AXES = 8


def fresh(points: Points, k: int, size: int, rng: Generator) -> Array:
    """Partitions about k-means++ seeds and about random rows, by value and by rank."""
    z = points.z
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in z.T])
    views = [points, standardize(points._replace(z=ranks.astype(float)))]
    labels = []
    for view, tries, steps in [(0, None, 2), (1, 1, 0), (0, 1, 0), (1, 0, 0)][:size]:
        centres = seed_centres(views[view], k, rng, (-(-size // 4),), tries)
        labels.append(lloyd(views[view], centres, steps))
    resp: Array = (np.concatenate(labels)[:, None] == np.arange(k)[:, None]) + 1e-6
    return resp


def condensed(points: Points) -> Points:
    """The points on their first few principal axes: enough for cutting groups up."""
    z = points.z
    if z.shape[1] <= MOST_AXES:
        return points
    axes = np.linalg.svd(z[:: 1 + len(z) // 512], full_matrices=False)[2][:MOST_AXES]
    return points._replace(z=z @ axes.T)


class Groups(NamedTuple):
    """A grouping, with each group's rows seen along its own principal axes."""

    resp: Array  # (k, n)
    mass: Array  # (k, n): responsibility times weight
    scores: Array  # (k, p, n), standardised within the group
    skew: Array  # (k, p)
    misfit: Array  # (k, p): how far from normal the scores are, in nats

    @classmethod
    def of(cls, points: Points, resp: Array) -> "Groups":
        resp = np.ascontiguousarray(resp) + 1e-30
        mass = resp * points.weights
        counts = mass.sum(1, keepdims=True)
        shares = mass / counts
        offsets = points.z.T - (shares @ points.z)[:, :, None]
        variances, axes = np.linalg.eigh((offsets * shares[:, None]) @ offsets.mT)
        variances = np.maximum(variances, 1e-12 * variances[:, -1:] + 1e-100)
        scores = (axes / np.sqrt(variances)[:, None]).mT @ offsets
        squares = scores * scores
        skew, kurtosis = (((squares * m) @ shares[..., None])[..., 0] for m in (scores, squares))
        # Two separate lumps bring the kurtosis down to its least, skew^2 + 1.
        lumpy = np.log(2 / np.clip(kurtosis - skew**2 - 1, 1e-9, 2)) ** 2
        return cls(resp, mass, scores, skew, counts * (lumpy + np.log1p(skew**2) / 4) + 1e-9)


def changed(groups: Groups, size: int, rng: Generator) -> Array:
    """Split-and-merge moves (after Ueda and others, 2000): free one component, and use it to take
    a part of another."""
    each = np.arange(size)
    resp, freed = _free_one(groups, size, rng)
    donor, part = _parts(groups, freed, rng)
    taken = resp[each, donor] * (part + 1e-4)
    resp[each, donor] -= K["soft"] * taken
    resp[each, freed] = taken
    return resp


def _free_one(groups: Groups, size: int, rng: Generator) -> tuple[Array, Array]:
    """Merge two components that overlap, or share out the rows of one that is little needed."""
    resp, each, k = groups.resp, np.arange(size), len(groups.resp)
    overlaps = groups.mass @ resp.T
    norms = np.sqrt(overlaps.diagonal())
    overlaps = ((overlaps / norms / norms[:, None]) ** K["ovp"] + 1e-12) * (1 - np.eye(k))
    heir, freed = np.divmod(draw(overlaps.reshape(1, -1), rng, size)[0], k)
    need = 1 - (groups.mass * np.log1p(1e-12 - resp.clip(0, 1))).sum(1)
    shared_out = rng.random(size) < K["pdel"]
    freed = np.where(shared_out, draw(need[None] ** -K["lp"], rng, size)[0], freed)
    result = np.repeat(resp[None], size, 0)
    result[each, heir] += resp[freed] * ~shared_out[:, None]
    result[each, freed] = 0
    result /= result.sum(1, keepdims=True)
    return result, freed


def _parts(groups: Groups, freed: Array, rng: Generator) -> tuple[Array, Array]:
    """For each move, the group to cut and the rows to take from it."""
    size, (k, p, _) = len(freed), groups.scores.shape
    each, counts = np.arange(size), groups.mass.sum(1)
    kind = draw(
        np.array([[K[n] for n in ("guided", "cut", "core", "ball", "slab")]], float), rng, size
    )[0]
    others = np.arange(k) != freed[:, None]
    odds = np.where(
        (kind == 0)[:, None, None], groups.misfit ** K["gp"], counts[:, None] ** K["cp"]
    )
    donor, axis = np.divmod(draw((odds * others[..., None]).reshape(size, -1), rng)[:, 0], p)
    members = draw(groups.mass, rng, 64)[donor]
    scores = groups.scores[donor]
    direction = np.where((kind == 0)[:, None], np.eye(p)[axis], rng.normal(size=(size, p)))
    pivot = members[each, rng.integers(64, size=size)]
    along = (direction[:, None] @ scores)[:, 0]
    radii = np.einsum("kpn,kpn->kn", groups.scores, groups.scores)[donor]
    key = along.copy()
    key[kind == 2] = -radii[kind == 2]
    m = kind == 3
    key[m] = radii[m] - 2 * (scores[each, :, pivot][m, None] @ scores[m])[:, 0]
    m = kind == 4
    key[m] = np.abs(along[m] - along[each, pivot][m, None])
    least = np.minimum((2 * p + 4) / counts[donor], 0.4)
    share = np.where(
        kind == 1, rng.uniform(0.15, 0.5, size), least * (K["top"] / least) ** rng.random(size)
    )
    limit = np.sort(np.take_along_axis(key, members, 1))[each, (63 * share).astype(int)]
    limit = np.where(kind == 0, groups.skew[donor, axis] / 2, limit)
    return donor, key <= limit[:, None]
