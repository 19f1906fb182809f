"""Read arrays, lists and data frames as one float matrix, without importing any frame library."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from emkit.errors import DataError
from emkit.protocols import Array

type Levels = dict[int, tuple[str, ...]]


class Table(NamedTuple):
    values: Array  # (n, d); NaN where a cell is missing
    names: tuple[str, ...] | None
    levels: Levels  # for each column of text, the texts that its codes 0, 1, ... stand for
    eps: float  # the relative precision of the input's type


def read(source: Any, argument: str) -> Table:
    """Read `source`. A float64 array is neither copied nor scanned."""
    names = None
    if (keys := column_keys(source)) is not None:
        names = tuple(map(str, keys))
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DataError(f"{argument} has two columns named {twice!r}. Rename one.")
        if {str(dtype) for dtype in getattr(source, "dtypes", ())} == {"float64"} and len(source):
            return Table(source.to_numpy(), names, {}, _eps([]))  # pandas may not need to copy
        columns = [_unmasked(source[key], argument) for key in keys]
        for name, column in zip(names, columns, strict=True):
            if column.ndim != 1 or column.shape != columns[0].shape:
                raise DataError(
                    f"{argument}, column {name!r} has shape {column.shape}. "
                    "Give every column one value for each row."
                )
    else:
        if hasattr(source, "to_numpy") and getattr(source, "name", None) not in (None, ""):
            names = (str(source.name),)
        matrix = _matrix(source, argument)
        if matrix.dtype.kind in "fiub":
            return Table(matrix.astype(float, copy=False), names, {}, _eps([matrix]))
        columns = list(matrix.T)
    if not columns or not len(columns[0]):
        raise DataError(f"{argument} has no {'rows' if columns else 'columns'}. Give at least one.")
    values, levels = np.empty((len(columns[0]), len(columns)), order="F"), {}
    for j, column in enumerate(columns):
        values[:, j], texts = _encode(column, f"{argument}, {column_label(names, j)}")
        if texts:
            levels[j] = texts
    return Table(values, names, levels, _eps(columns))


def column_keys(source: Any) -> list[Any] | None:
    """The columns of a pandas or polars frame, an Arrow table, a record array or a dict."""
    if isinstance(source, Mapping):
        return list(source)
    if hasattr(source, "column_names"):
        return list(source.column_names)
    if hasattr(source, "to_numpy") and hasattr(source, "columns"):
        return list(source.columns)
    fields = source.dtype.names if isinstance(source, np.ndarray) else None
    return list(fields) if fields else None


def column_label(names: Sequence[str | int] | None, j: int) -> str:
    return f"column {j if names is None else names[j]!r}"


def _unmasked(source: Any, argument: str) -> np.ndarray[Any, Any]:
    if isinstance(source, np.ma.MaskedArray):
        numeric = source.dtype.kind in "fiub"
        blank: Any = np.nan if numeric else None
        source = np.where(np.ma.getmaskarray(source), blank, source.data)
    try:
        matrix = np.asarray(source)
    except ValueError as error:
        raise DataError(f"{argument} has rows of unequal length. Pad them with NaN.") from error
    if matrix.dtype.kind == "U" and not isinstance(source, np.ndarray):
        matrix = np.asarray(source, dtype=object)  # keep the numbers that stand beside text
    return matrix


def _matrix(source: Any, argument: str) -> np.ndarray[Any, Any]:
    if hasattr(source, "toarray"):
        raise DataError(f"{argument} must be a dense array, not a sparse one. Pass .toarray().")
    matrix = _unmasked(source, argument)
    if matrix.ndim not in (1, 2):
        raise DataError(
            f"{argument} must be a dense array, list or data frame of shape (n,) or (n, d), "
            f"not a {type(source).__name__} with {matrix.ndim} dimensions."
        )
    if not matrix.size:
        lacking = "columns" if len(matrix) else "rows"
        raise DataError(f"{argument} has no {lacking}. Give at least one.")
    return matrix.reshape(len(matrix), -1)


def _encode(column: np.ndarray[Any, Any], place: str) -> tuple[Any, tuple[str, ...]]:
    """A column as numbers; if it holds anything else, as codes for its sorted distinct texts.

    So intervals and dates can be categories, and do no harm in a column that a fit does not use.
    """
    if column.dtype.kind in "fiub":
        return column, ()
    if column.dtype.kind in "Mm":
        column = np.where(np.isnat(column), "", column.astype(str))
    if column.dtype.kind not in "OUST":
        raise DataError(f"{place} holds {column.dtype} values. Convert them to real numbers.")
    cells = (column.astype(str) if column.dtype.kind == "S" else column).tolist()
    try:
        present = [cell for cell in dict.fromkeys(cells) if not _is_missing(cell)]
        is_text = any(isinstance(cell, str) or not hasattr(cell, "__float__") for cell in present)
        texts = tuple(sorted(set(map(str, present)))) if is_text else ()
        code = {text: float(i) for i, text in enumerate(texts)}
        number = {cell: code[str(cell)] if is_text else float(cell) for cell in present}
    except (TypeError, ValueError) as error:
        raise DataError(f"{place} must hold one number or text in each cell: {error}.") from error
    return np.array([number.get(cell, np.nan) for cell in cells]), texts


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # pandas' NA has no truth value, so it is known by name.
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _eps(arrays: Sequence[np.ndarray[Any, Any]]) -> float:
    types: list[Any] = [float, *(array.dtype for array in arrays if array.dtype.kind == "f")]
    return max(float(np.finfo(dtype).eps) for dtype in types)
