"""The few rows that settle what is true of a whole table.

A sample can make a column look constant, or miss a rare category. One row is enough to show
otherwise. The witnesses of several blocks, put together, are witnesses of them all.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg import qr

from emkit.data.distinct import distinct_rows
from emkit.data.rows import Rows
from emkit.protocols import Array

EVEN = 2048  # the size of the `Rows.thinned` sample from which surveys estimate
MOST_VALUES = 10_000  # a column with more distinct values than this holds no categories
TOO_MANY = (
    f"That column has over {MOST_VALUES:,} categories, the limit for data that is read in parts. "
    "Merge the rare ones, or load the data into memory."
)


class Digest(Rows):
    """A table's stand-in: `n_even` evenly spaced rows, and then its witnesses."""

    n_even: int

    @classmethod
    def of(cls, rows: Rows, n_even: int, total: int) -> Self:
        digest = object.__new__(cls)
        digest.__dict__ = rows.replace(n_even=n_even, total=total).__dict__
        return digest

    def thinned(self, size: int) -> Self:
        """Witnesses are extreme, so they are kept out of estimates."""
        return Rows.thinned(self.take(slice(0, self.n_even)) if size <= EVEN else self, size)


def find_witnesses(rows: Rows, k: int = 1, categories: bool = False) -> NDArray[np.intp]:
    """The positions of rows that hold each column's extremes and a missing cell, each label, `k`
    distinct rows and, if asked, every value of each column of `categories`."""
    cells = rows.cells
    found = [distinct_rows(rows, k), np.isnan(cells).argmax(0) if np.isnan(cells.sum()) else [0]]
    if rows.labels is not None:
        found.append(np.unique(rows.labels, return_index=True)[1])
    if len(counted := np.flatnonzero(rows.frequencies)):
        columns = np.ascontiguousarray(cells.take(counted, 0).T)
        for extreme in (np.fmin, np.fmax):
            found.append(counted[(columns == extreme.reduce(columns, 1)[:, None]).argmax(1)])
        for column in columns if categories else ():
            if len(np.unique(column)) <= MOST_VALUES:
                found.append(counted[np.unique(column, return_index=True)[1]])
    return np.unique(np.concatenate(found))


class Plane(NamedTuple):
    """A plane in which some rows nearly lie: (cells - origin) @ normals is about zero."""

    origin: Array
    normals: Array

    @classmethod
    def through(cls, rows: Rows) -> Self | None:
        """None if the complete rows span all their varying columns, or are too few to tell."""
        cells = rows.cells
        spread = np.fmax.reduce(cells) - np.fmin.reduce(cells)
        varying, complete = spread > 0, cells[_complete(rows)]
        if varying.sum() < 2 or len(complete) <= varying.sum() + 1:
            return None
        origin = complete.mean(0)
        z = (complete - origin)[:, varying] / spread[varying]
        variances, directions = np.linalg.eigh(z.T @ z / len(z))
        noise = (8 * rows.eps * (1 + np.abs(origin[varying]) / spread[varying]).sum()) ** 2
        flat = variances < max(noise, 1e-12)
        normals = np.zeros((len(spread), flat.sum()))
        normals[varying] = directions[:, flat] / spread[varying, None]
        return cls(origin, normals) if flat.any() else None

    def strays(self, rows: Rows) -> Rows:
        """The rows that leave the plane furthest, in as many directions as it can be left."""
        offsets = np.where(_complete(rows)[:, None], (rows.cells - self.origin) @ self.normals, 0)
        pivots = qr(offsets.T, mode="r", pivoting=True, check_finite=False)[1]
        return rows.take(np.sort(pivots[: self.normals.shape[1]]))


def _complete(rows: Rows) -> Any:
    return ~np.isnan(rows.cells).any(1) & (rows.frequencies > 0)
