"""Scatter plots with ellipses and uncertainty."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from emkit.data import Rows
from emkit.execution.problem import computing
from emkit.plot import style
from emkit.plot.reading import part_name, position, problem_of, rows_of
from emkit.protocols import Array, require
from emkit.result import Fit

MOST_COLUMNS, MOST_POINTS = 8, 5000
OUTSIDE = 0.05  # the share of a component that lies outside its ellipse
DOUBT = 0.1  # a row is ringed if its component is wrong with at least this probability


def scatter(
    fit: Fit, data: Any = None, *, columns: Sequence[str | int] | None = None, ax: Any = None
) -> Any:
    """The rows by most probable component, with a ring around each doubtful one.

    A point's area follows its weight.
    A ring's area is in proportion to the row's uncertainty: one minus its largest responsibility.
    A Gaussian or t component gets a cross at its centre, and the ellipse that holds 95% of it.
    A regression's covariates come first among the columns; with only one, its lines are drawn.

    Parameters
    ----------
    fit : Fit
    data : optional
        By default the training data. Of more than 5000 rows, a random 5000 are drawn.
    columns : names or positions, optional
        From two to eight; by default all.
    ax : Axes, or an array of them, optional

    Returns
    -------
    Axes, or an array of them
        For d columns above two, shape (d - 1, d - 1), with a pair in each of the lower triangle.
    """
    require(fit.model, "predict_proba", "Drawing clusters")
    with computing(fit.model, fit.workers):
        problem = problem_of(fit, data)
        rows, resp = _with_covariates(rows_of(problem)), np.asarray(problem.resp(fit.params))
    components: Any = getattr(fit.params, "components", None)
    shown = [position(rows, column) for column in (rows.columns if columns is None else columns)]
    if not 2 <= len(shown) <= MOST_COLUMNS:
        remedy = "Use plot.histogram." if len(shown) < 2 else "Choose some with columns=[...]."
        raise ValueError(f"scatter shows 2 to {MOST_COLUMNS} columns, not {len(shown)}. {remedy}")
    index = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    note = None
    if len(index) > MOST_POINTS:
        note = f"{MOST_POINTS:,} random rows"
        index = np.random.default_rng(0).choice(index, MOST_POINTS, replace=False)
    x, resp, weights = rows.x[index], resp[index], rows.frequencies[index]

    grid = _grid(ax, len(shown) - 1)
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_axis_off()
            continue
        pair = [shown[column], shown[row + 1]]
        _points(panel, x[:, pair], resp, weights, part_name(fit))
        if rows.covariates is None:
            _ellipses(panel, components, pair)
        elif len(rows.columns) == 2 and hasattr(components, "coefs"):
            _lines(panel, components.coefs, x[:, 0], pair)
        panel.set_xlabel(style.column_label(rows.columns[pair[0]]) if row == len(grid) - 1 else "")
        panel.set_ylabel(style.column_label(rows.columns[pair[1]]) if column == 0 else "")
    if len(grid) == 1:
        style.legend(grid[0, 0], title=note)
        return grid[0, 0]
    handles = grid[0, 0].get_legend_handles_labels()[0]
    style.legend(grid[0, -1], handles=handles, title=note, loc="upper right")
    return grid


def _with_covariates(rows: Rows) -> Rows:
    if rows.covariates is None:
        return rows
    names = rows.covariate_names or [f"covariate {j}" for j in range(rows.covariates.shape[1])]
    own = rows.columns if rows.named else [f"response {j}" for j in rows.columns]
    return rows.replace(x=np.hstack([rows.covariates, rows.x]), columns=(*names, *own))


def _grid(ax: Any, size: int) -> Any:
    if ax is None and size > 1:
        inches = min(2.4 * size + 1, 12)
        figure = plt.figure(figsize=(inches, 0.9 * inches), layout="constrained")
        return figure.subplots(size, size, sharex="col", sharey="row")
    grid = np.atleast_2d(np.asarray(style.axes(None) if ax is None else ax, dtype=object))
    if grid.shape != (size, size):
        raise ValueError(
            f"{size + 1} columns need axes of shape {(size, size)}, not {grid.shape}. "
            "Pass that many, or choose other columns=[...]."
        )
    return grid


def _points(ax: Axes, x: Array, resp: Array, weights: Array, part: str) -> None:
    labels, doubt = resp.argmax(1), 1 - resp.max(1)
    size = float(np.clip(8000 / len(x), 4, 16))
    areas = size * (weights / weights.mean()).clip(0.05, 20)
    for j in range(resp.shape[1]):
        look: Any = {"color": style.colour(j), "marker": style.marker(j), "linewidths": 0}
        own = labels == j
        ax.scatter(x[own, 0], x[own, 1], s=areas[own], alpha=0.8, label=f"{part} {j}", **look)
    ring: Any = {"facecolors": "none", "edgecolors": style.INK, "linewidths": size / 24}
    ringed = doubt >= DOUBT
    ax.scatter(x[ringed, 0], x[ringed, 1], s=20 * size * doubt[ringed], **ring)
    for level in (DOUBT, 0.5):
        ax.scatter([], [], s=20 * size * level, label=f"{level:.0%} uncertain", **ring)


def _lines(ax: Axes, coefs: Array, covariate: Array, pair: list[int]) -> None:
    ends = np.array([covariate.min(), covariate.max()])
    for j, line in enumerate(coefs):  # the intercept, if there is one, and the slope
        points = np.array([ends, line[:-1].sum() + line[-1] * ends])
        ax.plot(*points[pair], linewidth=1.5, **style.line(j))


def _ellipses(ax: Axes, components: Any, pair: list[int]) -> None:
    if hasattr(components, "means") and hasattr(components, "covariances"):
        centres, matrices = components.means, components.covariances
        radii = np.full(len(centres), np.sqrt(-2 * np.log(OUTSIDE)))
    elif hasattr(components, "scale_matrices"):
        centres, matrices, dfs = components.locations, components.scale_matrices, components.dfs
        radii = np.sqrt(dfs * np.expm1(-2 * np.log(OUTSIDE) / dfs))
    else:
        return
    angles = np.linspace(0, 2 * np.pi, 100)
    for j, matrix in enumerate(matrices):
        mean, block = centres[j, pair], matrix[np.ix_(pair, pair)]
        spread = np.sqrt(block.diagonal())
        # Two cosines whose phases differ by arccos(correlation) trace the ellipse, in any units.
        phase = np.arccos(np.clip(block[0, 1] / spread[0] / spread[1], -1, 1))
        outline = mean + radii[j] * spread * np.cos(angles[:, None] + [0, phase])
        ax.plot(*outline.T, linewidth=1.5, **style.line(j))
        ax.plot(*mean, "+", color=style.INK, markersize=9)
