"""A series with its hidden states."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.dates import ConciseDateFormatter

from emkit.data.sequences import as_sequences
from emkit.execution.problem import computing
from emkit.plot import style
from emkit.plot.reading import part_name, position, problem_of
from emkit.protocols import Array, require
from emkit.result import Fit

MOST_MARKERS = 400
TINT = 0.25


def series(
    fit: Fit,
    data: Any = None,
    *,
    column: str | int | None = None,
    sequence: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """One column in time order, with its hidden states.

    A hidden Markov model's most probable path colours the background. A state-space model's
    smoothed states, as that column sees them, make a line with a 95% band. A pandas index of rising
    dates or numbers gives the times.

    Parameters
    ----------
    fit : Fit
    data : optional
        By default the training data.
    column : name or position, optional
        By default the first.
    sequence : int
        Which one, if the data is a `Sequences`.
    """
    continuous = hasattr(fit.params, "observation")
    infer = require(fit.model, "smooth" if continuous else "predict", "Drawing hidden states")
    with computing(fit.model, fit.workers):
        sequences = as_sequences(problem_of(fit, data).data)
        if not 0 <= sequence < len(sequences):
            raise ValueError(f"sequence must be from 0 to {len(sequences) - 1}, not {sequence}.")
        rows = sequences[sequence]
        states = infer(rows, fit.params)
    j = 0 if column is None else position(rows, column)
    if not continuous and np.ndim(states) != 1:
        raise ValueError("series needs a hidden Markov or a state-space model.")

    ax = style.axes(ax, (8.0, 3.2))
    y = rows.x[:, j]
    times, label = _times(fit.data if data is None else data, len(y))
    t = np.asarray(ax.plot(times, y, color=style.GREY, linewidth=0.7)[0].get_xdata(orig=False))
    if times.dtype.kind == "M":
        concise: Any = ConciseDateFormatter
        ax.xaxis.set_major_formatter(concise(ax.xaxis.get_major_locator()))
    gaps = np.diff(t) if len(t) > 1 else np.ones(1)
    edges = np.r_[t[0] - gaps[0] / 2, (t[1:] + t[:-1]) / 2, t[-1] + gaps[-1] / 2]
    if continuous:
        _band(ax, t, states, fit.params.observation[j], fit.params.offset[j])
    else:
        _path(ax, t, edges, y, states, part_name(fit))
    if j in rows.levels:
        ax.set_yticks(range(len(rows.levels[j])), map(style.text, rows.levels[j]))
    ax.set(xlim=edges[[0, -1]], xlabel=label, ylabel=style.column_label(rows.columns[j]))
    style.legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=6, frameon=False)
    return ax


def _times(data: Any, n: int) -> tuple[Any, str]:
    times = np.asarray(getattr(data, "index", None))
    if times.shape == (n,) and times.dtype.kind in "Mif" and (times[1:] > times[:-1]).all():
        return times, style.text(data.index.name or ("date" if times.dtype.kind == "M" else "step"))
    return np.arange(n), "step"


def _path(ax: Axes, t: Array, edges: Array, y: Array, states: Any, part: str) -> None:
    k, starts = states.max() + 1, np.flatnonzero(np.diff(states, prepend=-1))
    edges = edges[np.append(starts, len(y))]
    tints = {"cmap": ListedColormap([*map(style.colour, range(k))]), "vmin": -0.5, "vmax": k - 0.5}
    behind: Any = {"transform": ax.get_xaxis_transform(), "zorder": 0, **tints}
    ax.margins(y=0.1)
    view = ax.get_ylim()
    # Pale tints are hard to tell apart, so a strip along the foot has the full colours.
    for height, alpha in ((1, TINT), (0.04, 1)):
        ax.pcolormesh(edges, [0, height], [states[starts]], alpha=alpha, **behind)
    ax.set_ylim(view)
    for i in np.unique(states):
        steps = np.flatnonzero((states == i) & (len(y) <= MOST_MARKERS))
        look: Any = {"color": style.colour(i), "markersize": 4}
        ax.plot(t[steps], y[steps], style.marker(i), label=f"{part} {i}", **look)


def _band(ax: Axes, t: Array, states: Any, loadings: Array, offset: float) -> None:
    signal = states.means @ loadings + offset
    reach = 1.96 * np.sqrt(np.maximum(states.covariances @ loadings @ loadings, 0))
    ax.lines[-1].set_label("observed")
    ax.plot(t, signal, linewidth=2, label="smoothed", **style.line(0))
    band: Any = {"color": style.colour(0), "alpha": TINT, "linewidth": 0, "label": "95% band"}
    ax.fill_between(t, signal - reach, signal + reach, **band)
