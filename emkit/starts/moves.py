"""Groupings of rows for a search to try: fresh ones, and changes to a good one.

They are all responsibilities, shape (candidates, k, n), so they serve any `Clustering` model.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.posteriors.seeding import draw, lloyd, seed_centres, standardize
from emkit.protocols import Array, Points

MOST_AXES = 8
GREEDY = 2  # moves in each cohort that go for the most obvious fault
MEMBERS = 64  # rows drawn from a group, to find its quantiles


def fresh(points: Points, k: int, size: int, rng: Generator) -> Array:
    """Partitions about k-means++ seeds and about random rows, by value and by rank."""
    z = points.z
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in z.T])
    views = [points, standardize(points._replace(z=ranks.astype(float)))]
    labels = []
    # In many columns EM hardly leaves its first partition, and a step of k-means costs far less.
    thorough = int(np.clip(z.shape[1] - 4, 2, 12))
    for view, tries, steps in [(0, None, thorough), (1, 1, 0), (0, 1, 0), (1, 0, 0)][:size]:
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
    kurtosis: Array  # (k, p)
    misfit: Array  # (k, p): how far from normal the scores are, in nats

    @classmethod
    def of(cls, points: Points, resp: Array) -> Groups:
        resp = np.ascontiguousarray(resp) + 1e-30
        mass = resp * points.weights
        counts = mass.sum(1, keepdims=True) + 1e-300
        shares = mass / counts
        offsets = points.z.T - (shares @ points.z)[:, :, None]
        variances, axes = np.linalg.eigh((offsets * shares[:, None]) @ offsets.mT)
        variances = np.maximum(variances, 1e-12 * variances[:, -1:] + 1e-100)
        scores = (axes / np.sqrt(variances)[:, None]).mT @ offsets
        powers = np.multiply(scores, shares[:, None], out=offsets)  # in place: these are large
        powers *= scores
        skew = np.vecdot(powers, scores)
        powers *= scores
        kurtosis = np.vecdot(powers, scores)
        # Two separate lumps bring the kurtosis down to its least, skew^2 + 1.
        lumpy = np.log(2 / np.clip(kurtosis - skew**2 - 1, 1e-9, 2)) ** 2
        misfit = counts * (lumpy + np.log1p(skew**2) / 4) + 1e-9
        return cls(resp, mass, scores, skew, kurtosis, misfit)


def changed(groups: Groups, size: int, rng: Generator) -> Array:
    """Split-and-merge moves, after Ueda, Nakano, Ghahramani and Hinton (2000).

    Each frees one component, and gives it a part of another.
    """
    each, counts = np.arange(size), groups.mass.sum(1)
    resp, freed = _free_one(groups, size, rng)
    others = np.arange(len(counts)) != freed[:, None]
    guided = (rng.random(size) < 0.25) | (each < GREEDY)
    odds = np.where(guided[:, None, None], groups.misfit, counts[:, None]) * others[..., None]
    odds[:GREEDY] **= 2
    donor, axis = np.divmod(draw(odds.reshape(size, -1), rng)[:, 0], odds.shape[-1])
    part = np.empty((size, resp.shape[-1]), bool)
    # Two lumps along an axis have their midpoint at half the skewness.
    lumpy = donor[guided], axis[guided]
    part[guided] = groups.scores[lumpy] < groups.skew[lumpy][:, None] / 2
    part[~guided] = _random_parts(groups, donor[~guided], rng)
    taken = resp[each, donor] * np.where(part, 1 - 1e-6, 1e-6)
    resp[each, donor] -= taken
    resp[each, freed] = taken
    return resp


def _free_one(groups: Groups, size: int, rng: Generator) -> tuple[Array, NDArray[np.intp]]:
    """Merge two components that overlap, or share out the rows of one that is little needed."""
    resp, each, k = groups.resp, np.arange(size), len(groups.resp)
    overlaps = groups.mass @ resp.T
    norms = np.sqrt(overlaps.diagonal()) + 1e-100
    overlaps = (overlaps / norms / norms[:, None] + 1e-12) * (1 - np.eye(k))
    heir, freed = np.divmod(draw(overlaps.reshape(1, -1), rng, size)[0], k)
    need = 1 - (groups.mass * np.log1p(1e-12 - resp.clip(0, 1))).sum(1)
    merged = (rng.random(size) < 0.3) & (each >= GREEDY)
    freed = np.where(
        merged, freed, draw(need ** np.where(each < GREEDY, -2, -0.5)[:, None], rng)[:, 0]
    )
    result = np.repeat(resp[None], size, 0)
    result[each, heir] += resp[freed] * merged[:, None]
    result[each, freed] = 0
    result /= result.sum(1, keepdims=True)
    return result, freed


def _random_parts(groups: Groups, donor: NDArray[np.intp], rng: Generator) -> NDArray[np.bool_]:
    """For each donor: one side of it, its outskirts, a ball about a member, or a slab through one.

    All but the first can be as small as a sound component may be.
    """
    size, p = len(donor), groups.scores.shape[1]
    members, kinds = draw(groups.mass, rng, MEMBERS)[donor], rng.integers(4, size=size)
    radii = np.einsum("kpn,kpn->kn", groups.scores, groups.scores)
    keys = np.empty((size, radii.shape[1]))
    for i, (j, kind, direction) in enumerate(
        zip(donor, kinds, rng.normal(size=(size, p)), strict=True)
    ):
        scores, pivot = groups.scores[j], members[i, i % MEMBERS]
        if kind == 0:
            keys[i] = direction @ scores
        elif kind == 1:
            keys[i] = -radii[j]
        elif kind == 2:
            keys[i] = radii[j] - 2 * scores[:, pivot] @ scores
        else:
            keys[i] = np.abs(direction @ scores - direction @ scores[:, pivot])
    least = np.where(kinds == 0, 0.2, np.minimum((2 * p + 4) / groups.mass.sum(1)[donor], 0.4))
    shares = least * (0.6 / least) ** rng.random(size)
    ordered = np.sort(np.take_along_axis(keys, members, 1))
    limits = ordered[np.arange(size), (MEMBERS * shares).astype(int)]
    parts: NDArray[np.bool_] = keys <= limits[:, None]
    return parts
