"""Which parameters have a standard error, and why the others have none."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Run
from emkit.fitting import default_algorithm
from emkit.inference.chart import Chart
from emkit.inference.information import UNEVEN, Information
from emkit.protocols import Array
from emkit.runner import climb


def polish(problem: Problem, params: Any, watch: Any = None) -> Run:
    """Climb to the last digit. Where EM is slow, the curvature changes over the last 1e-8 nat."""
    return climb(problem, default_algorithm(problem.model), params, Limits(1e-14, 1000), watch)


def diagnose(chart: Chart, found: Information, n_params: int | None) -> NDArray[np.str_]:
    """For each entry of the parameters: "free", "fixed", "boundary" or "unidentified"."""
    flat, moves = found.observed <= found.doubt, chart.reach + chart.brink > 0
    stuck = chart.is_stuck(lengths(found.directions) * chart.length)
    if not stuck.any() and len(flat) < (n_params or 0):
        counts = f"n_params is {n_params}, but m_step moves in only {len(flat)} directions."
        raise DegenerateError(f"{counts} {UNEVEN}")
    loose = _on_a_ridge(found, flat)
    if flat.any():  # a ridge that curves may move a parameter only at second order
        loose |= _stays_changed(chart, found.changes[:, flat].sum(1) / np.sqrt(flat.sum()))
    for i in np.flatnonzero(loose & moves & ~stuck):
        stuck[i] = _is_vanishing(chart, i)
    loose &= ~stuck
    if stuck.any() and chart.inwards.any():
        # A ridge can end on a boundary, as the three coins' does at probabilities of 0 and 1.
        loose |= _stays_changed(chart, 10 * chart.inwards)
    for group in chart.simplexes():  # a probability of 1 is too coarse to show the others' moves
        if (stuck & moves)[group].any():
            certain = group[chart.centre[group] == 1]
            moves[certain] = stuck[certain] = True
    return np.select([~moves, loose, stuck], ["fixed", "unidentified", "boundary"], "free")


def _on_a_ridge(found: Information, flat: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The entries whose variance a flat direction could double."""
    spread = found.directions / np.sqrt(np.where(flat, found.doubt, found.observed))
    return lengths(spread[:, flat]) > lengths(spread[:, ~flat])


def _stays_changed(chart: Chart, push: Array) -> NDArray[np.bool_]:
    """The entries that EM does not bring back after a push, although it regains the maximum."""
    params, fall = chart.at(push)
    if np.isfinite(fall):
        with contextlib.suppress(DegenerateError):
            end = polish(chart.problem, params).last
            slack = 1e-10 + 10 * chart.noise
            # Beside a boundary, a value can change many times over and still be as good as zero.
            q = chart.problem.q
            away = q(end.stats, end.params) - q(end.stats, chart.params) > 1e4 * slack
            if away and abs(end.objective - chart.objective) < slack:
                return abs(tree.flatten(end.params) - chart.centre) > 0.01 * chart.reach
    return np.zeros(len(chart.centre), bool)


def _is_vanishing(chart: Chart, i: Any) -> bool:
    """Whether entry `i` is as good as zero, but would matter if it were large.

    EM takes a variance towards zero ever more slowly, so that edge looks like a flat ridge.
    """

    def objective(factor: float) -> float:
        entries = chart.centre.copy()
        entries[i] *= factor
        with contextlib.suppress(ArithmeticError, ValueError):
            return float(chart.problem.e_step(tree.unflatten(chart.params, entries)).objective)
        return -np.inf

    return objective(0.5) > chart.objective - 1e-9 and any(
        objective(factor) < chart.objective - 1 for factor in (1e12, 1e24, 1e48)
    )


def lengths(rows: Array) -> Array:
    """Euclidean lengths whose squares cannot overflow, whatever the units."""
    return np.asarray(np.hypot.reduce(rows, axis=1, initial=0))
