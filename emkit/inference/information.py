"""The observed information, by the identity of Oakes (1999).

With Q(a | b) the expected complete-data log-likelihood of a, given an E-step at b,

    observed = complete - missing,   complete = -d2Q / da da,   missing = d2Q / da db.

Only `missing` needs the data: four passes for each free parameter.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Problem
from emkit.inference.chart import StatsChart
from emkit.protocols import Array

ROUGH = 1e-4  # nats of rounding in Q, beyond which its differences have too few digits
AMPLE = 0.1  # a share of the information that no ridge has: if it is in doubt, so is all else
UNEVEN = (
    "The likelihood is too uneven near this fit to be differentiated. Use emkit.bootstrap; or, if "
    "the model is your own, try emkit.check_model, and centre columns that lie far from zero."
)


class Information(NamedTuple):
    """Directions in which the complete information is the identity, and the observed diagonal."""

    directions: Array  # (P, p): how each moves the flattened parameters
    observed: Array  # (p,): the share of the information that the data has kept
    doubt: Array  # (p,): a share below this cannot be told from zero
    changes: Array  # (m, p): how each changes the statistics


class Stencil:
    """The points one `share` of a step forward and backward along each column of `basis`."""

    def __init__(self, chart: StatsChart, basis: Array, share: float):
        self.chart, self.changes, self.share = chart, share * basis.T, share
        self.ahead, self.fall_ahead = zip(*map(chart.at, self.changes), strict=True)
        self.behind, self.fall_behind = zip(*map(chart.at, -self.changes), strict=True)
        self.bends = np.add(self.fall_ahead, self.fall_behind) / share**2

    def slopes(self) -> Array:
        """Of the parameters, shape (P, p), with Q's as one more row."""
        ahead = np.column_stack([[*map(tree.flatten, self.ahead)], self.fall_behind])
        behind = np.column_stack([[*map(tree.flatten, self.behind)], self.fall_ahead])
        return (ahead - behind).T / (2 * self.share)

    def complete(self) -> Array:
        """By second differences, which ask nothing of `m_step` but that it be smooth."""
        result = np.diag(self.bends)
        for i, j in itertools.combinations(range(len(result)), 2):
            change = self.changes[i] + self.changes[j]
            bend = (self.chart.at(change)[1] + self.chart.at(-change)[1]) / self.share**2
            result[i, j] = result[j, i] = (bend - self.bends[i] - self.bends[j]) / 2
        return result

    def complete_if_exact(self) -> Array:
        """With no further M-step, but right only if `m_step` finds Q's very maximum."""
        return self._mixed([*map(self.chart.shifted, [*self.changes, *-self.changes])])

    def missing(self) -> Array:
        e_step = self.chart.problem.e_step
        return self._mixed([e_step(params).stats for params in self.ahead + self.behind])

    def _mixed(self, stats: Sequence[Any]) -> Array:
        """Q's mixed derivative, given statistics on both sides of each direction."""
        model, p = self.chart.problem.model, len(self.changes)
        q, rises = model.complete_loglik, np.zeros((p, 2 * p))
        if _batches(self.chart.problem) and all(tree.same_frame(stats[0], s) for s in stats):
            batch = tree.stack(stats)
            for i in range(p):
                rises[i] = q(batch, self.ahead[i]) - q(batch, self.behind[i])
            return (rises[:, :p] - rises[:, p:]) / (2 * self.share) ** 2
        for i, j in itertools.combinations_with_replacement(range(p), 2):
            for side in (0, p):
                rise = q(stats[side + j], self.ahead[i]) - q(stats[side + j], self.behind[i])
                rises[i, side + j] = rises[j, side + i] = rise
        return (rises[:, :p] - rises[:, p:]) / (2 * self.share) ** 2


