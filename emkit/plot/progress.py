"""Traces of fits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from emkit.plot import style
from emkit.result import Fit
from emkit.theory.entries import find, value_of
from emkit.theory.tables import iterates

LABELS = {
    "loglik": "log-likelihood",
    "objective": "objective",
    "gap": "log-likelihood still to gain",
}


def traces(fits: style.Fits, show: str = "loglik", *, ax: Axes | None = None) -> Axes:
    """Several fits' progress, iteration by iteration. An SEM chain's burn-in is drawn faintly.

    Parameters
    ----------
    fits : Fit, or a list of them, or a dict of them by label
    show : "loglik", "objective", "gap", or a parameter's name
        "gap" is the distance below the best log-likelihood of all, on a logarithmic axis, where
        plain EM is a straight line. A parameter needs fits made with `trace_params=True`.
    """
    runs = style.named(fits)
    best = max(fit.trace.loglik.max() for fit in runs.values())
    values = [_values(fit, show, best) for fit in runs.values()]
    ax = style.axes(ax)
    for j, ((label, fit), y) in enumerate(zip(runs.items(), values, strict=True)):
        look = {"linewidth": 1 if fit.chain else 1.6, "markersize": 4, **style.line(j)}
        look["marker"] = style.marker(j) if len(y) <= 40 else ""
        first = fit.chain.burn_in if fit.chain else 0
        if first:
            ax.plot(y[: first + 1], alpha=0.4, **look)
            label += " (faint: burn-in)"
        ax.plot(np.arange(first, len(y)), y[first:], label=label, **look)
    if show == "gap":
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="iteration", ylabel=LABELS.get(show, style.text(show)))
    if not isinstance(fits, Fit):
        style.legend(ax)
    return ax


def _values(fit: Fit, show: str, best: float) -> Any:
    if show == "gap":  # a gap below rounding would only draw noise, or the logarithm of zero
        return np.maximum(best - fit.trace.loglik, 1e-13 * (1 + abs(best)))
    if show in LABELS:
        return getattr(fit.trace, show)
    entry = find(fit.params, show, fit.layout)[0]
    return np.array([value_of(entry, params) for params in iterates(fit)])
