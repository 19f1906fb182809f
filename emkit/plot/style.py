"""What all the pictures share."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from emkit.result import Fit

# Okabe and Ito's palette, which the colour-blind can tell apart. Black is kept for totals.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442")
MARKERS = "os^Dv<>PX"
DASHES = ("-", "--", "-.", ":")
INK, GREY, PALE = "#000000", "#666666", "#DDDDDD"

Fits = Fit | Iterable[Fit] | Mapping[Any, Fit]


def colour(j: int) -> str:
    return COLOURS[j % len(COLOURS)]


def marker(j: int) -> str:
    return MARKERS[j % len(MARKERS)]


def line(j: int) -> dict[str, Any]:
    """The look of line j. Dashes tell lines apart once the colours run out."""
    return {"color": colour(j), "linestyle": DASHES[j // len(COLOURS) % len(DASHES)]}


def text(label: Any) -> str:
    """A user's label, escaped: matplotlib reads $ as mathematics, and hides one that starts _."""
    escaped = str(label).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def column_label(name: str | int) -> str:
    return text(name) if isinstance(name, str) else f"column {name}"


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    if ax is None:
        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, **options: Any) -> None:
    columns = 1 + len(ax.get_legend_handles_labels()[1]) // 12
    options = {"loc": "best", "ncols": columns, **options}
    ax.legend(edgecolor=PALE, fontsize="small", title_fontsize="small", **options)


def named(fits: Fits) -> dict[str, Fit]:
    """One fit, a list or a dict of fits, by label."""
    if isinstance(fits, Fit):
        fits = [fits]
    if not isinstance(fits, Mapping):
        fits = {f"fit {i}": fit for i, fit in enumerate(fits)}
    if not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise TypeError("Pass a result of emkit.fit, a list of them, or a dict of them by label.")
    return {text(label): fit for label, fit in fits.items()}
