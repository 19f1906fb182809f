"""A histogram with its components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from emkit.data import Rows
from emkit.errors import DataError
from emkit.execution.problem import computing
from emkit.families import Product
from emkit.families.kernel import as_family
from emkit.plot import style
from emkit.plot.reading import part_name, position, problem_of, rows_of
from emkit.protocols import Array
from emkit.result import Fit

MOST_BARS = 60


def histogram(
    fit: Fit,
    data: Any = None,
    *,
    column: str | int | None = None,
    bins: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column's histogram, under each component's weighted density and their sum.

    Parameters
    ----------
    fit : Fit
        Of a mixture or a hidden Markov model, with any family.
    data : optional
        By default the training data.
    column : name or position, optional
        By default the first. The densities are those of this column alone.
    bins : optional
        As in `numpy.histogram`. By default, counts get a bar for each value.
    """
    if not hasattr(fit.model, "family"):
        raise TypeError("histogram draws a family's components: use a Mixture or a HiddenMarkov.")
    family = as_family(fit.model.family)
    with computing(fit.model, fit.workers):
        problem, shares = problem_of(fit, data), getattr(fit.params, "weights", None)
        shares = problem.resp(fit.params).mean(0) if shares is None else shares
    rows = rows_of(problem)
    j = 0 if column is None else position(rows, column)
    if len(rows.columns) > 1 and not getattr(family, "takes_missing", False):
        raise ValueError("This family cannot give one column's density. Use plot.scatter.")
    weights = rows.frequencies
    seen = ~np.isnan(rows.x[:, j]) & (weights > 0)
    if not seen.any():
        raise DataError(f"x, column {rows.columns[j]!r} is all missing. Choose another column.")
    x = rows.x[seen, j]
    own, components = _part(family, fit.params.components, j)
    discrete = getattr(own, "discrete", False)
    dots = discrete and np.ptp(x) < MOST_BARS
    grid = np.unique(x) if hasattr(components, "categories") else _grid(x, discrete)
    curves = shares[:, None] * _densities(family, fit.params.components, rows, j, grid)

    ax = style.axes(ax)
    if bins is None:
        bins = np.arange(x.min() - 0.5, x.max() + 1) if dots else _bins(x)
    edges = np.histogram_bin_edges(x, bins).tolist()
    ax.hist(x, edges, weights=weights[seen], density=True, color=style.PALE, edgecolor="white")
    look: dict[str, Any] = {"marker": "o", "markersize": 4, "linewidth": 1} if dots else {}
    for i, curve in enumerate(curves):
        label = f"{part_name(fit)} {i} ({shares[i]:.0%})"
        ax.plot(grid, curve, label=label, **{"linewidth": 2, **style.line(i), **look})
    ax.plot(grid, curves.sum(0), "--", color=style.INK, label="sum", **{"linewidth": 1, **look})
    if j in rows.levels:
        ax.set_xticks(range(len(rows.levels[j])), map(style.text, rows.levels[j]))
    elif discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(style.column_label(rows.columns[j]))
    ax.set_ylabel("probability" if discrete else "density")
    ax.margins(y=0.2)  # room for the legend
    style.legend(ax)
    return ax


def _part(family: Any, components: Any, j: int) -> tuple[Any, Any]:
    """The family and the parameters that describe column j."""
    if not isinstance(family, Product):
        return family, components
    key = next(key for key, at in zip(components.parts, components.places, strict=True) if j in at)
    by_key = {", ".join(map(str, columns)): part for columns, part in family.parts}
    return by_key[key], components.parts[key]


def _grid(x: Array, discrete: bool) -> Array:
    margin = 0 if discrete else 0.04 * np.ptp(x)
    low = x.min() if 0 <= x.min() <= margin else x.min() - margin  # many families end at zero
    # The data's own quantiles put grid points inside even the narrowest component.
    quantiles = np.quantile(x, np.linspace(0, 1, 300))
    grid = np.union1d(np.linspace(low, x.max() + margin, 300), quantiles)
    return np.unique(grid.round()) if discrete else grid


def _bins(x: Array) -> Any:
    """Rounded data would look like a comb unless each bar spanned equally many of its values."""
    values = np.unique(x)
    unit = max(np.diff(values).min(), 1e-9 * np.ptp(x)) if len(values) > 1 else 1.0
    rough = max(np.ptp(x) / np.clip(np.sqrt(len(x)), 20, MOST_BARS), unit)
    round_widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    nearest = round_widths[np.abs(np.log(round_widths / rough)).argmin()]
    width = unit * max(1, np.round(nearest / unit))
    return x.min() - unit / 2 + width * np.arange((np.ptp(x) + unit / 2) // width + 2)


def _densities(family: Any, components: Any, rows: Rows, j: int, grid: Array) -> Array:
    """Shape (k, len(grid)): with the other columns missing, averaged over trials and covariates."""
    plain = rows.trials is None and rows.covariates is None
    given = rows.thinned(1 if plain else 200)
    probe = given.take(np.repeat(np.arange(len(given)), len(grid)))
    x = np.full(probe.x.shape, np.nan)
    x[:, j] = np.tile(grid, len(given))
    with np.errstate(all="ignore"):
        log_density, _ = family.evaluate(probe.replace(x=x, weights=None, labels=None), components)
        densities = np.nan_to_num(np.exp(log_density), posinf=np.inf)
    if probe.trials is not None:
        densities[:, x[:, j] > np.broadcast_to(probe.trials, x.shape)[:, j]] = 0
    averages: Array = np.average(densities.reshape(-1, len(given), len(grid)), 1, given.weights)
    return averages
