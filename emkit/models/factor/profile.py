"""A search over the noise variances alone, for a table with few columns.

With the best loadings put in, the likelihood depends on the noise variances only through the
eigenvalues of Psi^-1/2 S Psi^-1/2 (Joreskog, 1967). Newton's method climbs it in a few steps, and
many starts share each NumPy call. Variances here are shares of their columns' own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from emkit.linalg import EPS
from emkit.protocols import Array

LEAST = 1e-8  # a smaller share would drown the lesser eigenvalues in rounding
STARTS = 32
HEATS = (1, 2, 4, 7)  # after so many steps, the worse half drops out
SAME = 0.3  # candidates whose noise variances all differ by less than this share are twins


class Standing(NamedTuple):
    """Some candidates, along the first axis."""

    shares: Array  # (b, d)
    misfit: Array  # (b,): -2 / n times the log-likelihood, less a constant
    rounding: Array  # (b,): that of the misfit
    step: Array  # (b, d): the next relative change in each noise's standard deviation
    promise: Array  # (b,): the fall in misfit that the step predicts


class Profile:
    """The profile likelihood of q factors, for n rows with this correlation matrix."""

    def __init__(self, correlation: Array, n: float, q: int):
        self.correlation, self.n, self.q = correlation, n, q
        # No column's noise exceeds what the other columns leave unexplained.
        d = len(correlation)
        ridge = min(max(d / n, 1e-3), 1) ** 2 / 2
        self.ceiling = 1 / np.linalg.inv(correlation + ridge * np.eye(d)).diagonal() / (1 + ridge)

    def best(self, effort: float, is_clear: Callable[[Array], bool], rng: Generator) -> Array:
        """The optimum near Joreskog's start; or unless that `is_clear`, the winner of a race."""
        first = self._race(self.ceiling[None] * (1 - self.q / len(self.ceiling) / 2), 3, 3)
        if not effort or (effort <= 1 and is_clear(first)):
            return self._race(first[None], 0)
        return self._race(np.vstack([first, self._rivals(effort, rng)]), 4)

    def _rivals(self, effort: float, rng: Generator) -> Array:
        """Random starts. Optima differ in which columns have a factor nearly to themselves."""
        size, d = math.ceil(STARTS * effort), len(self.ceiling)
        turns = np.resize(rng.permutation(d), size)  # so that every column is tried
        keys = rng.random((size, d)) - (np.arange(d) == turns[:, None])
        chosen = keys.argsort(1).argsort(1) <= rng.integers(self.q, size=(size, 1))
        starts: Array = self.ceiling * np.where(chosen, 0.03, 1)
        return starts

    def _race(self, shares: Array, scoring: int, most: int = 40) -> Array:
        """The best point that any of `shares` (b, d) reaches in `most` steps.

        The first `scoring` are by Fisher scoring, which is surer far from an optimum.
        """
        now, reach = self._evaluate(shares.clip(LEAST), not scoring), np.ones(len(shares))
        for i in range(1, most):
            moved = now.shares * (1 + (reach[:, None] * now.step).clip(-0.98, 2)) ** 2
            trial = self._evaluate(moved.clip(LEAST, 1), exact=i >= scoring)
            better = trial.misfit <= now.misfit + now.rounding
            if not better.all():
                for new, old in zip(trial, now, strict=True):
                    new[~better] = old[~better]
            now, reach = trial, np.where(better, np.minimum(2 * reach, 1), reach / 4)
            if len(reach) > 1:
                kept = _survivors(now, halve=i in HEATS, settled=i >= scoring)
                now, reach = Standing(*(part[kept] for part in now)), reach[kept]
            if (reach * now.promise).max() * self.n < 1e-11:
                break
        best: Array = now.shares[now.misfit.argmin()]
        return best

    def _evaluate(self, shares: Array, exact: bool) -> Standing:
        """With the step by Newton's method if `exact`, else by Fisher scoring."""
        scale, cut = shares**-0.5, shares.shape[1] - self.q
        values, vectors = np.linalg.eigh(self.correlation * scale[:, :, None] * scale[:, None])
        rest, top, others = values[:, None, :cut], values[:, cut:], vectors[..., :cut]
        misfit = np.log(shares).sum(1) + rest.sum((1, 2))
        misfit += (np.log(np.maximum(top, 1)) + np.minimum(top, 1)).sum(1)
        projection = others @ others.mT
        slope = np.vecdot(others * (1 - rest), others)  # in the logarithms of the shares
        # In standard deviations, a noise of zero is an ordinary optimum. This is the curvature
        # that those coordinates add, with its sign put right where it is negative.
        bend = np.abs(slope) / 2 + 1e-14
        pull = np.where((shares <= LEAST) & (slope > 0), 0, -slope / 2)
        if exact:
            hessian = projection * ((others * rest) @ others.mT)
            for factor, value in zip(vectors.T[cut:], top.T[..., None, None], strict=True):
                pairs = others * factor.T[..., None]
                hessian += pairs * ((rest - 1) * (rest + value) / (rest - value - 1e-9)) @ pairs.mT
            _diagonal(hessian)[:] += bend - slope
            unit = (_diagonal(projection) ** 2 + bend) ** -0.5
            curvatures, axes = np.linalg.eigh(hessian * unit[:, :, None] * unit[:, None])
            along = ((pull * unit)[:, None] @ axes) / np.maximum(np.abs(curvatures), 1e-3)[:, None]
            step = unit * np.vecdot(axes, along)
        else:
            information = projection * projection
            _diagonal(information)[:] += bend
            step = np.linalg.solve(information, pull[..., None])[..., 0]
        return Standing(shares, misfit, 16 * EPS * values.sum(1), step, 2 * np.vecdot(pull, step))


def _survivors(now: Standing, halve: bool, settled: bool) -> Any:
    """The most promising candidates, less any that follows a better one or cannot catch up."""
    order = (now.misfit - now.promise).argsort()
    places = np.log(now.shares[order] + 0.02)
    twins = np.abs(places[:, None] - places).max(-1) < SAME
    kept = order[twins.argmax(0) == np.arange(len(order))]
    if settled:
        kept = kept[(now.misfit - 20 * now.promise)[kept] <= now.misfit[kept].min()]
    return kept[: max(2, (len(order) + 1) // 2)] if halve else kept


def _diagonal(matrices: Array) -> Any:
    """A view that can be written to."""
    return np.einsum("bii->bi", matrices)
