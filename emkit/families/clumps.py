"""Values that lie far from the rest, and would mislead a scale or a start."""

import numpy as np
from numpy.typing import NDArray

from emkit.linalg import EPS
from emkit.protocols import Array

APART = 8  # a gap of this many standard deviations parts two clumps


def cuts(column: Array) -> Array:
    """Where each clump of values but the first begins. Most columns are one clump.

    Clumps merge until every gap between them is wide beside the spread within them. A value counts
    once, so that ties, on which a component could collapse, never pass for a tight clump.
    """
    values = np.sort(column)
    values = values[np.diff(values, prepend=-np.inf) > 16 * EPS * np.abs(values)]
    if len(values) < 8:
        return values[:0]
    gaps, ones = np.diff(values), np.ones(len(values))
    narrow, needed = 0.0, np.quantile(gaps, 0.75)
    while needed > narrow:
        narrow = needed
        labels = np.append(0, np.cumsum(gaps > narrow))
        squares = np.square(deviations(values, labels, ones)).sum()
        needed = APART * np.sqrt(squares / np.count_nonzero(gaps <= narrow))
    return values[1:][gaps > narrow]


def deviations(values: Array, labels: NDArray[np.intp], weights: Array) -> Array:
    """Each value less the mean of its clump."""
    means = np.bincount(labels, weights * values) / np.bincount(labels, weights)
    return values - means[labels]


def usual_range(sample: Array) -> tuple[Array, Array]:
    """Each column's middle 96%, widened by ten times its length. A value beyond that is wild."""
    low, high = np.nanquantile(sample, [0.02, 0.98], axis=0, method="nearest")
    reach = np.where(high > low, 10 * (high - low), np.inf)
    return low - reach, high + reach
