"""The degrees of freedom, nu, of Student's t. `counts` and `unevenness` are its statistics."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import digamma, gammaln, zeta

from emkit.protocols import Array

FEWEST, MOST = 0.1, 200.0  # light tails would send nu to infinity, ever more slowly


def log_peak_ratio(nu: Array, p: NDArray[np.intp]) -> Array:
    """log(t / Gaussian) at the centre, for `nu` (..., 1) and each row's dimension `p`."""
    half = np.arange(p.min(), p.max() + 1) / 2
    ratios = gammaln(nu / 2 + half) - gammaln(nu / 2) - half * np.log(nu / 2)
    by_row: Array = ratios.take(p - p.min(), -1)
    return by_row


def complete_loglik(counts: Array, unevenness: Array, nu: Array) -> Array:
    """The sum over rows of h((nu + p) / 2) - h(nu / 2), less unevenness * nu / 2.

    Here h(a) = log Gamma(a) - a log a + a.
    """
    a, weights = _terms(counts)
    a = a + nu[..., None] / 2
    q: Array = np.vecdot(weights, gammaln(a) - a * (np.log(a) - 1)) - unevenness * nu / 2
    return q


def estimate(counts: Array, unevenness: Array, nu: Array) -> Array:
    """The maximum of that concave function, by Newton's method from `nu`.

    On logarithmic scales the equation is nearly a straight line, so a few steps are enough.
    """
    halves, weights = _terms(counts)
    target = np.maximum(unevenness, 1e-300)
    for _ in range(20):
        a = halves + nu[..., None] / 2
        slope = np.vecdot(weights, digamma(a) - np.log(a))
        bend = np.vecdot(weights, zeta(2, a) - 1 / a)
        step = np.log(target / slope) * slope / (bend * nu / 2)
        step = np.where(np.isnan(step), 0, step).clip(-8, 8)  # NaN for an empty component
        before, nu = nu, (nu * np.exp(step)).clip(FEWEST, MOST)
        if abs(nu / before - 1).max() < 1e-6:  # the error left is this squared
            break
    return nu


def _terms(counts: Array) -> tuple[Array, Array]:
    """Each p / 2 that occurs, and its count; before them, 0 and minus their total."""
    occurs = np.append(True, counts.reshape(-1, counts.shape[-1])[:, 1:].any(0))
    weights = counts[..., occurs]
    weights[..., 0] = -weights[..., 1:].sum(-1)
    return np.flatnonzero(occurs) / 2, weights
