"""Independent sequences of rows in time order."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from emkit.data import blocks
from emkit.data.restoring import Origin, restore
from emkit.data.rows import Rows, as_rows
from emkit.errors import DataError
from emkit.protocols import Array


class Sequences:
    """Independent sequences of any lengths, with the same columns. The input is never changed.

    Parameters
    ----------
    items : list
        Each is an array, list, Series or data frame of shape (n_i,) or (n_i, d), or a `Rows` with
        labels (the known states), trials or covariates. Named columns are matched by name.
    lengths : shape (m,), optional
        If given, `items` is one table that holds the m sequences end to end.

    Attributes
    ----------
    rows : Rows
        All the steps, end to end.
    lengths, starts : shape (m,)
        Each sequence's length, and where it begins in `rows`.
    seen : array or None
        The steps that are not wholly missing; None if that is all of them, or none.
    observed : Rows
        The rows of those steps.
    single : bool
        Whether this stands for a bare table.
    """

    def __init__(self, items: Any, *, lengths: Any = None):
        self._items: list[Any] | None = None
        if lengths is None:
            self._items = _listed(items)
            rows, lengths = _read(self._items)
        else:
            rows = _unweighted(items)
        self.single = False
        self._hold(rows, _lengths(lengths, len(rows)))

    def _hold(self, rows: Rows, lengths: NDArray[np.intp]) -> None:
        self.rows, self.lengths, self.starts = rows, lengths, lengths.cumsum() - lengths
        seen = np.flatnonzero(~np.isnan(rows.x).all(1)) if rows.has_blanks else range(len(rows))
        self.seen = np.asarray(seen) if 0 < len(seen) < len(rows) else None
        self.observed = rows if self.seen is None else rows.take(self.seen)
        self.n_observed = len(seen)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, i: int) -> Rows:
        start = int(self.starts[i])
        return self.rows.take(slice(start, start + int(self.lengths[i]))).replace(first=0)

    def __iter__(self) -> Iterator[Rows]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"Sequences({len(self)} in {self.rows})"

    def replace(self, rows: Rows, lengths: NDArray[np.intp] | None = None) -> Self:
        """The same sequences, or those of `lengths`, in other rows. Nothing is checked again."""
        other = copy.copy(self)
        other._hold(rows, self.lengths if lengths is None else lengths)
        return other

    def take(self, index: Any) -> Self:
        """Some sequences, by position. They may repeat."""
        return self.stretches(self.starts[index], self.lengths[index])

    def stretches(self, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> Self:
        """Runs of consecutive steps, each as a sequence of its own."""
        shifts = starts - (lengths.cumsum() - lengths)
        steps = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        taken = self.replace(self.rows.take(steps), lengths)
        taken.single = self.single and len(lengths) == 1
        return taken

    def times(self) -> NDArray[np.intp]:
        """Each step's place in its own sequence, from 0."""
        return np.asarray(np.arange(len(self.rows)) - self.starts.repeat(self.lengths))

    def chunks(self, size: int) -> list[Self]:
        """Groups of whole sequences, with about `size` steps each."""
        if self.starts[-1] < size:
            return [self]
        firsts = np.unique(self.starts // size, return_index=True)[1]
        spans = pairwise([*self.starts[firsts].tolist(), len(self.rows)])
        return [
            self.replace(self.rows.take(slice(*span)), lengths)
            for span, lengths in zip(spans, np.split(self.lengths, firsts[1:]), strict=True)
        ]

    def select(self, columns: Sequence[int]) -> Self:
        """Some columns, by position."""
        return self.replace(self.rows.select(columns))

    def unstack(self, by_step: NDArray[Any]) -> Any:
        """An entry for each step, as the data came: a list of arrays for a list, else one array."""
        return by_step if self._items is None else np.split(by_step, self.starts[1:])

    def restore(self, filled: Array) -> Any:
        """The user's tables, each in the form that it came in, with blanks taken from `filled`."""
        if self._items is None:
            return restore(self.rows, filled)
        whole, places, given = self.rows._origin
        items, tables = map(as_rows, self._items), []
        for item, rows, part in zip(items, self, self.unstack(filled), strict=True):
            by_name = item.named and whole.named and len(whole.columns) > 1
            index = [item.columns.index(whole.columns[j]) for j in places] if by_name else places
            tables.append(restore(rows.replace(_origin=Origin(item, index, given)), part))
        return tables

    def checked[T](self, check: Callable[[Rows], T]) -> T:
        """`check(rows)`. If it refuses a cell, the `DataError` names the sequence and its row."""
        try:
            return check(self.rows)
        except DataError as error:
            if not self.single and ", row " in str(error):
                for i, rows in enumerate(self):
                    _naming(i, check, rows)
            raise


def as_sequences(data: Any) -> Sequences:
    """`data` if it is a `Sequences`; any table as one sequence."""
    if isinstance(data, Sequences):
        return data
    try:
        rows = as_rows(data)
    except DataError as error:
        if isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 3:
            hint = "If these are several sequences, pass emkit.Sequences([x1, x2, ...]) instead."
            raise DataError(f"{error} {hint}") from None
        raise
    sequences = Sequences(rows, lengths=[len(rows)])
    sequences.single = True
    return sequences


def _naming[T](i: int, function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except DataError as error:
        raise DataError(f"Sequence {i}: {error}") from None


def _listed(items: Any) -> list[Any]:
    is_table = isinstance(items, Rows | Mapping | str) or hasattr(items, "columns")
    if is_table or not hasattr(type(items), "__iter__"):
        raise DataError(
            f"Sequences takes a list of sequences, not a {type(items).__name__}. Write "
            "Sequences([x1, x2, ...]), or Sequences(x, lengths=...) if they lie end to end."
        )
    is_grouped = hasattr(items, "ngroups")  # pandas yields each group with its key
    listed = [item[1] if is_grouped else item for item in items]
    if not listed:
        raise DataError("Sequences has no sequences. Give at least one.")
    return listed


def _read(items: list[Any]) -> tuple[Rows, list[int]]:
    """The steps end to end, and the sequences' lengths."""
    if all(type(x) is np.ndarray and x.ndim in (1, 2) and x.size for x in items):
        kinds = {(x.dtype, x.shape[1:]) for x in items}
        if len(kinds) == 1 and items[0].dtype.kind in "fiub":  # thousands are read as one
            return Rows(np.concatenate(items)), [len(x) for x in items]
    parts = [_naming(i, _unweighted, item) for i, item in enumerate(items)]
    if len({part.trials.shape[1] for part in parts if part.trials is not None}) > 1:
        parts = [  # some give their trials cell by cell, so all must
            p if p.trials is None else p.replace(trials=np.broadcast_to(p.trials, p.x.shape))
            for p in parts
        ]
    matched = [_naming(i, _matched, part, parts[0]) for i, part in enumerate(parts)]
    return blocks.join(matched), [len(part) for part in parts]


def _unweighted(table: Any) -> Rows:
    rows = as_rows(table)
    if rows.weights is not None:
        raise DataError("weights have no meaning for steps in time. Repeat whole sequences.")
    return rows


def _matched(rows: Rows, first: Rows) -> Rows:
    """`rows` with its columns and covariates in the order of the `first` sequence's."""
    for name in ("x", "trials", "covariates"):
        ours, theirs = (0 if (a := getattr(r, name)) is None else a.shape[1] for r in (rows, first))
        if ours != theirs and not (name == "trials" and ours and theirs):
            raise DataError(
                f"{name} has {ours} column(s), but {theirs} in sequence 0. "
                "Give every sequence the same columns."
            )
    if len(rows.columns) == 1:  # a Series is often named after its subject
        rows = rows.replace(columns=first.columns)
    return blocks.aligned(rows, first).replace(_origin=None)


def _lengths(given: Any, n: int) -> NDArray[np.intp]:
    lengths = np.asarray(given)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iuf" or (lengths != np.floor(lengths)).any():
        raise DataError("lengths must be a list of whole numbers, one for each sequence.")
    if (lengths < 1).any():
        i = int((lengths < 1).argmax())
        raise DataError(f"Sequence {i} has length {lengths[i]}. Give it a step, or leave it out.")
    if lengths.sum() != n:
        raise DataError(f"lengths add up to {lengths.sum()}, but x has {n} rows. Make them equal.")
    return lengths.astype(np.intp)
