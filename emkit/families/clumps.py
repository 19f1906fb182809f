"""Values that lie far from the rest, and would mislead a scale or a start."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emkit.linalg import EPS
from emkit.protocols import Array

APART = 50  # times the usual gap nearby; chance gives up to about 25
NEARBY = 8  # gaps on either side


def cuts(column: Array) -> Array:
    """Where each clump of values but the first begins. Most columns are one clump.

    A value counts once, so that ties, on which a component could collapse, never pass for a
    tight clump.
    """
    values = np.sort(column)
    values = values[np.diff(values, prepend=-np.inf) > 16 * EPS * np.abs(values)]
    if len(values) < NEARBY:
        return values[:0]
    gaps = np.diff(values)
    nearby = sliding_window_view(np.pad(gaps, NEARBY, "reflect"), 2 * NEARBY + 1)
    # Scattered wild values have wide gaps all around them, but wider than the rest put together.
    wide = np.minimum(APART * np.median(nearby, -1), 3 * len(gaps) * np.median(gaps))
    return values[1:][gaps > wide]


def usual_range(sample: Array) -> tuple[Array, Array]:
    """Each column's middle 96%, widened by ten times its length. A value beyond that is wild."""
    low, high = np.nanquantile(sample, [0.02, 0.98], axis=0, method="nearest")
    reach = np.where(high > low, 10 * (high - low), np.inf)
    return low - reach, high + reach
