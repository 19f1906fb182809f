"""The observed information of a model that has its own `chart`, by Fisher's identity.

The log-likelihood has the gradient of Q, so differences of that give its Hessian. Unlike Oakes's
identity, this holds up beside a variance of zero, where the complete information is infinite.
"""

import numpy as np

from emkit import tree
from emkit.execution import Problem, Step
from emkit.inference.diagnosis import Findings, on_a_ridge
from emkit.inference.estimates import lengths
from emkit.inference.information import finite
from emkit.protocols import Array

STEP = 3e-3  # in the chart's units, which are about standard errors
EDGE = 0.01  # a coordinate whose slope is below this share of its bend is on a boundary


def examine(problem: Problem, summit: Step) -> Findings:
    """Two passes for each coordinate of the chart."""
    chart = problem.model.chart(summit.stats, summit.params)
    origin, steps = np.zeros(chart.size), STEP * np.eye(chart.size)

    def visit(u: Array) -> tuple[Array, Array, Array]:
        params = chart.params(u)
        stats = problem.e_step(params).stats
        updated = problem.m_step(stats, params)
        return chart.gradient(stats, u), tree.flatten(params), tree.flatten(updated)

    ahead, behind = (
        [finite(np.transpose(part)) for part in zip(*map(visit, side), strict=True)]
        for side in (steps, -steps)
    )
    hessian, slopes, updates = ((a - b) / (2 * STEP) for a, b in zip(ahead, behind, strict=True))
    bends = (ahead[1] + behind[1] - 2 * tree.flatten(chart.params(origin))[:, None]) / STEP**2

    # The square root of a variance of zero moves it only at second order. Hold those still.
    edge = (abs(slopes) <= EDGE * abs(bends)).all(0)
    stuck, observed = bends[:, edge].any(1), -hessian[np.ix_(~edge, ~edge)]
    slopes, updates = slopes[:, ~edge], updates[:, ~edge]

    values, vectors = np.linalg.eigh((observed + observed.T) / 2)
    asymmetry = 3 * np.linalg.norm((observed - observed.T) @ vectors, axis=0)
    doubt = STEP**2 + asymmetry + 10 * abs(chart.gradient(summit.stats, origin)).max()
    known, loose = values > doubt, on_a_ridge(slopes @ vectors, values, doubt)
    status = np.select(
        [stuck, ~slopes.any(1), loose], ["boundary", "fixed", "unidentified"], "free"
    )

    # An EM step takes back a part of any move: the share of the information that the data has kept.
    whiten = vectors[:, known] / np.sqrt(values[known])
    scales = np.where(slopes.any(1), lengths(slopes), np.inf)[:, None]
    undone = np.linalg.lstsq(slopes / scales, (slopes - updates) / scales, 1e-6)[0]
    kept = whiten.T @ observed @ undone @ whiten
    shares, rotation = np.linalg.eigh((kept + kept.T) / 2)
    return Findings(status, slopes @ whiten @ rotation, shares)
