"""A fit as a film."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes

from emkit.execution.problem import computing
from emkit.plot import style
from emkit.plot.clusters import scatter
from emkit.plot.densities import histogram
from emkit.plot.reading import problem_of, rows_of
from emkit.result import Fit
from emkit.theory.tables import iterates


def animate(
    fit: Fit,
    path: str | PathLike[str],
    data: Any = None,
    *,
    draw: Callable[..., Any] | None = None,
    frames: int = 24,
    fps: int = 2,
    ax: Axes | None = None,
) -> Axes:
    """Save a GIF with a frame for each iteration. The axes are left showing the last.

    Parameters
    ----------
    fit : Fit
        Made with `trace_params=True`.
    path : str or Path
    data : optional
        By default the training data.
    draw : function, optional
        `draw(fit, data, ax=ax)` draws one frame. By default, `histogram` for one column, and else
        `scatter` for the first two.
    frames : int
        The most frames. A longer run shows its early iterations more closely than its late ones.
    fps : int
        Frames a second.
    """
    visited = iterates(fit)
    if Path(path).suffix.lower() != ".gif" or frames < 2 or fps <= 0:
        raise ValueError("animate needs a path that ends in .gif, 2 frames or more, and fps > 0.")
    draw = draw or _first_columns
    ax = style.axes(ax)
    figure: Any = ax.figure

    def show(iteration: int) -> None:
        ax.clear()
        draw(attrs.evolve(fit, params=visited[iteration]), data, ax=ax)
        ax.set_title(f"iteration {iteration}: log-likelihood {fit.trace.loglik[iteration]:.2f}")
        if ax.get_legend():  # beside the axes, where it need not dodge the moving curves
            style.legend(ax, loc="upper left", bbox_to_anchor=(1, 1))

    show(fit.n_iter)
    view = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}  # the end's, so that the axes keep still
    writer = PillowWriter(fps)
    writer.setup(figure, Path(path), dpi=80)
    for iteration in _spread(fit.n_iter, frames):
        show(iteration)
        ax.set(**view)
        writer.grab_frame()
    writer.finish()
    return ax


def _first_columns(fit: Fit, data: Any, ax: Axes) -> Any:
    with computing(fit.model, fit.workers):
        columns = rows_of(problem_of(fit, data)).columns
    if len(columns) == 1:
        return histogram(fit, data, ax=ax)
    return scatter(fit, data, columns=columns[:2], ax=ax)


def _spread(last: int, frames: int) -> list[int]:
    """At most `frames` distinct iterations from 0 to `last`, ever further apart."""
    frames = min(frames, last + 1)
    skipped = (last + 1 - frames) * np.linspace(0, 1, frames) ** 3
    return [i + round(extra) for i, extra in enumerate(skipped)]
