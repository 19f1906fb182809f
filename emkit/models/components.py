"""What every model with k components of one family does in the same way."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Layout, Rows
from emkit.errors import DataError
from emkit.families.kernel import as_family
from emkit.protocols import Array, Flaw, Points

CHUNK_CELLS = 1 << 19  # floats in a chunk's working arrays: 4 MB
EMPTY = "empty, so its parameters mean nothing. Use fewer components, or another start."


def _count(k: Any) -> int:
    if isinstance(k, bool) or not hasattr(k, "__index__") or k < 1:
        raise ValueError(f"k, the number of components, must be a whole number from 1, not {k!r}.")
    return operator.index(k)


@attrs.frozen(slots=False)
class Components:
    """A family and its number of components. Supplies the defaults of its optional methods."""

    family: Any
    k: int = attrs.field(converter=_count)
    _family: Any = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "_family", as_family(self.family))

    def _ask(self, method: str, default: Any, *arguments: Any) -> Any:
        function = getattr(self._family, method, None)
        return default if function is None else function(*arguments)

    def _survey(self, rows: Rows, drop: bool = True) -> Layout:
        self._check(rows)
        sample = rows.thinned(256)
        for j in np.flatnonzero(np.isnan(sample.x).all(0)):
            if np.isnan(rows.x[:, j]).all():
                raise DataError(f"x, column {rows.columns[j]!r} is all missing. Drop the column.")
        redundant = self._ask("redundant", {}, rows) if drop else {}
        if len(redundant) == len(rows.columns):
            raise DataError("x is constant in every column, so there is no spread to estimate.")
        layout = Layout.of(rows, redundant)
        return attrs.evolve(layout, frame=self._ask("survey", None, layout.arrange(rows)))

    def _check(self, rows: Rows) -> None:
        family = self._family
        if not getattr(family, "takes_text", False):
            rows.refuse_text()
        for chunk in rows.chunks(max(1, CHUNK_CELLS // 4 // rows.x.shape[1])):
            if not np.isfinite(chunk.x).all():
                chunk.refuse(np.isinf(chunk.x), "Remove the row, or mark the cell missing (NaN).")
                if not getattr(family, "takes_missing", False):
                    remedy = "This family takes no missing cells. Remove the row, or fill it in."
                    chunk.refuse(np.isnan(chunk.x), remedy)
            self._ask("check", None, chunk)
        if rows.labels is not None and rows.labels.max() >= self.k:
            row = int((rows.labels >= self.k).argmax())
            raise DataError(
                f"labels, row {rows.first + row} is {rows.labels[row]}, but k is {self.k}. "
                f"Use labels from 0 to {self.k - 1}, and -1 where unknown."
            )

    def _chunk_size(self, rows: Rows, batch: int = 1) -> int:
        """Rows in a chunk: enough to hide NumPy's overhead, few enough to stay in the cache."""
        cells = self._ask("row_size", rows.x.shape[1], rows, self.k) + 2 * self.k * batch
        return max(256, int(CHUNK_CELLS // cells))

    def _points(self, rows: Rows) -> Points:
        z = self._ask("points", rows.x, rows)
        weights = np.ones(len(z)) if rows.weights is None else rows.weights
        blank = np.isnan(z)
        if blank.any():
            z = np.where(blank, np.nansum(z, 0) / np.maximum((~blank).sum(0), 1), z)
        return Points(z, weights, rows.labels)

    def _flaws(self, counts: Array, stats: Any, components: Any) -> Iterator[Flaw]:
        empty = counts < np.minimum(1e-3, 1e-6 * counts.sum(-1, keepdims=True))
        yield Flaw(empty, EMPTY)
        yield from self._ask("flaws", (), stats, components)

    def _order(self, rows: Rows, components: Any) -> NDArray[np.intp] | None:
        """By the family's first parameter, rising: for a Gaussian, the first column's mean."""
        leaves = tree.leaves(components)
        labelled = rows.labels is not None and rows.labels.max() >= 0
        if labelled or not getattr(self._family, "exchangeable", True):
            return None
        if any(np.shape(leaf)[:1] != (self.k,) for leaf in leaves):
            return None
        return np.lexsort(np.reshape(leaves[0], (self.k, -1)).T[:8][::-1])

    def _admit(self, template: Any, start: Any) -> Any:
        """`start`, parameters or a dict of their fields, checked and shaped as `template` is."""
        wanted = {path: (leaf, meta) for path, leaf, meta in tree.walk(template)}
        wanted = {path: pair for path, pair in wanted.items() if not pair[1].get("static")}
        if isinstance(start, Mapping):
            short = {path.removeprefix("components."): path for path in wanted}
            given: dict[Any, Any] = {short.get(key, key): value for key, value in start.items()}
        elif isinstance(start, type(template)):
            given = tree.named_leaves(start)
        else:
            raise DataError(
                f"start must be a {type(template).__name__}, a dict of its fields, or a strategy "
                f"from emkit.starts (Partition takes labels), not a {type(start).__name__}."
            )
        for path in given.keys() - wanted.keys():
            raise DataError(f"start has {path!r}, but this model has {', '.join(wanted)}.")
        values = [_shaped(path, given.get(path, pair[0]), *pair) for path, pair in wanted.items()]
        params = tree.unflatten(template, np.concatenate(values, axis=None))
        components = self._ask("admit", params.components, params.components)
        return attrs.evolve(params, components=components)


def _shaped(path: str, value: Any, like: Any, metadata: Any) -> Array:
    array: Array = np.asarray(value, dtype=float)
    if np.squeeze(array).shape != np.squeeze(like).shape:
        raise DataError(f"start: {path} has shape {array.shape}; it must be {np.shape(like)}.")
    low, high = metadata.get("bounds", (-np.inf, np.inf))
    if not (np.isfinite(array) & (low <= array) & (array <= high)).all():
        raise DataError(f"start: {path} must be finite, from {low:g} to {high:g}.")
    return array
