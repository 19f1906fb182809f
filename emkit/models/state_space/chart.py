"""Coordinates for `QuasiNewton`, in which a singular covariance is an ordinary point."""

import numpy as np

from emkit import linalg
from emkit.models.linear import NUDGE
from emkit.models.state_space.equation import PRECISION, Equation, Evidence, Values, symmetric
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.stats import StateSpaceStats, pack
from emkit.protocols import Array


class StateSpaceChart:
    """The charts of the three equations, side by side."""

    def __init__(self, stats: StateSpaceStats, params: StateSpaceParams):
        self.tied = params.tied
        outputs = stats.sums[-1]
        states = linalg.diagonal(outputs.uu)[:-1] / outputs.n
        sizes = states, states, stats.frame.variances
        self.charts = [
            _EquationChart(equation, sums.evidence, values, size)
            for (equation, sums, values), size in zip(stats.parts(params), sizes, strict=True)
        ]
        self.ends = np.cumsum([chart.size for chart in self.charts])
        self.size = int(self.ends[-1])

    def params(self, u: Array) -> StateSpaceParams:
        parts = self.charts, np.split(u, self.ends[:-1])
        return pack(map(_EquationChart.values, *parts, strict=True), self.tied)

    def gradient(self, stats: StateSpaceStats, u: Array) -> Array:
        parts = self.charts, [sums.evidence for sums in stats.sums], np.split(u, self.ends[:-1])
        return np.concatenate(list(map(_EquationChart.gradient, *parts, strict=True)))


class _EquationChart:
    """coefficients = origin + left U right, and covariance = rest + R R' with R = root + axes V.

    U and V are scaled to about one standard error a unit. A state that is never seen has none,
    and would drift until rounding swamped the others; so a unit is at most a few times the root of
    `sizes`, the mean squares of the equation's targets.
    """

    def __init__(self, equation: Equation, evidence: Evidence, values: Values, sizes: Array):
        self.origin, noise = values
        self.free = equation.free & (linalg.diagonal(evidence.moments) > 0)
        n, loose = max(evidence.n, 1), equation.loose & (evidence.n > 0)
        variances = linalg.diagonal(noise)
        precision = evidence.precision / n + np.diag(0.1 / np.where(sizes > 0, sizes, 1))
        self.left = _inverse_root(precision)
        self.right = _inverse_root(evidence.moments[np.ix_(self.free, self.free)]).T

        floor = np.maximum(equation.floor, 10 * PRECISION * variances)
        if loose.all():
            # Lowered if need be, so that the origin is exactly at `values`.
            floor *= np.linalg.eigvalsh(noise / np.sqrt(np.outer(floor, floor)))[0].clip(0.5, 1)
            self.rest = np.diag(floor)
            whitener = np.linalg.inv(self.left)
            shares, vectors = np.linalg.eigh(whitener @ (noise - self.rest) @ whitener.T)
            axes = self.left @ vectors
        else:
            self.rest = np.where(loose, np.diag(equation.floor), noise)
            axes = np.diag(linalg.diagonal(precision) ** -0.5)
            shares = linalg.diagonal(noise - self.rest) * linalg.diagonal(precision)
        slopes = linalg.diagonal(axes.T @ evidence.by_covariance @ axes)
        shares = shares.clip(0)
        self.steps = loose / np.sqrt(2 * n * shares + n**0.5 - 2 * slopes.clip(max=0))
        nudges = NUDGE * linalg.diagonal(self.steps) * (slopes > 0)
        self.axes, self.root = axes, axes * np.maximum(np.sqrt(shares), nudges)
        self.cut = len(self.left) * len(self.right)
        self.size = self.cut + self.steps.size

    def values(self, u: Array) -> Values:
        coefficients, root = self.origin.copy(), self._root(u)
        coefficients[:, self.free] += self.left @ u[: self.cut].reshape(len(root), -1) @ self.right
        return Values(coefficients, symmetric(self.rest + root @ root.T))

    def gradient(self, evidence: Evidence, u: Array) -> Array:
        by_u = self.left.T @ evidence.by_coefficients[:, self.free] @ self.right.T
        by_v = 2 * self.steps * (self.axes.T @ evidence.by_covariance @ self._root(u))
        return np.concatenate([by_u, by_v], None)

    def _root(self, u: Array) -> Array:
        change = self.steps * u[self.cut :].reshape(self.steps.shape)
        return np.asarray(self.root + self.axes @ change)


def _inverse_root(matrix: Array) -> Array:
    """T with T T' the inverse of `matrix`, held finite where that is nearly singular."""
    scale = np.sqrt(np.where(linalg.diagonal(matrix) > 0, linalg.diagonal(matrix), 1))[:, None]
    values, vectors = np.linalg.eigh(matrix / scale / scale.T)
    return np.asarray(vectors / scale / np.sqrt(np.maximum(values, 1e-12)))
