"""What the Gaussian family learns from the training table before it fits."""

from typing import Any, NamedTuple

import numpy as np

from emkit import linalg
from emkit.data import Rows
from emkit.families.gaussian.structures import Structure
from emkit.protocols import Array

SAMPLE = 2048
EPS = float(np.finfo(float).eps)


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
            values = np.sort(_counted(rows)[:, j])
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


def redundant(rows: Rows, structure: Structure) -> dict[int, str]:
    """The columns that would make every covariance singular, each with the reason."""
    if structure.spherical:
        return {}
    found = _redundant(rows.thinned(SAMPLE), structure)
    return _redundant(rows, structure) if found and len(rows) > SAMPLE else found


def _counted(rows: Rows) -> Array:
    return rows.x if rows.weights is None else rows.x[rows.weights > 0]


def _redundant(rows: Rows, structure: Structure) -> dict[int, str]:
    x = _counted(rows)
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    size = np.maximum(-low, high)
    constant = high - low <= 4 * EPS * size
    found = {int(j): "is constant" for j in np.flatnonzero(constant)}
    if structure.diagonal or np.sum(~constant) < 2:
        return found
    varying = np.flatnonzero(~constant)
    x = x[np.ix_(~np.isnan(x).any(1), varying)]
    if len(x) <= len(varying) + 1:  # so few rows always lie in a plane
        return found
    z = (x - x[0]) / size[varying]  # each cell is now known to within rows.eps
    z -= z.mean(0)
    gram = z.T @ z
    noise = 2 * rows.eps * np.sqrt(len(z))
    margin = 1e-10 * linalg.diagonal(gram) + len(varying) * noise**2
    if linalg.is_positive_definite(gram - np.diag(margin)):
        return found
    # QR keeps the digits that the Gram matrix loses, and so tells a sum of columns from clusters
    # that lie far apart along a diagonal.
    r = np.asarray(np.linalg.qr(z, mode="r"))
    basis: list[int] = []
    for j in range(len(varying)):
        coefficients = np.linalg.lstsq(r[:, basis], r[:, j])[0]
        residual = np.linalg.norm(r[:, j] - r[:, basis] @ coefficients)
        allowed = (noise + 16 * EPS * np.linalg.norm(r[:, j])) * (1 + np.abs(coefficients).sum())
        if residual <= allowed and np.linalg.norm(r[:, j]) > 1e3 * noise:
            found[int(varying[j])] = "is a linear combination of the columns before it"
        else:
            basis.append(j)
    return found
