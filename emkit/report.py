"""A fit as text."""

import contextlib
import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from emkit import tree
from emkit.errors import MissingMethodError

MOST_ROWS, MOST_COLUMNS = 24, 8


def describe(fit: Any) -> str:
    """The status, the log-likelihood, and the parameters by column name."""
    figures = f"log-likelihood {fit.loglik:.4f}"
    with contextlib.suppress(MissingMethodError):
        figures += f", {fit.n_params} parameters"
        figures += f", BIC {fit.bic:.2f}"
    model = fit.model
    lines = [
        type(model).__name__ if " at 0x" in repr(model) else repr(model),
        f"{fit.status} after {fit.n_iter} iterations ({fit.n_passes} passes in all)",
        figures,
        *(textwrap.fill(note, 100) for note in (fit.message, *fit.notes) if note),
    ]
    for path, leaf, metadata in tree.walk(fit.params):
        if not metadata.get("static"):
            name = path.removeprefix("components.") or "params"
            lines += ["", *_table(name, np.asarray(leaf), axis_labels(leaf, metadata, fit.layout))]
    return "\n".join(lines)


def axis_labels(leaf: Any, metadata: Any, layout: Any) -> list[Sequence[Any]]:
    """The labels along each axis of a parameter: column names where it has them, else numbers."""
    columns = getattr(layout, "columns", ())
    axes = itertools.chain(metadata.get("axes", ()), itertools.repeat(""))
    return [
        columns if axis == "column" and len(columns) == size else range(size)
        for size, axis in zip(np.shape(leaf), axes, strict=False)
    ]


def _table(name: str, values: Any, labels: list[Sequence[Any]]) -> list[str]:
    if values.ndim == 0:
        return [f"{name}  {values:.6g}"]
    rows = [[name, *map(str, labels[-1][:MOST_COLUMNS])]]
    for index in itertools.islice(np.ndindex(values.shape[:-1]), MOST_ROWS):
        head = " ".join(str(axis[i]) for axis, i in zip(labels, index, strict=False))
        rows.append([f"  {head}", *(f"{value:.6g}" for value in values[index][:MOST_COLUMNS])])
    lines = align(rows)
    if values.size > (len(rows) - 1) * (len(rows[0]) - 1):
        lines.append(f"  ... of shape {values.shape}")
    return lines


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay cells out in columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
