"""Forward-backward on little data, where NumPy's overhead would be the whole cost.

The forward recursion p[t + 1] = (p[t] * density[t]) @ transition is a triangular system of linear
equations with 2k bands, and the backward recursion is its transpose. BLAS solves each in one call.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg.blas import dtbsv

from emkit.posteriors.independent import exponentiate
from emkit.protocols import Array

LIMIT = 270_000  # steps times k (k + 8), beyond which blocks are quicker
LOW = 1e-150  # the least that p[t] may add up to
WINDOW = 512  # steps to try at first without rescaling


def smooth(
    initial: Array, transition: Array, log_density: Array, starts: NDArray[np.intp]
) -> tuple[Array, Array, Array, Any]:
    """As `scaled.smooth`."""
    k = initial.shape[-1]
    # A slice is several times quicker than an index array.
    first, last = (slice(1), slice(-1, None)) if len(starts) == 1 else (starts, starts - 1)
    top = np.maximum.reduce(log_density, -2, keepdims=True)
    density = exponentiate(log_density - top).mT.copy()
    ahead, future = np.zeros(density.shape), np.zeros(density.shape)
    final = density[..., last, :].copy()
    density[..., last, :] = 0  # no link to the next sequence, or to the next candidate
    bands = density.repeat(2 * k, -1)
    bands *= _bands(transition)[..., None, :]
    bands = bands.reshape(-1, 2 * k)

    ahead[..., first, :] = initial[..., None, :]
    for step, total in _forward(bands, ahead.reshape(-1, k)):
        if density.reshape(-1, k)[step].any():  # a sequence's last step leads nowhere
            density.reshape(-1, k)[step] /= total
            top.reshape(-1)[step] += np.log(total)
    likelihoods = np.vecdot(ahead[..., last, :], final)
    future[..., last, :] = final / likelihoods[..., None]
    _solve(bands, future, transposed=1)

    resp = ahead * future
    density *= ahead
    moves = density[..., :-1, :].mT @ future[..., 1:, :]
    top[..., 0, first] += np.log(likelihoods)
    return resp.mT, np.add.reduce(future[..., first, :], -2), moves, np.add.reduce(top, (-2, -1))


def join(links: Array) -> tuple[Array, Array]:
    """The forward vector that enters each of a row of blocks, and the backward one that leaves it.

    `links` (..., width, k, k) are transfer matrices. The results have shape (..., k, width).
    """
    *batch, width, k, _ = links.shape
    bands = _bands(np.concatenate([links, 0 * links[..., :1, :, :]], -3)).reshape(-1, 2 * k)
    ahead, future = np.zeros((2, *batch, width + 1, k))
    ahead[..., 0, :] = 1
    _forward(bands, ahead.reshape(-1, k))
    totals = (ahead @ _ones(k))[..., None]
    future[..., -1, :] = 1 / totals[..., -1, :]
    _solve(bands, future, transposed=1)
    return (ahead / totals)[..., :-1, :].mT.copy(), future[..., 1:, :].mT.copy()


def _bands(matrices: Array) -> Array:
    """Matrices as k rows of 2k bands: unknown (t, i) reaches (t + 1, j), k - i + j further on."""
    *lead, k, _ = matrices.shape
    bands = np.zeros((*lead, 2 * k * k))
    np.negative(matrices, out=bands[..., k:].reshape(*lead, k, -1)[..., :k])
    return bands


def _forward(bands: Array, ahead: Array) -> list[tuple[int, float]]:
    """Solve for `ahead` (n, k) in place, a window at a time, so that it never sinks below `LOW`.

    Between windows one step's bands are divided by a number. Returns those steps and numbers.
    """
    (n, k), start, size = ahead.shape, 0, WINDOW
    rescaled: list[tuple[int, float]] = []
    while True:
        window = ahead[start : start + size]
        given = window.copy()
        _solve(bands[k * start : k * (start + size)], window, transposed=0)
        totals = window.dot(_ones(k))
        lowest = totals[totals.argmin()]
        if lowest < LOW:
            reached = size = max(int((totals < LOW).argmax()), 2)
            window[reached:] = given[reached:]
        elif start + size >= n:
            return rescaled
        else:
            reached, size = size, size * (1 + int(lowest * lowest > LOW))
        start += reached - 1
        bands[k * start : k * (start + 1)] /= totals[reached - 1]
        rescaled.append((start, totals[reached - 1]))


def _solve(bands: Array, values: Array, transposed: int) -> None:
    # The flags, by position for speed: lower, transposed, unit diagonal, in place.
    dtbsv(bands.shape[1] - 1, bands.T, values.ravel(), 1, 0, 1, transposed, 1, 1)


_ones = functools.cache(np.ones)
