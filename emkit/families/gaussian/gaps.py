"""Where a table's missing cells are, arranged so that rows with unlike patterns share one call.

Rows that lack equally many cells form a group, and all of a group's arrays have the same shape.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Index = NDArray[np.intp]

# A pattern whose rows hold this many pairs of missing cells repays matrix products of its own.
FREQUENT = 8192


class Group(NamedTuple):
    """n rows that lack m cells each, in p patterns. Rows of one pattern are adjacent."""

    rows: slice  # within `Gaps.rows`
    cells: slice  # within the list of cells, in the order of an (m, n) array
    pairs: slice  # within the list of pairs of cells: (m, m, n), or (m, m, 1) if p is 1
    blocks: Index  # (m, m, p): each pattern's entries in a flattened d x d matrix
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
    by_entry: Index  # the order that sorts the pairs by their entry in a d x d matrix
    entries: Index  # the entries that occur
    entry_starts: Index  # where each begins among the pairs, once so sorted


def find(blank: NDArray[np.bool_]) -> Gaps:
    """Index the cells that `blank`, shape (n, d), flags."""
    n, d = blank.shape
    lacking = blank.sum(1, dtype=np.min_scalar_type(d))
    rows = np.flatnonzero(lacking)
    codes = np.packbits(blank[rows], 1)
    order = np.lexsort((*codes.T, lacking[rows]))
    rows, codes = rows[order], codes[order]
    starts = np.flatnonzero(np.append(True, (codes[1:] != codes[:-1]).any(1)))
    ends, sizes = np.append(starts[1:], len(rows)), lacking[rows[starts]].astype(np.intp)
    frequent = (ends - starts) * sizes**2 > FREQUENT
    cuts = np.flatnonzero((sizes[1:] != sizes[:-1]) | frequent[1:] | frequent[:-1]) + 1

    groups, parts, cell, pair = [], [], 0, 0
    for a, b in itertools.pairwise([0, *cuts, len(starts)]):
        members, m = slice(starts[a], ends[b - 1]), sizes[a]
        columns = np.nonzero(blank[rows[starts[a:b]]])[1].reshape(-1, m).T.copy()
        blocks = columns[:, None] * d + columns
        patterns = np.repeat(np.arange(b - a), ends[a:b] - starts[a:b])
        entries = (blocks if b - a == 1 else blocks.take(patterns, 2)).ravel()
        cells = slice(cell, cell := cell + m * len(patterns))
        pairs = slice(pair, pair := pair + len(entries))
        groups.append(Group(members, cells, pairs, blocks, patterns))
        parts.append((np.tile(rows[members], m), columns.take(patterns, 1).ravel(), entries))
    cell_rows, cell_columns, entries = map(np.concatenate, zip(*parts, strict=True))

    by_column, present, firsts = _sort(cell_columns, d)
    spans = list(zip(present, map(slice, firsts, [*firsts[1:], cell], strict=True), strict=True))
    cell_orders = by_column, _places(by_column, cell), spans
    return Gaps(
        rows,
        _places(rows, n),
        groups,
        cell_rows,
        cell_columns,
        *cell_orders,
        *_sort(entries, d * d),
    )


def _sort(keys: Index, limit: int) -> tuple[Index, Index, Index]:
    """The order that sorts `keys`, the keys that occur, and where each then begins."""
    counts = np.bincount(keys)
    present = np.flatnonzero(counts)
    order = np.argsort(keys.astype(np.min_scalar_type(limit)), kind="stable")  # by radix
    return order, present, (counts.cumsum() - counts)[present]


def _places(index: Index, n: int) -> Index:
    places = np.full(n, len(index))
    places[index] = np.arange(len(index))
    return places
