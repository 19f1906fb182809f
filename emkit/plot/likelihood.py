"""The log-likelihood along one parameter, and over two."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
lazy from scipy.optimize import minimize_scalar

from emkit.conclusion import SAME_OPTIMUM
from emkit.execution import Problem
from emkit.execution.problem import computing
from emkit.plot import style
from emkit.protocols import Array
from emkit.report import Entry
from emkit.result import Fit
from emkit.theory.entries import find, value_of, with_value
from emkit.theory.tables import iterates

type Span = tuple[float, float]


def bounds(
    fit: Fit,
    name: str,
    span: Span,
    *,
    start: float | None = None,
    n_iter: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """The classic picture: the log-likelihood along one parameter, and bounds that touch it.

    Each E-step makes a bound that touches at the current value, and each M-step moves to its peak.
    Any other parameters stay at `fit.params`, so this is EM for the one parameter alone.
    With a prior, every curve includes the log prior.

    Parameters
    ----------
    fit : Fit
    name : str
        The parameter, such as "theta" or "means[0]".
    span : (low, high)
        The values to show.
    start : float, optional
        Where the first bound touches. By default, a tenth of the way along `span`.
    n_iter : int
        The number of bounds.
    """
    entry, problem = find(fit.params, name, fit.layout)[0], fit.problem()
    grid = _grid(span, 201)
    here = grid[20] if start is None else start
    if not (grid[0] <= here <= grid[-1] and n_iter >= 1):
        raise ValueError(f"start must lie within {span}, and n_iter must be 1 or more.")

    def objective(value: float) -> float:
        return _objective(problem, with_value(entry, fit.params, value))

    def bound_at(current: float) -> Callable[[float], float]:
        step = problem.e_step(with_value(entry, fit.params, current))
        lift = step.objective - problem.q(step.stats, step.params)
        return lambda value: problem.q(step.stats, with_value(entry, fit.params, value)) + lift

    with computing(fit.model, fit.workers):
        if np.isnan(lowest := objective(here)):
            raise ValueError(f"{name} = {here:g} is not valid. Choose another span or start.")
        curve = np.array([objective(value) for value in grid])
        ax, valid = style.axes(ax), np.isfinite(curve)
        ax.plot(grid, curve, color=style.INK, linewidth=2.2, label=_height(fit))
        for i in range(n_iter):
            bound = bound_at(here)
            below = np.full_like(grid, np.nan)
            below[valid] = [bound(value) for value in grid[valid]]
            there = _peak(bound, grid, below)
            ax.plot(grid, below, label=f"bound {i}", **style.line(i))
            _mark(ax, i, (here, objective(here)), (there, bound(there)), objective(there))
            here = there
        end = here, objective(here)
    ax.plot(*end, "o", color=style.GREY, zorder=3, label="E-step: the bound touches")
    ax.plot([], [], "^", color=style.GREY, markerfacecolor="white", label="M-step: its peak")
    rise = max(np.nanmax(curve) - lowest, 0.5)
    ax.set_ylim(lowest - 0.35 * rise, lowest + 1.12 * rise)
    ax.set(xlim=span, xlabel=style.text(entry.name(brief=True)), ylabel=_height(fit))
    style.legend(ax)
    return ax


def _mark(ax: Axes, i: int, touch: Span, peak: Span, above: float) -> None:
    ax.vlines(peak[0], peak[1], above, style.GREY, "dotted", linewidth=1)
    ax.plot(*touch, "o", color=style.colour(i), zorder=3)
    ax.plot(*peak, "^", color=style.colour(i), markerfacecolor="white", zorder=3)


def _peak(function: Callable[[float], float], grid: Array, values: Array) -> float:
    best = int(np.nanargmax(values))
    near = grid[(abs(np.arange(len(grid)) - best) <= 1) & np.isfinite(values)] - grid[best]
    found = minimize_scalar(
        lambda shift: -function(grid[best] + shift),
        bounds=(near[0], near[-1]),
        options={"xatol": 1e-6 * np.ptp(near)},
    )
    return float(grid[best] + (found.x if -found.fun > values[best] else 0))


def surface(
    fits: style.Fits,
    x: str,
    y: str,
    *,
    spans: tuple[Span, Span] | None = None,
    resolution: int = 41,
    ax: Axes | None = None,
) -> Axes:
    """Contours of the log-likelihood over two parameters, under each fit's path.

    Paths that end at the same height share a colour, unless a dict gives each its label. Any other
    parameters stay at those of the best fit: the surface is then a slice, and the paths are
    shadows on it.

    Parameters
    ----------
    fits : Fit, or a list or dict of them
        Of one model on the same data, made with `trace_params=True`.
    x, y : str
        The parameters, such as "means[0]" and "means[1]".
    spans : ((low, high), (low, high)), optional
        By default, a little more than the paths cover.
    resolution : int
        Grid points along each axis. Each point costs one E-step.
    """
    named = style.named(fits)
    names = sorted(named, key=lambda name: -named[name].trace.objective[-1])
    runs, has_labels = [named[name] for name in names], isinstance(fits, Mapping)
    best = next((fit for fit in runs if fit.status != "degenerate"), runs[0])
    pair = [find(best.params, name, best.layout)[0] for name in (x, y)]
    paths = [np.array([[value_of(e, p) for e in pair] for p in iterates(fit)]) for fit in runs]
    covered = [_around(v, e) for v, e in zip(np.concatenate(paths).T, pair, strict=True)]
    xs, ys = (_grid(span, resolution) for span in spans or covered)
    problem = best.problem()
    with computing(best.model, best.workers):
        slices = (with_value(pair[1], best.params, value) for value in ys)
        z = np.array(
            [[_objective(problem, with_value(pair[0], p, value)) for value in xs] for p in slices]
        )
    if not np.nanmax(z, initial=-np.inf) > np.nanmin(z, initial=np.inf):
        raise ValueError(f"The likelihood is flat or undefined over these spans of {x} and {y}.")

    ax = style.axes(ax, (6.4, 5.0))
    # Evenly spaced levels would all fall on the cliffs, and leave the hills without a contour.
    levels = np.unique(np.nanquantile(z, 1 - np.linspace(0, 1, 13) ** 1.7))
    greys = np.linspace([0.62] * 3, [1.0] * 3, len(levels) - 1).tolist()
    filled = ax.contourf(xs, ys, z, levels, colors=greys)
    ax.contour(xs, ys, z, levels, colors=style.GREY, linewidths=0.3, linestyles="solid")
    decimals = int(np.clip(1 - np.log10(np.diff(levels).min()), 0, 8))
    ax.figure.colorbar(filled, ax=ax, label=_height(best), format=f"%.{decimals}f")
    ends: list[float] = []
    for name, fit, path in zip(names, runs, paths, strict=True):
        end, label = fit.trace.objective[-1], None
        if has_labels or not ends or ends[-1] - end > 10 * SAME_OPTIMUM:
            ends.append(end)
            label = f"{name}: " * has_labels + f"ends at {end:.{max(decimals, 2)}f}"
            label += "" if fit.converged else f" ({fit.status})"
        look = style.line(len(ends) - 1)
        ax.plot(*path.T, marker=".", markersize=5, label=label, **look)
        ax.plot(*path[0], "o", color=look["color"], markerfacecolor="white")
        ax.plot(*path[-1], "*", color=look["color"], markersize=14, mec=style.INK, zorder=3)
    ax.plot([], [], "o", color=style.GREY, markerfacecolor="white", label="start")
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    ax.set(xlabel=style.text(pair[0].name(brief=True)), ylabel=style.text(pair[1].name(brief=True)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6))
    style.legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def _around(values: Array, entry: Entry) -> Span:
    margin = 0.15 * (np.ptp(values) or abs(values[0]) or 1)
    return max(values.min() - margin, entry.bounds[0]), min(values.max() + margin, entry.bounds[1])


def _grid(span: Span, size: int) -> Array:
    if np.shape(span) != (2,) or not -np.inf < span[0] < span[1] < np.inf or size < 2:
        raise ValueError(f"A span is (low, high), with two points or more: not {span!r}, {size}.")
    return np.linspace(*span, size)


def _objective(problem: Problem, params: Any) -> float:
    with contextlib.suppress(ArithmeticError, ValueError):
        step = problem.e_step(params)
        # Invalid parameters, such as a negative weight, can have a "likelihood", but have no Q.
        if np.isfinite(step.objective + problem.q(step.stats, params)):
            return float(step.objective)
    return np.nan  # which leaves a gap in the picture


def _height(fit: Fit) -> str:
    has_prior = hasattr(fit.model, "log_prior") and fit.model.log_prior(fit.params) != 0
    return "log-likelihood + log prior" if has_prior else "log-likelihood"
