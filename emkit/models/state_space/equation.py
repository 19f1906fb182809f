"""One of the model's three regressions: target = coefficients @ regressors + noise.

The first state is regressed on 1, each later one on (the state before, 1), and the outputs on
(state, 1). All three have the same Q and the same M-step (Shumway and Stoffer, 1982).
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import linalg
from emkit.protocols import Array

PRECISION = 1e-13  # a variance below this share of the sums behind it is mostly rounding error


class Values(NamedTuple):
    coefficients: Array  # (p, m)
    covariance: Array  # (p, p)


class Evidence(NamedTuple):
    """What the smoother says about an equation, summed over its `n` uses."""

    n: float
    moments: Array  # (m, m): of the regressors
    by_coefficients: Array  # (p, m): the log-likelihood's gradient
    by_covariance: Array  # (p, p): likewise
    precision: Array  # (p, p): the information about the noise's mean in each step alone

    @classmethod
    def of(
        cls, pulls: Array, precision: Array, means: Array, spread: Any = None, link: Any = None
    ) -> Evidence:
        """From each use's pull and mean regressors, and three sums over the uses.

        The first k regressors are a state. It has the posterior covariance `spread`, and the
        covariance -S `link` with a noise whose own is S.
        """
        moments, gradient, precision = means.T @ means, pulls.T @ means, symmetric(precision)
        if spread is not None:
            moments[: len(spread), : len(spread)] += spread
            gradient[:, : len(spread)] -= link
        by_covariance = (pulls.T @ pulls - precision) / 2
        return cls(float(len(pulls)), symmetric(moments), gradient, by_covariance, precision)


class Sums(NamedTuple):
    """Expected sums of products of the regressors u and of t = target - base @ u."""

    n: float
    uu: Array
    tu: Array
    tt: Array
    evidence: Evidence  # not for Q: the sums above lose it to rounding if a variance is near zero


@attrs.frozen(eq=False)
class Equation:
    """Which parameters of an equation are free.

    Attributes
    ----------
    base : (p, m)
        The fixed coefficients, and for the free ones a value to take sums about. So a fixed matrix
        leaves sums of noises, which cannot cancel however far the state is from zero.
    free : (m,)
        The columns of coefficients that are estimated.
    loose : (p, p)
        The entries of the covariance that are estimated: all, or some of the diagonal.
    floor : (p,)
        The least variances.
    """

    base: Array
    free: NDArray[np.bool_]
    loose: NDArray[np.bool_]
    floor: Array

    def sums(self, evidence: Evidence, values: Values) -> Sums:
        """The expected sums, which Fisher's identity gives from the gradient."""
        (n, uu, by_coefficients, by_covariance, _), noise = evidence, values.covariance
        change, eu = values.coefficients - self.base, noise @ by_coefficients
        tu = eu + change @ uu
        tt = n * noise + 2 * noise @ by_covariance @ noise + change @ tu.T + eu @ change.T
        return Sums(n, uu, tu, symmetric(tt), evidence)

    def scatter(self, sums: Sums, coefficients: Array) -> Array:
        """The expected sum of the noise's outer products."""
        change = coefficients - self.base
        return symmetric(sums.tt + change @ (sums.uu @ change.T - 2 * sums.tu.T))

    def q(self, sums: Sums, values: Values) -> float:
        # Noise that no free parameter touches is left out, since its variance may be zero.
        index = np.flatnonzero(self.loose.any(1) | self.free.any())
        if not (len(index) and sums.n):
            return 0.0
        block = np.ix_(index, index)
        whitener, log_det = linalg.whitener(values.covariance[block])
        squares = np.vdot(whitener @ self.scatter(sums, values.coefficients)[block], whitener)
        return -0.5 * float(sums.n * log_det + squares)

    def fit(self, sums: Sums, previous: Values) -> Values:
        """The M-step."""
        coefficients = self._coefficients(sums, previous.coefficients)
        scatter = self.scatter(sums, coefficients)
        return Values(coefficients, self._covariance(scatter, sums, previous.covariance))

    def _coefficients(self, sums: Sums, previous: Array) -> Array:
        """Least squares for the free columns. A direction that no step informs stays as it was."""
        free = self.free & (linalg.diagonal(sums.uu) > 0)
        result = previous.copy()
        if free.any() and np.isfinite(sums.uu).all():
            uu = symmetric(sums.uu)
            scale = np.sqrt(linalg.diagonal(uu)[free])
            unexplained = (sums.tu - (previous - self.base) @ uu)[:, free] / scale
            gram = uu[np.ix_(free, free)] / scale / scale[:, None]
            result[:, free] += np.linalg.lstsq(gram, unexplained.T, PRECISION)[0].T / scale
        return result

    def _covariance(self, scatter: Array, sums: Sums, previous: Array) -> Array:
        """The mean scatter where that is free, above the floor; `previous` if rounding hides it."""
        if not (sums.n > 0 and self.loose.any() and np.isfinite(scatter).all()):
            return previous
        estimate = scatter / sums.n
        error = PRECISION * np.abs(linalg.diagonal(sums.tt)) / sums.n
        if not self.loose.all():
            variances = np.maximum(linalg.diagonal(estimate), self.floor)
            sound = self.loose & (variances > error)
            return np.where(sound, np.diag(variances), previous)
        if self.floor.all() and not linalg.is_positive_definite(estimate - np.diag(self.floor)):
            estimate = linalg.raise_to_floor(estimate, self.floor)
        return estimate if linalg.is_positive_definite(estimate - np.diag(error)) else previous


def symmetric(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2
