"""The guard against collapse.

A Gaussian mixture's likelihood is unbounded: a component can shrink onto a point or a plane. The
guard is a constraint, covariance >= diag(floor). It follows the data's units and is inactive at a
healthy fit; adding a constant to the diagonal would be neither, and would break monotonicity.
"""

from typing import Any

import numpy as np

from emkit import linalg
from emkit.families.gaussian.moments import Summary
from emkit.families.gaussian.structures import Structure, times, traces
from emkit.families.support import PRECISION
from emkit.protocols import Array

COLLAPSED = (
    "collapsed onto a point or a plane, and only the guard holds its covariance up. "
    "Use fewer components or columns, a simpler covariance, or a prior."
)


def covariances(structure: Structure, summary: Summary, floor: Array, previous: Array) -> Array:
    """The structure's estimate, held above the floor, with a Q no lower than `previous` has."""
    counts, _, scatter, _ = summary
    estimate = structure.estimate(scatter, counts, previous)
    floor = np.maximum(floor, PRECISION * summary.squares)
    holds = _holds(structure, estimate, scatter, floor)
    if np.count_nonzero(holds) == holds.size:
        return estimate
    # In a batch, only a few candidates need the rest. Extrapolated sums can have a negative
    # variance, which must not collapse a component: those keep their previous covariances.
    failing = np.asarray(~holds.all(-1))
    result = estimate.copy()
    result[failing] = previous[failing]
    least = -1e-6 * np.abs(summary.squares[failing]) - floor[failing]
    failing[failing.copy()] = _is_above(scatter[failing], least).all(-1)
    if failing.any():
        index = failing if failing.ndim else ...
        some = Summary(*(part[index] for part in summary))
        result[index] = _raised(structure, some, floor[index], previous[index])
    return result


def _raised(structure: Structure, summary: Summary, floor: Array, previous: Array) -> Array:
    if structure.diagonal:
        raised = np.maximum(summary.scatter, floor)
    else:
        raised, low = summary.scatter.copy(), ~_is_above(summary.scatter, floor)
        raised[low] = linalg.raise_to_floor(raised[low], floor[low])
    guarded = structure.estimate(raised, summary.counts, previous)
    # Raising the scatter is the exact constrained maximum only for the simplest structures.
    better = _deviance(guarded, summary) <= _deviance(previous, summary)
    if not structure.diagonal:  # a shared shape can flatten a component again
        better &= _is_above(guarded, PRECISION / 10 * linalg.diagonal(guarded)).all(-1)
    axes = (..., None, None) if structure.diagonal else (..., None, None, None)
    return np.where(better[axes], guarded, previous)


def _holds(structure: Structure, estimate: Array, scatter: Array, floor: Array) -> Any:
    """Whether each component's estimate stands without the guard."""
    if "E" in structure and not structure.diagonal:  # the estimate can be far wider than the sums
        floor = np.maximum(floor, PRECISION * linalg.diagonal(estimate))
    if structure.volume == "E" and structure.shape == "V":
        # The common volume would blow a collapsed component's rounding errors up into a shape.
        own = traces(scatter, floor.ndim - 1) / traces(estimate, floor.ndim - 1)
        estimate = times(np.minimum(own, 1), estimate)
    return _is_above(estimate, floor)


def _is_above(covariances: Array, floor: Array) -> Any:
    if covariances.ndim == floor.ndim:
        return np.logical_and.reduce(covariances > floor, -1)
    return linalg.is_positive_definite(covariances - linalg.diagonal_matrices(floor))


def _deviance(covariances: Array, summary: Summary) -> Array:
    """-2 Q, up to a constant."""
    if covariances.ndim == summary.means.ndim:
        each = (np.log(covariances) + summary.scatter / covariances).sum(-1)
    else:
        whitener, log_det = linalg.whitener(covariances)
        each = log_det + (whitener @ summary.scatter * whitener).sum((-2, -1))
    total: Array = (summary.counts * each).sum(-1)
    return total


def collapsed(structure: Structure, summary: Summary, floor: Array, current: Array) -> Any:
    """Which components lean on the guard."""
    estimate = structure.estimate(summary.scatter, summary.counts, current)
    floor = np.maximum(floor, PRECISION * summary.squares)
    leaning = ~_holds(structure, estimate, summary.scatter, floor)
    if not leaning.any():
        return leaning
    # One component can spoil what all share: name that one.
    culprits = leaning & ~_is_above(summary.scatter, floor)
    return np.where(culprits.any(-1, keepdims=True), culprits, leaning)
