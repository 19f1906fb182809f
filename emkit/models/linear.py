"""What the linear Gaussian models share: reading a real-valued table."""

from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import linalg
from emkit.data import Layout, Rows
from emkit.errors import DataError
from emkit.linalg import EPS
from emkit.protocols import Array

NUDGE = 1e-4  # standard errors: how far a chart moves a variance off zero, if it wants to rise


class Frame(NamedTuple):
    """What a model learns from the training table before it fits."""

    centre: Array  # (d,): moments are taken about it
    variances: Array  # (d,): rough, and positive
    columns: tuple[str | int, ...]


class Normals(NamedTuple):
    """A normal distribution for each row or step."""

    means: Array  # (n, p)
    covariances: Array  # (n, p, p)


def check(rows: Rows) -> None:
    rows.refuse_text()
    for name in ("labels", "trials", "covariates"):
        if getattr(rows, name) is not None:
            raise DataError(f"This model has no use for {name}. Leave them out.")
    rows.refuse_huge()


def survey(rows: Rows, drop_constants: bool) -> Layout:
    """The layout of a table that has been checked."""
    centre, variances = _moments(rows.thinned(2048).x)
    doubtful = np.flatnonzero(~(variances > 0))  # other values may be rare
    if len(doubtful):
        centre[doubtful], variances[doubtful] = _moments(rows.counted[:, doubtful])
    for j in np.flatnonzero(np.isnan(centre)):
        raise DataError(f"x, column {rows.columns[j]!r} is all missing. Drop the column.")
    constant = variances == 0
    if drop_constants and constant.all():
        raise DataError("x is constant in every column, so there is no spread to estimate.")
    dropped = np.flatnonzero(constant & drop_constants).tolist()
    layout, kept = Layout.of(rows, dict.fromkeys(dropped, "is constant")), ~constant
    variances[constant] = variances[kept].mean() if kept.any() else 1
    index = list(layout.kept)
    return attrs.evolve(layout, frame=Frame(centre[index], variances[index], layout.columns))


def _moments(x: Array) -> tuple[Array, Array]:
    """Each column's mean, NaN if it has none, and variance, zero if it is only rounding."""
    missing, origin = np.isnan(x), np.fmax.reduce(x)
    offsets, counts = x - origin, np.maximum(len(x) - missing.sum(0), 1)
    offsets[missing] = 0
    mean = offsets.sum(0) / counts
    variances = np.einsum("nd,nd->d", offsets, offsets) / counts - mean**2
    return origin + mean, np.where(variances > (2 * EPS * origin) ** 2, variances, 0)


def patterns(rows: Rows) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """The distinct patterns (p, d) of cells that are seen, and which of them each row has."""
    if not rows.has_blanks:
        return np.ones((1, rows.x.shape[1]), bool), np.zeros(len(rows), np.intp)
    seen = ~np.isnan(rows.x)
    packed = np.ascontiguousarray(np.packbits(seen, 1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    return seen[first], pattern


def root(covariance: Array) -> Array:
    """A square R with R R' = covariance, which may be singular."""
    try:
        return np.asarray(np.linalg.cholesky(covariance), dtype=float)
    except np.linalg.LinAlgError:
        scale = np.sqrt(np.abs(linalg.diagonal(covariance)))[:, None]
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance / scale / scale.T))
        return np.asarray(scale * vectors * np.sqrt(np.maximum(values, 0)))


def naming(columns: tuple[str | int, ...], flags: NDArray[np.bool_]) -> str:
    """Such as "columns 'a', 'b'"."""
    names = [repr(columns[j]) for j in np.flatnonzero(flags)]
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return f"column{'s' * (len(names) > 1)} {', '.join(names[:6])}{more}"
