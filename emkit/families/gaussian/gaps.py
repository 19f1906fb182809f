"""Where a table's missing cells are, arranged so that rows with unlike patterns share one call.

Rows that lack equally many cells form a group, and all of a group's arrays have the same shape.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Index = NDArray[np.intp]

# A pattern whose rows hold this many pairs of missing cells repays matrix products of its own.
FREQUENT = 8192


class Group(NamedTuple):
    """n rows that lack m cells each, in p patterns. Rows of one pattern are adjacent."""

    rows: slice  # within `Gaps.rows`
    cells: slice  # within the list of cells, in the order of an (m, n) array
    columns: Index  # (m, p): what each pattern lacks
    starts: Index  # (p,): each pattern's first row
    patterns: Index  # (n,): each row's pattern


class Gaps(NamedTuple):
    rows: Index  # the incomplete rows, group by group
    positions: Index  # each row's place among those; one past the end if it is complete
    groups: list[Group]
    cell_rows: Index
    cell_columns: Index
    by_column: Index  # the order that sorts the cells by column
    by_group: Index  # its inverse
    spans: list[tuple[int, slice]]  # each column that has gaps, and its cells once so sorted


def find(blank: NDArray[np.bool_]) -> Gaps:
    """Index the cells that `blank`, shape (n, d), flags."""
    n, d = blank.shape
    small = np.min_scalar_type(d)  # NumPy sorts short integers by radix
    lacking = blank.sum(1, dtype=small)
    rows = np.flatnonzero(lacking)
    codes = np.packbits(blank[rows], 1)
    order = np.lexsort((*codes.T, lacking[rows]))
    rows, codes = rows[order], codes[order]
    starts = np.flatnonzero(np.append(True, (codes[1:] != codes[:-1]).any(1)))
    ends, sizes = np.append(starts[1:], len(rows)), lacking[rows[starts]].astype(np.intp)
    frequent = (ends - starts) * sizes**2 > FREQUENT
    cuts = np.flatnonzero((sizes[1:] != sizes[:-1]) | frequent[1:] | frequent[:-1]) + 1

    groups, row_parts, column_parts, cell = [], [], [], 0
    for a, b in itertools.pairwise([0, *cuts, len(starts)]):
        members, m = slice(starts[a], ends[b - 1]), sizes[a]
        columns = np.nonzero(blank[rows[starts[a:b]]])[1].reshape(-1, m).T
        patterns = np.repeat(np.arange(b - a), ends[a:b] - starts[a:b])
        cells = slice(cell, cell := cell + m * len(patterns))
        groups.append(Group(members, cells, columns, starts[a:b] - starts[a], patterns))
        row_parts.append(np.tile(rows[members], m))
        column_parts.append(columns[:, patterns].ravel())
    cell_rows, cell_columns = np.concatenate(row_parts), np.concatenate(column_parts)

    by_column = np.argsort(cell_columns.astype(small), kind="stable")
    edges = itertools.pairwise([0, *np.bincount(cell_columns).cumsum()])
    spans = [(j, slice(a, b)) for j, (a, b) in enumerate(edges) if b > a]
    positions, by_group = _places(rows, n), _places(by_column, cell)
    return Gaps(rows, positions, groups, cell_rows, cell_columns, by_column, by_group, spans)


def _places(index: Index, n: int) -> Index:
    places = np.full(n, len(index))
    places[index] = np.arange(len(index))
    return places
