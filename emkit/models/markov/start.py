"""Rough states for a chain that has no parameters yet."""

import itertools
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.data.sequences import Sequences
from emkit.errors import DataError
from emkit.posteriors.markov import Markov
from emkit.posteriors.seeding import nearest, seed_centres, standardize
from emkit.protocols import Array, Points

STRETCHES = 32  # in a subsample: many, to meet every regime


def is_one_way(transition: Array) -> bool:
    """Whether no state is ever entered again once it has been left for a later one."""
    return len(transition) > 1 and not np.tril(transition, -1).any()


def progress(sequences: Sequences) -> Array:
    """How far each step is through its sequence, from 0 to 1."""
    shares: Array = (sequences.times() + 0.5) / np.repeat(sequences.lengths, sequences.lengths)
    return shares


def points(sequences: Sequences, observed: Array, transition: Array) -> Points:
    """The steps as points. A gap has no weight, and in a one-way chain time is a coordinate."""
    z, weights = observed, np.ones(len(sequences.rows))
    if sequences.seen is not None:
        z, weights = np.tile(observed.mean(0), (len(weights), 1)), 0 * weights
        z[sequences.seen], weights[sequences.seen] = observed, 1
    if is_one_way(transition):
        z = np.column_stack([z, progress(sequences)])
    return Points(z, weights, sequences.rows.labels)


def grouping(points: Points, k: int, rng: Generator) -> NDArray[np.bool_]:
    """Groups (k, n) by k-means++ seeds, on the steps or on their surroundings.

    States may overlap, and differ only in their spread or in what they tend to emit. Averages over
    a window of random width tell those apart.
    """
    z = standardize(points).z
    width = int(2 ** rng.uniform(-2, min(6, np.log2(len(z) / k + 1))))
    if width:
        views = np.abs(z) if rng.random() < 0.25 else z
        sums = np.cumsum(np.pad(views, ((width + 1, width), (0, 0)), "reflect"), 0)
        z = sums[2 * width + 1 :] - sums[: len(z)]
    z = standardize(points._replace(z=z)).z + 0.01 * rng.standard_normal(z.shape)  # parts ties
    labels = nearest(z, seed_centres(points._replace(z=z), k, rng))
    groups: NDArray[np.bool_] = labels == np.arange(k)[:, None]
    return groups


def blur(points: Points, k: int, rng: Generator) -> Array:
    """Overlapping groups (k, n) about random steps."""
    z = standardize(points).z
    centres = z[rng.integers(len(z), size=k)]
    distances = np.array([((z - centre) ** 2).mean(1) for centre in centres])
    closeness: Array = np.exp(-rng.choice([0.3, 1, 3]) * distances) + 1e-6
    closeness /= closeness.sum(0)
    return closeness


def count(resp: NDArray[Any], sequences: Sequences) -> tuple[Array, Array]:
    """The first states and the moves, as if the steps were independent."""
    resp, labels = resp.astype(float), sequences.rows.labels
    if labels is not None:
        resp = np.where(labels >= 0, labels == np.arange(resp.shape[-2])[:, None], resp)
    later = sequences.starts[1:]
    moves = resp[..., :-1] @ resp[..., 1:].mT - resp[..., later - 1] @ resp[..., later].mT
    return resp[..., sequences.starts].sum(-1), moves


def renumbered(resp: NDArray[Any], sequences: Sequences, transition: Array) -> NDArray[Any]:
    """`resp` with its groups numbered so that they break the zeros of `transition` least."""
    if transition.all():
        return resp
    if resp.ndim > 2:
        return np.array([renumbered(each, sequences, transition) for each in resp])
    moves, order = count(resp, sequences)[1], np.arange(len(resp))

    def broken(order: NDArray[np.intp]) -> float:
        return float(moves[np.ix_(order, order)][transition == 0].sum())

    if broken(order) < 0.5:
        return resp
    if is_one_way(transition):
        ordered: Array = resp[np.argsort(resp @ progress(sequences) / (resp.sum(-1) + 1e-300))]
        return ordered
    for pair in 2 * list(itertools.combinations(range(len(resp)), 2)):
        swapped = order.copy()
        swapped[list(pair)] = order[list(pair[::-1])]
        order = min(order, swapped, key=broken)
    return resp[order]


def subsample(
    sequences: Sequences, initial: Array, transition: Array, size: int, rng: Generator
) -> Sequences:
    """About `size` steps that the chain could have emitted."""
    n = len(sequences.rows)
    if n <= size:
        return sequences
    # If the chain cannot begin just anywhere, the stretches are whole sequences.
    cuts = (
        np.flatnonzero(sequences.times() % (size // STRETCHES) == 0)
        if initial.all()
        else sequences.starts
    )
    lengths, order = np.diff(cuts, append=n), rng.permutation(len(cuts))
    chosen = np.sort(order[: 1 + np.searchsorted(lengths[order].cumsum(), size)])
    sample = sequences.stretches(cuts[chosen], lengths[chosen])
    # A one-way chain passes through the same states if it is hurried.
    stride = min(len(sample.rows) // size, int(sample.lengths.min()) // (16 * len(initial)))
    can_hurry = is_one_way(transition) and transition.diagonal().all()
    if stride > 1 and can_hurry and sample.rows.labels is None:
        kept = sample.times() % stride == 0
        sample = sample.replace(sample.rows.take(kept), -(-sample.lengths // stride))
    # Stretches that fell mostly into gaps are of no use.
    is_useful = 4 * sample.n_observed >= size * sequences.n_observed / n
    return sample if is_useful and len(sample.rows) < n else sequences


def check_labels(sequences: Sequences, initial: Array, transition: Array) -> None:
    """Refuse known states that no path joins without using a probability of zero."""
    if sequences.rows.labels is None or (initial.all() and transition.all()):
        return
    labels = sequences.rows.labels
    ruled_out = (labels >= 0) & (labels != np.arange(len(initial))[:, None])
    # Every allowed path is free here, but for the known states that it contradicts.
    costs = Markov(np.sign(initial), np.sign(transition), -1.0 * ruled_out, starts=sequences.starts)
    for step in np.flatnonzero((labels >= 0) & (labels != costs.path()))[:1]:
        i = np.searchsorted(sequences.starts, step, "right") - 1
        raise DataError(
            f"Sequence {i}: labels, row {step - sequences.starts[i]} is {labels[step]}, but the "
            "zeros in `initial` and `transition` allow no path through all the known states. "
            "Correct the labels, or free the zeros."
        )
