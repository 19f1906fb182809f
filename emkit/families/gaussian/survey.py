"""What the Gaussian family learns from the training table before it fits."""

from typing import Any, NamedTuple

import numpy as np

from emkit.data import Rows
from emkit.families.gaussian.structures import Structure
from emkit.linalg import EPS
from emkit.protocols import Array

SAMPLE = 2048


class Frame(NamedTuple):
    centre: Array  # (d,): moments are taken about it
    floor: Array  # (d,): the least variance that the guard allows in each column
    prior: Any = None


def frame(rows: Rows, structure: Structure) -> Frame:
    """The median, and a floor of (resolution / 100)^2.

    The total variance would be no scale for the floor: a real cluster's can be 1e-13 of it.
    """
    sample = np.sort(rows.thinned(SAMPLE).x.T)  # NaN sorts last
    centre, resolution = np.empty((2, len(sample)))
    for j, values in enumerate(sample):
        if not np.nanmax(values, initial=-np.inf) > values[0]:  # its other values may be rare
            values = np.sort(rows.counted[:, j])
        values = values[: np.searchsorted(values, np.nan)]
        centre[j] = values[len(values) // 2] if len(values) else 0
        resolution[j] = _resolution(values)
    finest = resolution.min() if np.isfinite(resolution.min()) else max(abs(centre).max(), 1)
    resolution[structure.spherical | np.isinf(resolution)] = finest
    return Frame(centre, np.maximum(resolution / 100, 1e-140) ** 2)


def _resolution(values: Array) -> float:
    """The spacing of sorted values where they are densest, ties and rounding error apart."""
    gaps = np.diff(values)
    gaps = gaps[gaps > 16 * EPS * np.abs(values[1:])]
    if len(gaps) > 3:  # one close pair is a coincidence
        gaps = (gaps[1:] + gaps[:-1]) / 2
    return float(gaps.min(initial=np.inf))
