"""A search over the noise variances alone.

With the best loadings put in, the likelihood depends on the noise variances only through the
eigenvalues of Psi^-1/2 S Psi^-1/2 (Joreskog, 1967). Fisher scoring climbs it in a few steps, and
many starts share each NumPy call.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from emkit import tree
from emkit.linalg import EPS, diagonal_matrices
from emkit.models.factor.posterior import FactorParams
from emkit.models.factor.spectral import Axes, Spectrum
from emkit.protocols import Array

LEAST = 1e-8  # a smaller share would drown the lesser eigenvalues in rounding
TRIAL, STEPS = 5, 40  # steps for a first look, and the most in a race
HEATS = (1, 2, 4, 7)  # after so many steps, the worse half drops out
SAME = 0.3  # candidates whose noise variances all differ by less than this share are twins
LEVERAGE = 0.95  # beyond which a factor rests on one column


class Standing(NamedTuple):
    """Some candidates, along the first axis."""

    shares: Array  # (b, d): the noise variances, as shares of their columns' own
    axes: Axes
    misfit: Array  # (b,): -2 / n times the log-likelihood, less a constant
    step: Array  # (b, d): the next relative change in each noise's standard deviation
    promise: Array  # (b,): the fall in misfit that the step predicts


class Profile:
    """The profile likelihood of a table, with no noise variance below `floor`."""

    def __init__(self, spectrum: Spectrum, floor: Array):
        self.spectrum, self.floor, self.q = spectrum, floor, spectrum.q
        self.variances = np.maximum(spectrum.variances, floor)
        self.guess = (spectrum.unexplained(self.variances) / self.variances).clip(LEAST)[None]

    def first(self) -> FactorParams:
        """A few steps from the guess."""
        return self._params(tree.take(self._race(self.guess, TRIAL), 0))

    def optima(self, effort: float, rng: Generator, starts: int) -> list[FactorParams]:
        """The optimum near the guess; or unless that is clear, the best few of a race."""
        found = self._race(self.guess, TRIAL)
        if effort > 1 or (effort and not self._is_clear(tree.take(found.axes, 0))):
            rivals = self._rivals(math.ceil(starts * effort), rng)
            found = self._race(np.vstack([found.shares, rivals]), STEPS)
        else:
            found = self._race(found.shares, STEPS, found.axes.vectors)
        return [self._params(tree.take(found, i)) for i in found.misfit.argsort()]

    def _is_clear(self, axes: Axes) -> bool:
        """Whether q factors leave little, the weakest far outweighs it, and none is one column.

        Rival optima are other choices among factors of like strength. On a wide table even a
        factor that only fits noise gains twice what one column's own would.
        """
        weakest, following = axes.values[self.q - 1 : self.q + 1]
        leverage = (axes.vectors[:, : self.q] ** 2).sum(1).max()
        chance = (1 + (len(self.floor) / self.spectrum.n) ** 0.5) ** 2  # pure noise's eigenvalue
        outweighs = weakest - 1 > 5 * (following - 1) or self.spectrum.is_wide
        return bool(outweighs and following < 1.5 * chance and leverage < LEVERAGE)

    def _rivals(self, size: int, rng: Generator) -> Array:
        """Random starts. Optima differ in which columns have a factor nearly to themselves."""
        d = len(self.floor)
        turns = np.resize(rng.permutation(d), size)  # so that every column is tried
        keys = rng.random((size, d)) - (np.arange(d) == turns[:, None])
        chosen = keys.argsort(1).argsort(1) <= rng.integers(self.q, size=(size, 1))
        shares = np.where(np.arange(size)[:, None] % 2, self.guess, 0.5)
        return np.where(chosen, 0.03 * shares, shares).clip(LEAST)

    def _race(self, shares: Array, most: int, near: Array | None = None) -> Standing:
        """Climb from each of `shares` (b, d), until the best has arrived and none can catch up."""
        now, reach = self._evaluate(shares, near), np.ones(len(shares))
        for i in range(1, most):
            moved = now.shares * (1 + (reach[:, None] * now.step).clip(-0.98, 2)) ** 2
            trial = self._evaluate(moved.clip(LEAST, 1), now.axes.vectors)
            gain, rounding = now.misfit - trial.misfit, 16 * EPS * (1 / now.shares).sum(1)
            better = gain >= -rounding
            if not better.all():
                for new, old in zip(tree.leaves(trial), tree.leaves(now), strict=True):
                    new[~better] = old[~better]
            now, reach = trial, np.where(better, np.minimum(2 * reach, 1), reach / 4)
            hope = np.maximum(reach * now.promise, (gain - rounding) * self.spectrum.is_wide)
            in_the_running = now.misfit - 20 * hope <= now.misfit.min()
            if not self.spectrum.n * hope[in_the_running].max(initial=0) > 1e-9:
                break
            if len(reach) > 1:
                kept = _survivors(now, halve=i in HEATS)
                now, reach = tree.take(now, kept), reach[kept]
        return now

    def _evaluate(self, shares: Array, near: Array | None) -> Standing:
        axes = self.spectrum.axes(shares * self.variances, near)
        top, vectors = np.maximum(axes.values[:, : self.q], 1), axes.vectors[..., : self.q]
        misfit = (np.log(shares) + 1 / shares).sum(1) + (np.log(top) + 1 - top).sum(1)
        slope = 1 - 1 / shares + np.matvec(vectors**2, top - 1)  # in the logarithms of the shares
        # In standard deviations, a noise of zero is an ordinary optimum. This is the curvature
        # that those coordinates add, with its sign put right where it is negative.
        bend = np.abs(slope) / 2 + 1e-14
        pull = np.where((shares <= LEAST) & (slope > 0), 0, -slope / 2)
        if self.spectrum.is_wide:  # the information is then nearly diagonal
            step = pull / ((1 - np.vecdot(vectors, vectors)) ** 2 + bend)
        else:
            information = (np.eye(shares.shape[1]) - vectors @ vectors.mT) ** 2
            step = np.linalg.solve(information + diagonal_matrices(bend), pull[..., None])[..., 0]
        return Standing(shares, axes, misfit, step, 2 * np.vecdot(pull, step))

    def _params(self, one: Standing) -> FactorParams:
        params = self.spectrum.params(one.shares * self.variances, one.axes)
        # A column that is a factor by itself goes the rest of the way to the boundary.
        heywood = (one.shares <= LEAST) & ((one.axes.vectors[:, : self.q] ** 2).sum(1) > 0.99)
        noise = np.maximum(params.noise_variances * ~heywood, self.floor)
        return FactorParams(params.mean, params.loadings, noise)


def _survivors(now: Standing, halve: bool) -> Any:
    """The most promising candidates, less any that follows a better one."""
    order = (now.misfit - now.promise).argsort()
    places = np.log(now.shares[order] + 0.02)
    twins = np.abs(places[:, None] - places).max(-1) < SAME
    kept = order[twins.argmax(0) == np.arange(len(order))]
    return kept[: max(2, (len(order) + 1) // 2)] if halve else kept
