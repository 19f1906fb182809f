"""Forward-backward on little data, where NumPy's overhead would be the whole cost.

The forward recursion p[t + 1] = (p[t] * density[t]) @ transition is a triangular system of linear
equations with 2k bands, and the backward recursion is its transpose. BLAS solves each in one call.
It cannot rescale as it goes, so each step's scale is guessed beforehand and checked afterwards.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.protocols import Array

LONGEST = 3000  # steps in a sequence over which the guesses' errors seldom leave `RANGE`
CELLS = 40_000  # log-densities, beyond which blocks are quicker
RANGE = 1e240


def suits(shape: tuple[int, ...], n_sequences: int) -> bool:
    size, (k, n) = math.prod(shape), shape[-2:]
    return size <= CELLS and size * k <= 32 * CELLS and n <= LONGEST * n_sequences


def smooth(
    initial: Array, transition: Array, density: Array, starts: NDArray[np.intp]
) -> tuple[Array, Array, Any] | None:
    """The responsibilities, the expected moves divided by `transition`, and the log-likelihood.

    None if the numbers came too close to the ends of floating point.
    """
    from scipy.linalg.blas import dtbsv

    *batch, k, n = density.shape
    ends = starts - 1
    # The guess is each step's probability given only the step before it.
    guess = np.empty(density.shape)
    guess[..., 1:] = transition.mT @ (density / density.sum(-2, keepdims=True))[..., :-1]
    guess[..., starts] = initial[..., None]
    scale = (guess * density).sum(-2, keepdims=True)
    density = density / scale

    ahead, future = np.zeros((2, *batch, n, k))
    ahead[..., starts, :] = initial[..., None, :]
    future[..., ends, :] = density.mT[..., ends, :]
    density[..., ends] = 0  # cuts the link to the next sequence, or the next candidate
    # Unknown (t, i) reaches unknown (t + 1, j), which lies k - i + j further on.
    skewed = np.zeros((*batch, k, k, 2 * k))
    for i in range(k):
        skewed[..., i, i, k - i : 2 * k - i] = -transition[..., i, :]
    bands = (density.mT @ skewed.reshape(*batch, k, -1)).reshape(-1, 2 * k).T
    for transposed, unknown in enumerate((ahead, future)):
        dtbsv(2 * k - 1, bands, unknown.ravel(), lower=1, trans=transposed, diag=1, overwrite_x=1)

    ahead, future = np.ascontiguousarray(ahead.mT), np.ascontiguousarray(future.mT)
    resp = ahead * future
    totals = resp.sum(-2, keepdims=True)  # along a sequence, all equal to its scaled likelihood
    if not ahead.max() + future.max() < RANGE * min(totals.min(), 1):
        return None
    resp /= totals
    pairs = (ahead * density / totals)[..., :-1] @ future[..., 1:].mT
    return resp, pairs, np.log(scale).sum((-2, -1)) + np.log(totals[..., 0, starts]).sum(-1)
