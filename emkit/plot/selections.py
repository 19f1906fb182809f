"""The criteria of a selection."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from emkit import report
from emkit.plot import style
from emkit.plot.reading import part_name


def criteria(selection: Any, *, ax: Axes | None = None) -> Axes:
    """The criterion of each candidate from `emkit.select`, with a ring around the best.

    Models with k components are drawn against k, a line for each family; others side by side.
    A candidate that failed or is degenerate has no value, and gets a cross along the top. Values
    so poor that they would flatten the rest run off the top.
    """
    if not hasattr(selection, "candidates"):
        raise TypeError(f"Pass a result of emkit.select, not a {type(selection).__name__}.")
    candidates = selection.candidates
    models = [candidate.model for candidate in candidates]
    places = [(report.name(m.family), m.k) for m in models if hasattr(m, "family")]
    by_size = len(set(places)) == len(candidates)
    groups, xs = zip(*(places if by_size else [("", i) for i in range(len(models))]), strict=True)
    x, y = np.array(xs), np.array([candidate.value for candidate in candidates])

    winner = selection.best
    low, middle, high = np.nanquantile(y, [0, 0.5, 1])
    ceiling = low + 5 * (middle - low) if high - low > 10 * (middle - low) > 10 else np.inf
    ax = style.axes(ax, (8.0, 4.0))
    for j, group in enumerate(dict.fromkeys(groups)):
        members = sorted(np.flatnonzero(np.array(groups) == group), key=lambda i: x[i])
        look = style.line(j) if by_size else {"color": style.colour(j), "linestyle": ""}
        label = style.text(group) + " (off the top)" * bool(np.all(y[members] > ceiling))
        ax.plot(x[members], y[members], marker=style.marker(j), markersize=5, label=label, **look)
    best = next(i for i, candidate in enumerate(candidates) if candidate.fit is winner)
    ring: Any = {"color": style.INK, "markerfacecolor": "none", "markersize": 13}
    label = f"best, k={x[best]}" if by_size else "best"
    ax.plot(x[best], y[best], "o", label=style.text(label), **ring)
    if doubtful := [i for i, c in enumerate(candidates) if c.status == "doubtful" and i != best]:
        ax.plot(x[doubtful], y[doubtful], "x", color=style.INK, markersize=9, label="doubtful")
    ax.margins(y=0.1)
    if ceiling < np.inf:
        ax.set_ylim(low - 0.1 * (ceiling - low), ceiling)
    if len(unfit := x[np.isnan(y)]):
        top: Any = {"transform": ax.get_xaxis_transform(), "label": "failed or degenerate"}
        ax.plot(unfit, np.full(len(unfit), 0.97), "x", color=style.GREY, **top)
    if by_size:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel(f"number of {part_name(winner)}s")
    else:
        ax.set_xticks(x, [style.text(c.name) for c in candidates], rotation=30, ha="right")
    ax.set_ylabel(f"{selection.criterion.upper()} (lower is better)")
    ax.ticklabel_format(axis="y", useOffset=False)
    style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(set(groups)) // 16)
    return ax
