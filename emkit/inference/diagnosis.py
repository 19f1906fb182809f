"""Which parameters have a standard error, and why the others have none."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Run, Step
from emkit.fitting import default_algorithm
from emkit.inference.chart import StatsChart
from emkit.inference.estimates import lengths
from emkit.inference.information import UNEVEN, information
from emkit.protocols import Array
from emkit.runner import climb


class Findings(NamedTuple):
    """What the data says about the P entries of the parameters, along r identified directions."""

    status: NDArray[np.str_]  # (P,): "free", "fixed", "boundary" or "unidentified"
    root: Array  # (P, r): independent directions, each one standard error long
    shares: Array  # (r,): of the complete information, that the data has kept


def polish(problem: Problem, params: Any, watch: Any = None) -> Run:
    """Climb to the last digit. Where EM is slow, the curvature changes over the last 1e-8 nat."""
    return climb(problem, default_algorithm(problem.model), params, Limits(1e-14, 1000), watch)


def examine(problem: Problem, summit: Step, n_params: int | None) -> Findings:
    """With nothing but a model's four methods."""
    chart = StatsChart(problem, summit)
    found = information(chart, n_params)
    flat, moves = found.observed <= found.doubt, chart.reach + chart.brink > 0
    stuck = chart.is_stuck(lengths(found.directions) * chart.length)
    if not stuck.any() and len(flat) < (n_params or 0):
        counts = f"n_params is {n_params}, but m_step moves in only {len(flat)} directions."
        raise DegenerateError(f"{counts} {UNEVEN}")
    loose = on_a_ridge(found.directions, found.observed, found.doubt)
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
    status = np.select([~moves, loose, stuck], ["fixed", "unidentified", "boundary"], "free")
    shares = found.observed[~flat]
    return Findings(status, found.directions[:, ~flat] / np.sqrt(shares), shares)


def on_a_ridge(directions: Array, information: Array, doubt: Array) -> NDArray[np.bool_]:
    """The entries whose variance could be doubled by a direction that may be flat."""
    spread, flat = directions / np.maximum(information, doubt), information <= doubt
    return lengths(spread[:, flat]) > lengths(spread[:, ~flat])


def _stays_changed(chart: StatsChart, push: Array) -> NDArray[np.bool_]:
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


def _is_vanishing(chart: StatsChart, i: Any) -> bool:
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
