"""Independent rows, with their weights, labels, trials and covariates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.data import tables
from emkit.errors import DataError
from emkit.protocols import Array
lazy from emkit.data.stored import UnreadRows, is_stored  # that module imports this one

PER_ROW = ("x", "weights", "labels", "trials", "covariates")
HUGE = 1e140  # the squares of larger cells could not be summed
MEMO_BYTES = 48 << 20  # the most that one remembered array may take over all the rows


class Rows:
    """A table of independent rows. The input is never changed.

    Parameters
    ----------
    x : array, list, Series or data frame, shape (n,) or (n, d)
        NaN is a missing cell.
    weights : shape (n,), optional
        Frequencies: a row of weight 3 counts as three rows.
    labels : shape (n,), optional
        Each row's component, from 0, or -1 where it is unknown.
    trials : number, or shape (n,) or (n, d), optional
        The number of trials behind each count in `x`.
    covariates : shape (n,) or (n, p), optional
        The predictors of a regression.

    Attributes
    ----------
    x, trials, covariates : two-dimensional float arrays
    frame
        What the family's `survey` learned from the training data.
    """

    def __new__(cls, x: Any = None, **extras: Any) -> Rows:
        if is_stored(x) or is_stored(extras.get("covariates")):
            return object.__new__(UnreadRows)
        return object.__new__(cls)

    def __init__(
        self,
        x: Any,
        *,
        weights: Any = None,
        labels: Any = None,
        trials: Any = None,
        covariates: Any = None,
    ):
        self.x, names, self.levels, self.eps = tables.read(x, "x")
        self.named = names is not None
        self.columns: tuple[str | int, ...] = names or tuple(range(self.x.shape[1]))
        self.weights: Array | None = None
        self.labels: NDArray[np.intp] | None = None
        self.trials: Array | None = None
        self.covariates: Array | None = None
        self.covariate_names: tuple[str, ...] | None = None
        self.frame: Any = None
        self.prepared = False
        self.checked = False  # a block that an earlier pass over the same file found good
        self.density_only = False  # no statistics will be asked for, as in a prediction
        self.first = 0  # the number of the first row, in a chunk of a larger table
        self.total = len(self)  # the number of rows in that table
        self._memo: dict[str, Any] = {}
        # What `x` was read from; in arranged rows, a `restoring.Origin`.
        self._origin: Any = x

        if weights is not None:
            self.weights = self._extra(weights, "weights", {1}, lowest=0).values[:, 0]
            if not self.weights.any():
                raise DataError("weights are all zero. Give at least one row a positive weight.")
        if labels is not None:
            table = self._extra(labels, "labels", {1}, lowest=-1, whole=True)
            self.labels = table.values[:, 0].astype(np.intp)
        if trials is not None:
            trials = np.full(len(self), trials) if np.ndim(trials) == 0 else trials
            widths = {1, self.x.shape[1]}
            self.trials = self._extra(trials, "trials", widths, lowest=0, whole=True).values
        if covariates is not None:
            self.covariates, self.covariate_names, _, _ = self._extra(covariates, "covariates")

    def _extra(
        self,
        source: Any,
        argument: str,
        widths: set[int] | None = None,
        lowest: float = -np.inf,
        whole: bool = False,
    ) -> tables.Table:
        table = tables.read(source, argument)
        n, width = table.values.shape
        if n != len(self) or (widths and width not in widths):
            raise DataError(
                f"{argument} has shape {np.shape(source)}, but x has {len(self)} rows and "
                f"{self.x.shape[1]} column(s). Give one entry for each row."
            )
        _refuse_text(table.values, table.levels, table.names, argument)
        good = np.isfinite(table.values) & (table.values >= lowest)
        if whole:
            good &= table.values == np.floor(table.values)
        if not good.all():
            rule = f"Use {'whole' if whole else 'finite'} numbers"
            rule += f" from {lowest:g} up." if np.isfinite(lowest) else "."
            rule += " A label of -1 is unknown." * (argument == "labels")
            _refuse(table.values, ~good, table.names, argument, rule)
        return table

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        extras = [name for name in PER_ROW[1:] if getattr(self, name) is not None]
        return f"Rows({', '.join([f'{len(self)} x {self.x.shape[1]}', *extras])})"

    @property
    def n_units(self) -> float:
        """The total weight."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def frequencies(self) -> Array:
        """The weights, or ones if there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def counted(self) -> Array:
        """`x` without the rows of weight zero."""
        return self.x if self.weights is None else self.x[self.weights > 0]

    @property
    def cells(self) -> Array:
        """`x`, the trials and the covariates, side by side."""
        parts = [part for part in (self.x, self.trials, self.covariates) if part is not None]
        return np.hstack(parts) if len(parts) > 1 else self.x

    @property
    def given_columns(self) -> tuple[str | int, ...]:
        """The training table's columns, with any that the fit has left out."""
        return self._origin.given if self.prepared and self._origin is not None else self.columns

    @property
    def is_plain(self) -> bool:
        """Whether one quick pass shows that no cell of `x` is missing, infinite or huge."""
        return self.memo("is_plain", lambda rows: bool(_sum_of_squares(rows.x) < HUGE**2))

    @property
    def has_blanks(self) -> bool:
        """Whether any cell of `x` is missing."""
        return not self.is_plain and self.memo("has_blanks", lambda r: bool(np.isnan(r.x.min())))

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed. Nothing is checked again."""
        copy = object.__new__(type(self))
        copy.__dict__ = {**self.__dict__, "_memo": {}, **changes}
        return copy

    def take(self, index: Any) -> Self:
        """Some rows. A slice is a chunk of this table; any other index makes a new table."""
        parts = {n: part[index] for n in PER_ROW if (part := getattr(self, n)) is not None}
        parts["_origin"] = None
        parts["_memo"] = {"is_plain": True} if self._memo.get("is_plain") else {}
        if isinstance(index, slice):
            return self.replace(**parts, first=self.first + (index.start or 0))
        return self.replace(**parts, first=0, total=len(parts["x"]))

    def select(self, columns: Sequence[int]) -> Self:
        """Some columns of `x`, by position."""
        index = list(columns)
        if index == list(range(self.x.shape[1])):
            return self.replace(_origin=None)
        shared = self.trials is None or self.trials.shape[1] == 1
        adjacent = index and index == list(range(index[0], index[-1] + 1))
        return self.replace(
            x=self.x[:, index[0] : index[-1] + 1] if adjacent else self.x[:, index],
            columns=tuple(self.columns[j] for j in index),
            _origin=None,
            levels={new: self.levels[j] for new, j in enumerate(index) if j in self.levels},
            trials=self.trials if shared or self.trials is None else self.trials[:, index],
        )

    def chunks(self, size: int) -> Iterator[Self]:
        """Nearly equal chunks of at most `size` rows. An even number keeps two threads busy."""
        count = -(-len(self) // size)
        if count == 1 and self.prepared:  # with what it remembers; a user's table may yet change
            return iter([self])
        size = -(-len(self) // (count + count % 2 * (count > 1)))
        return (self.take(slice(i, i + size)) for i in range(0, len(self), size))

    def thinned(self, size: int) -> Self:
        """At most `size` evenly spaced rows of positive weight."""
        if self.weights is None:
            step = -(-len(self) // size)
            return self.take(np.arange(0, len(self), step) if step > 1 else ...)
        present = np.flatnonzero(self.weights)
        return self.take(present[:: -(-len(present) // size)])

    def subsample(self, size: int, rng: Generator) -> Self:
        """`size` random units, or the table itself if it has no more rows than that."""
        if len(self) <= size:
            return self
        if self.weights is None:
            return self.take(np.sort(rng.choice(len(self), size, replace=False, shuffle=False)))
        drawn = rng.choice(len(self), size, p=self.weights / self.weights.sum())
        index, counts = np.unique(drawn, return_counts=True)
        return self.take(index).replace(weights=counts.astype(float))

    def memo[T](self, name: str, build: Callable[[Self], T]) -> T:
        """`build(self)`, remembered between passes if the whole table's would be small."""
        value: T | None = self._memo.get(name)
        if value is None:
            value = build(self)
            if self.can_remember(self._extra_bytes(value)):
                self._memo[name] = value
        return value

    def can_remember(self, nbytes: int) -> bool:
        """Whether `memo` would keep something of this size for these rows."""
        return nbytes * self.total <= MEMO_BYTES * len(self)

    def _extra_bytes(self, value: Any) -> int:
        if isinstance(value, tuple | list):
            return sum(map(self._extra_bytes, value))
        value = value.x if isinstance(value, Rows) else value
        is_view = isinstance(value, np.ndarray) and np.may_share_memory(value, self.x)
        return 0 if is_view else int(getattr(value, "nbytes", 0))

    def refuse(self, bad: NDArray[np.bool_], remedy: str) -> None:
        """Raise a `DataError` for the first cell of `x` that `bad`, shape (n, d), flags."""
        if bad.any():
            _refuse(self.x, bad, self.columns, "x", remedy, self.first)

    def refuse_huge(self) -> None:
        """For models that square their data."""
        if self.is_plain:
            return
        if max(np.fmax.reduce(self.x, None), -np.fmin.reduce(self.x, None)) > HUGE:
            self.refuse(np.isinf(self.x), "Remove the row, or mark the cell missing (NaN).")
            self.refuse(np.abs(self.x) > HUGE, "Its square would overflow. Rescale the column.")

    def refuse_text(self) -> None:
        _refuse_text(self.x, self.levels, self.columns, "x")


def as_rows(data: Any) -> Rows:
    return data if isinstance(data, Rows) else Rows(data)


def _sum_of_squares(x: Array) -> Any:
    return np.vdot(x.ravel("K"), x.ravel("K")) if x.flags.forc else np.einsum("nd,nd", x, x)


def _refuse(
    values: Array, bad: NDArray[np.bool_], names: Any, argument: str, remedy: str, first: int = 0
) -> NoReturn:
    row, j = (int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
    place = f"{argument}, {tables.column_label(names, j)}, row {first + row}"
    raise DataError(f"{place} is {values[row, j]:.15g}. {remedy}")


def _refuse_text(values: Array, levels: tables.Levels, names: Any, argument: str) -> None:
    for j, texts in levels.items():
        # In a column of numbers with one stray word, the word is the one to show.
        words = [code for code, text in enumerate(texts) if not _reads_as_number(text)]
        row = int(np.isin(values[:, j], words or range(len(texts))).argmax())
        raise DataError(
            f"{argument}, {tables.column_label(names, j)}, row {row} is the text "
            f"{texts[int(values[row, j])]!r}. Convert the column to numbers."
        )


def _reads_as_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