def information(chart: StatsChart, n_params: int | None) -> Information:
    if chart.noise > ROUGH:
        raise DegenerateError(UNEVEN)
    basis = chart.basis(n_params)
    if not basis.size:
        return Information(np.empty((len(chart.centre), 0)), np.empty(0), np.empty(0), basis)
    for _ in range(8):  # until the directions are so nearly independent that no digits cancel
        stencils = _stencils(chart, basis)
        complete = _complete(stencils)
        values, vectors = np.linalg.eigh(finite(_limit(*complete) + _limit(*complete).T) / 2)
        whiten = vectors / np.sqrt(np.maximum(abs(values), 1e-8 * values[-1]))
        if values[0] > 1e-2 * values[-1]:
            break
        basis = basis @ whiten * chart.length
    else:
        raise DegenerateError(UNEVEN)
    coarse, fine = (
        whiten.T @ finite(c - stencil.missing()) @ whiten
        for c, stencil in zip(complete, stencils, strict=True)
    )
    observed = _limit(coarse, fine)
    shares, rotation = np.linalg.eigh((observed + observed.T) / 2)
    slopes = _limit(*(stencil.slopes() for stencil in stencils)) @ whiten @ rotation

    # On a ridge the share is zero only up to rounding, the differences' truncation, and the
    # ridge's curvature times whatever is left of the gradient.
    rounding = 1e-6 + 100 * chart.noise / (stencils[0].share * chart.length) ** 2
    asymmetry = 3 * np.linalg.norm((observed - observed.T) @ rotation, axis=0)
    truncation = 4 * np.linalg.norm((coarse - fine) @ rotation, axis=0) ** 2
    doubt = rounding + asymmetry + truncation + 10 * _gradient(chart) + abs(slopes[-1])
    if ((shares > AMPLE) & (shares <= doubt)).any():
        raise DegenerateError(UNEVEN)
    return Information(slopes[:-1], shares, finite(doubt), basis @ whiten @ rotation)


def _stencils(chart: StatsChart, basis: Array) -> tuple[Stencil, Stencil]:
    """A step and its half, shortened until Q is quadratic over them or rounding takes over."""
    coarse, fine = Stencil(chart, basis, 1), Stencil(chart, basis, 0.5)
    while not (abs(coarse.bends / fine.bends - 1) < 1e-3).all():
        shorter = Stencil(chart, basis, fine.share / 2)
        worse = abs(shorter.bends - fine.bends).max() > abs(fine.bends - coarse.bends).max()
        if worse or (fine.share * chart.length) ** 2 < 1e7 * chart.noise:
            break
        coarse, fine = fine, shorter
    return coarse, fine


def _complete(stencils: Sequence[Stencil]) -> list[Array]:
    if _batches(stencils[0].chart.problem):
        quick = [stencil.complete_if_exact() for stencil in stencils]
        matrix, bends = _limit(*quick), _limit(*(stencil.bends for stencil in stencils))
        error = max(abs(matrix - matrix.T).max(), abs(matrix.diagonal() - bends).max())
        if error < 1e-5 * bends.min():
            return quick
    return [stencil.complete() for stencil in stencils]


def _gradient(chart: StatsChart) -> float:
    """The length of the objective's gradient: what one more EM step would move."""
    problem = chart.problem
    stats = problem.e_step(chart.params).stats
    gain = problem.q(stats, problem.m_step(stats, chart.params)) - problem.q(stats, chart.params)
    return float(np.sqrt(2 * np.fmax(gain - 4 * chart.noise, 0)))  # NaN if it lands on a brink


def _batches(problem: Problem) -> bool:
    return bool(getattr(problem.model, "broadcasts", False))


def _limit(*differences: Array) -> Array:
    """Richardson's extrapolation of central differences over a step and half a step."""
    coarse, fine = differences
    return fine + (fine - coarse) / 3


def finite(matrix: Array) -> Array:
    if not np.isfinite(matrix).all():
        raise DegenerateError(UNEVEN)
    return matrix
