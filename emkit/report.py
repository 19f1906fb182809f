"""Results as text and as HTML."""

import contextlib
import html
import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import pandas

from emkit import tree
from emkit.errors import MissingMethodError

MOST_ROWS, MOST_COLUMNS, MOST_LETTERS = 24, 8, 160


class Page(NamedTuple):
    """Lines of text around one table, whose first row is its header."""

    above: Sequence[str]
    table: Sequence[Sequence[str]]
    below: Sequence[str] = ()

    def text(self) -> str:
        above, below = ([_filled(line) for line in part] for part in (self.above, self.below))
        return "\n\n".join("\n".join(part) for part in (above, align(self.table), below) if part)

    def html(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            # A notebook would typeset what lies between two dollar signs.
            escaped = (html.escape(text).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{tag}>{text}</{tag}>" for text in escaped)

        head, *body = self.table
        rows = "".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in body)
        table = f"<table><thead><tr>{tagged('th', head)}</tr></thead><tbody>{rows}</tbody></table>"
        return f"<div>{tagged('p', self.above)}{table}{tagged('p', self.below)}</div>"


class Tabular:
    """A result that prints as a table, in a notebook too, and converts to a data frame."""

    def page(self) -> Page:
        raise NotImplementedError

    def to_dict(self) -> dict[str, list[Any]]:
        """The table's columns by name, as pandas and polars take them."""
        raise NotImplementedError

    def to_frame(self) -> Any:
        """The table as a pandas data frame."""
        return pandas.DataFrame(self.to_dict())

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.page().html()


def cells(columns: Mapping[str, Sequence[Any]], spec: str) -> list[list[str]]:
    """A header and rows of text. Floats are formatted by `spec`, and NaN is left blank."""

    def cell(value: Any) -> str:
        return ("" if np.isnan(value) else f"{value:{spec}}") if isinstance(value, float) else value

    rows = zip(*columns.values(), strict=True)
    return [list(columns), *([str(cell(value)) for value in row] for row in rows)]


def name(plugin: Any) -> str:
    """A model's or a family's `repr` on one line, with no memory address."""
    text = re.sub(r"<[^ ]*?(\w+) object at 0x\w+>", r"\1", " ".join(repr(plugin).split()))
    if text.isidentifier() and isinstance(k := getattr(plugin, "k", None), int):
        text += f"(k={k})"
    return textwrap.shorten(text.replace("(family=", "("), MOST_LETTERS, placeholder=" ...")


def heading(fit: Any, criteria: Sequence[str] = ("bic",)) -> list[str]:
    """The model, how its fit ended, and the `criteria` that it can give."""
    figures = f"log-likelihood {fit.loglik:.4f}"
    with contextlib.suppress(MissingMethodError):
        figures += f", {fit.n_params} parameters"
        for criterion in criteria:
            figures += f", {criterion.upper()} {getattr(fit, criterion):.2f}"
    return [
        name(fit.model),
        f"{fit.status} after {fit.n_iter} iterations ({fit.n_passes} passes in all)",
        figures,
        *filter(None, (fit.message, *fit.notes)),
    ]


def describe(fit: Any) -> str:
    """The status, the log-likelihood, and the parameters by column name."""
    lines = [_filled(line) for line in heading(fit)]
    for path, leaf, labels, _ in _labelled(fit.params, fit.layout):
        lines += ["", *_table(leaf_name(path), leaf, labels)]
    return "\n".join(lines)


class Entry(NamedTuple):
    """One number among the parameters."""

    path: str  # of its leaf in the tree
    position: tuple[int, ...]
    labels: list[Sequence[Any]]  # along each axis of the leaf
    metadata: Any

    def name(self, brief: bool = False) -> str:
        """Such as "means[0, waiting]". A `brief` name leaves out axes of length one."""
        pairs = zip(self.labels, self.position, strict=True)
        place = ", ".join(str(axis[i]) for axis, i in pairs if len(axis) > brief)
        return leaf_name(self.path) + f"[{place}]" * bool(place)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.metadata.get("bounds", (-np.inf, np.inf))
        is_variance = self.metadata.get("definite") and self.position[-1] == self.position[-2]
        return 0 if is_variance else low, high

    @property
    def is_mirrored(self) -> bool:
        """Whether it lies in the lower triangle of a symmetric matrix."""
        return bool(self.metadata.get("definite")) and self.position[-2] > self.position[-1]


def entries(params: Any, layout: Any) -> Iterator[Entry]:
    """Every entry, in the order of `tree.flatten`."""
    for path, leaf, labels, metadata in _labelled(params, layout):
        yield from (Entry(path, i, labels, metadata) for i in np.ndindex(leaf.shape))


def leaf_name(path: str) -> str:
    return f"params{path}" if path[:1] in "[" else path.removeprefix("components.")


def _labelled(params: Any, layout: Any) -> Iterator[tuple[str, Any, list[Sequence[Any]], Any]]:
    """Each leaf, with labels along each axis: names where the layout has them, else numbers."""

    def columns(path: str, axis: str) -> Any:
        return getattr(layout, "columns", ()) if axis == "column" else ()

    named = getattr(layout, "axis_labels", columns)
    for path, leaf, metadata in tree.walk(params):
        if not metadata.get("static"):
            axes = itertools.chain(metadata.get("axes", ()), itertools.repeat(""))
            labels = [
                names if len(names := named(path, axis)) == size else range(size)
                for size, axis in zip(np.shape(leaf), axes, strict=False)
            ]
            yield path, np.asarray(leaf), labels, metadata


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
    rows = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in rows
    ]


def _filled(line: str) -> str:
    return textwrap.fill(_printable(line), 100)


def _printable(text: str) -> str:
    """A name with a newline or an escape code in it must not rearrange the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
