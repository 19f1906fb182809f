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
from emkit.protocols import Array

PRECISION = 1e-12  # a variance below this share of the sums behind it is mostly rounding error

COLLAPSED = (
    "collapsed onto a point or a plane, and only the guard holds its covariance up. "
    "Use fewer components or columns, a simpler covariance, or a prior."
)
SLIVER = "rests on a few rows and may be spurious."


def covariances(structure: Structure, summary: Summary, floor: Array, previous: Array) -> Array:
    """The structure's estimate, held above the floor, with a Q no lower than `previous` has."""
    counts, _, scatter, _ = summary
    estimate = structure.estimate(scatter, counts, previous)
    floor = np.maximum(floor, PRECISION * summary.squares)
    holds = _holds(structure, estimate, scatter, floor)
    if np.count_nonzero(holds) == holds.size:
        return estimate
    if structure.diagonal:
        raised = np.maximum(scatter, floor)
    else:
        raised = scatter.copy()
        low = ~holds.all(-1, keepdims=True) & ~_is_above(scatter, floor)
        low &= np.isfinite(scatter).all((-2, -1))
        raised[low] = linalg.raise_to_floor(scatter[low], floor[low])
    axes = (..., None, None) if structure.diagonal else (..., None, None, None)
    guarded = structure.estimate(raised, counts, previous)
    # Raising the scatter is the exact constrained maximum only for the simplest structures.
    # Extrapolated sums, which can have a negative variance, must not collapse a component.
    impossible = ~_is_above(scatter, -1e-6 * np.abs(summary.squares) - floor).all(-1)
    worse = ~(_deviance(guarded, summary) <= _deviance(previous, summary))
    guarded = np.where((impossible | worse)[axes], previous, guarded)
    return np.where(holds.all(-1)[axes], estimate, guarded)


def _holds(structure: Structure, estimate: Array, scatter: Array, floor: Array) -> Any:
    """Whether each component's estimate stands without the guard."""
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
