"""Hand a filled-in table back in the form that it came in."""

from typing import Any, NamedTuple

import numpy as np

from emkit.data.rows import Rows
from emkit.data.tables import column_keys
from emkit.protocols import Array


class Origin(NamedTuple):
    """The table behind arranged rows, their columns' places in it, and the training columns."""

    rows: Rows
    places: list[int]
    given: tuple[str | int, ...]


def restore(rows: Rows, filled: Array) -> Any:
    """The user's table behind `rows`, with its blanks taken from `filled`, shaped as `rows.x` is.

    A frame comes back as a frame of its kind, with its index and its other columns. Anything else
    comes back as an array, of objects if it holds text.
    """
    whole, index, given = Origin(rows, list(range(rows.x.shape[1])), ())
    if isinstance(rows._origin, Origin):
        whole, index, given = rows._origin
    x, levels = whole.x.copy(), dict(whole.levels)
    x[:, index] = filled
    levels.update({index[j]: texts for j, texts in rows.levels.items()})
    for j, name in enumerate(whole.columns):
        if j not in index and j not in levels and (name in given or not whole.named):
            _derive(x[:, j], filled)
    columns = [_decoded(column, levels.get(j)) for j, column in enumerate(x.T)]
    source = whole._origin
    if type(source).__name__ in ("DataFrame", "Series"):
        return _like_frame(source, columns, (np.isnan(whole.x) & ~np.isnan(x)).any(0))
    table = np.column_stack(columns) if levels else x
    is_flat = isinstance(source, np.ndarray | list) and np.ndim(source[0]) == 0
    return table[:, 0] if is_flat and len(columns) == 1 else table


def _derive(column: Array, others: Array) -> None:
    """Fill in a column that the fit left out: a constant, or a linear function of the `others`."""
    blank = np.isnan(column)
    if blank.any() and not blank.all():
        centred = others - others[~blank].mean(0)
        centred /= np.abs(centred).max(0) + 1e-300
        level = column[~blank].mean()
        slopes = np.linalg.lstsq(centred[~blank], column[~blank] - level)[0]
        column[blank] = level + centred[blank] @ slopes


def _decoded(column: Array, texts: tuple[str, ...] | None) -> Any:
    if texts is None:
        return column
    return np.array([*texts, None], object)[np.nan_to_num(column, nan=-1).astype(np.intp)]


def _like_frame(source: Any, columns: list[Any], changed: Any) -> Any:
    index = {"index": source.index} if hasattr(source, "index") else {}
    cells = [column.tolist() if column.dtype == object else column for column in columns]
    keys = column_keys(source)
    if keys is not None:
        parts = {key: cells[j] if changed[j] else source[key] for j, key in enumerate(keys)}
        return type(source)(parts, **index)
    return type(source)(name=source.name, **{"data" if index else "values": cells[0]}, **index)
