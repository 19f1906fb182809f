"""The observed information of a model that has its own `chart`, by Fisher's identity.

The log-likelihood has the gradient of Q, so differences of that give its Hessian. Unlike Oakes's
identity, this holds up beside a variance of zero, where the complete information is infinite.
"""

import numpy as np
from numpy.typing import NDArray

from emkit import tree
from emkit.execution import Problem, Step
from emkit.inference.diagnosis import Findings, on_a_ridge
from emkit.inference.estimates import lengths
from emkit.inference.information import finite
from emkit.protocols import Array, Chart

STEP = 3e-3  # in the chart's units, which are about standard errors
EDGE = 0.01  # a coordinate whose slope is below this share of its bend is on a boundary


def examine(problem: Problem, summit: Step) -> Findings:
    """Two passes for each coordinate of the chart."""
    chart = problem.model.chart(summit.stats, summit.params)
    live, stuck = _coordinates(chart)

    def visit(u: Array) -> Array:
        params = chart.params(u)
        stats = problem.e_step(params).stats
        return tree.flatten((chart.gradient(stats, u)[live], params, problem.m_step(stats, params)))

    # How the gradient, the parameters and their EM update each change along each coordinate.
    changes = np.empty((len(live) + 2 * len(stuck), len(live)))
    for column, i in enumerate(live):
        changes[:, column] = (visit(_step(chart, i)) - visit(-_step(chart, i))) / (2 * STEP)
    hessian, slopes, updates = np.split(finite(changes), [len(live), len(live) + len(stuck)])

    values, vectors = np.linalg.eigh(-(hessian + hessian.T) / 2)
    asymmetry = 3 * np.linalg.norm((hessian - hessian.T) @ vectors, axis=0)
    gradient = abs(chart.gradient(summit.stats, np.zeros(chart.size))).max(initial=0)
    doubt, moves = STEP**2 + asymmetry + 10 * gradient, slopes.any(1)
    loose = on_a_ridge(slopes @ vectors, values, doubt)
    status = np.select([stuck, ~moves, loose], ["boundary", "fixed", "unidentified"], "free")

    # An EM step takes back a part of any move: the share of the information that the data has kept.
    whiten = (vectors / np.sqrt(values.clip(doubt)))[:, values > doubt]
    scales = np.where(moves, lengths(slopes), np.inf)[:, None]
    undone = np.linalg.lstsq(slopes / scales, (slopes - updates) / scales, 1e-6)[0]
    kept = -whiten.T @ hessian @ undone @ whiten
    shares, rotation = np.linalg.eigh((kept + kept.T) / 2)
    return Findings(status, slopes @ whiten @ rotation, shares)


def _coordinates(chart: Chart) -> tuple[list[int], NDArray[np.bool_]]:
    """The coordinates that move the parameters, and which of the parameters are on a boundary.

    The square root of a variance of zero moves it only at second order.
    """
    centre = tree.flatten(chart.params(np.zeros(chart.size)))
    live, stuck = [], np.zeros(len(centre), bool)
    for i in range(chart.size):
        ahead, behind = (tree.flatten(chart.params(s * _step(chart, i))) - centre for s in (1, -1))
        slopes, bends = (ahead - behind) / (2 * STEP), (ahead + behind) / STEP**2
        if (abs(slopes) > EDGE * abs(bends)).any():
            live.append(i)
        else:
            stuck |= bends != 0
    return live, stuck


def _step(chart: Chart, i: int) -> Array:
    return STEP * (np.arange(chart.size) == i)
