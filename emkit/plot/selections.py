"""The criteria of a selection."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from emkit import report
from emkit.plot import style


def criteria(selection: Any, *, ax: Axes | None = None) -> Axes:
    """The criterion of each candidate from `emkit.select`, with a ring around the best.

    Models with k components are drawn against k, a line for each family; others side by side.
    A candidate that failed or is degenerate has no value, and gets a cross along the top.
    """
    candidates = selection.candidates
    places = [_place(candidate.model) for candidate in candidates]
    by_size = None not in places and len(set(places)) == len(places)
    groups, xs = zip(*(places if by_size else [("", i) for i in range(len(places))]), strict=True)
    x, y = np.array(xs), np.array([candidate.value for candidate in candidates])

    winner = selection.best
    ax = style.axes(ax, (7.2, 4.0))
    for j, group in enumerate(dict.fromkeys(groups)):
        members = sorted(np.flatnonzero(np.array(groups) == group), key=lambda i: x[i])
        look = style.line(j) if by_size else {"color": style.colour(j), "linestyle": ""}
        label = style.text(group)
        ax.plot(x[members], y[members], marker=style.marker(j), markersize=5, label=label, **look)
    best = next(i for i, candidate in enumerate(candidates) if candidate.fit is winner)
    ring: Any = {"color": style.INK, "markerfacecolor": "none", "markersize": 13}
    ax.plot(x[best], y[best], "o", label="best", **ring)
    ax.margins(y=0.1)
    if len(unfit := x[np.isnan(y)]):
        top: Any = {"transform": ax.get_xaxis_transform(), "label": "failed or degenerate"}
        ax.plot(unfit, np.full(len(unfit), 0.97), "x", color=style.GREY, **top)
    if by_size:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("number of components")
    else:
        ax.set_xticks(x, [style.text(c.name) for c in candidates], rotation=30, ha="right")
    ax.set_ylabel(f"{selection.criterion.upper()} (lower is better)")
    ax.ticklabel_format(axis="y", useOffset=False)
    style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(set(groups)) // 16)
    return ax


def _place(model: Any) -> Any:
    """A model's line and its position along it, if it has components."""
    if not (hasattr(model, "family") and hasattr(model, "k")):
        return None
    kind = "" if type(model).__name__ == "Mixture" else f"{type(model).__name__}, "
    return kind + report.name(model.family), model.k
