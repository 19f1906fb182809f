"""Recursions over time, without a loop over time.

Each joins neighbouring steps in pairs, solves the problem of half the length, and fills in the
steps between. That is exact, takes about twice the arithmetic of a loop, and needs only log2(n)
rounds of NumPy calls (Sarkka and Garcia-Fernandez, 2021).
"""

from collections.abc import Callable

import numpy as np

from emkit.protocols import Array


def apply(matrices: Array, vectors: Array) -> Array:
    """(n, i, j), (n, j) -> (n, i)."""
    return np.asarray(np.einsum("nij,nj->ni", matrices, vectors))


def transposed(matrices: Array) -> Array:
    """A copy, since NumPy multiplies small matrices much faster if they are contiguous."""
    return np.ascontiguousarray(matrices.mT)


def damping(covariances: Array, informations: Array) -> Array:
    """(I + P J)^-1: what turns the covariance P into the covariance given the information J."""
    matrices: Array = covariances @ informations + np.eye(covariances.shape[-1])
    if matrices.shape[-1] == 1:
        return 1 / matrices
    try:
        return np.asarray(np.linalg.inv(matrices), dtype=float)
    except np.linalg.LinAlgError:  # after an overflow; the likelihood will then be NaN
        return np.full_like(matrices, np.nan)


def affine(slopes: Array, shifts: Array, carry: Callable[[Array, Array], Array] = apply) -> Array:
    """x[t] = slopes[t] @ x[t - 1] + shifts[t], with x[0] = shifts[0]."""
    x, n = shifts.copy(), len(shifts)
    if n > 1:
        first, second = slice(0, n - 1, 2), slice(1, n, 2)
        joined = carry(slopes[second], shifts[first]) + shifts[second]
        x[second] = affine(slopes[second] @ slopes[first], joined, carry)
        x[2::2] += carry(slopes[2::2], x[1 : n - 1 : 2])
    return x


def lyapunov(slopes: Array, shifts: Array) -> Array:
    """X[t] = slopes[t] @ X[t - 1] @ slopes[t]' + shifts[t], with X[0] = shifts[0]."""
    return affine(slopes, shifts, lambda slope, x: slope @ x @ transposed(slope))


def riccati(slopes: Array, noises: Array, informations: Array) -> tuple[Array, Array]:
    """The covariances of the Kalman filter, and the informations of the backward filter.

    Step t is described given x[t - 1] and y[t]: then x[t] has the covariance `noises[t]` and a mean
    that moves by `slopes[t]` with x[t - 1], about which y[t] holds `informations[t]`.

    Returns the covariance of x[t - 1] given the steps before t, and the information about x[t] in
    the steps after t.
    """
    n = len(slopes)
    before, after = np.zeros((2, *slopes.shape))
    if n == 1:
        return before, after
    first, second = slice(0, n - 1, 2), slice(1, n, 2)
    (a, c, j), (a2, c2, j2) = ((slopes[s], noises[s], informations[s]) for s in (first, second))
    at, a2t, damp = transposed(a), transposed(a2), damping(c, j2)
    carried = a2 @ damp
    joined = [carried @ a, carried @ c @ a2t + c2, at @ j2 @ damp @ a + j]
    if n % 2:  # the last step has no partner
        lone = slopes[-1:], noises[-1:], informations[-1:]
        joined = [np.concatenate(parts) for parts in zip(joined, lone, strict=True)]
    before[::2], later = riccati(*joined)
    after[second] = later = later[: n // 2]
    before[second] = a @ damping(before[first], j) @ before[first] @ at + c
    after[first] = a2t @ later @ damping(c2, later) @ a2 + j2
    return before, after
