"""Forward-backward on little data, where NumPy's overhead would be the whole cost.

The forward recursion p[t + 1] = (p[t] * density[t]) @ transition is a triangular system of linear
equations with 2k bands, and the backward recursion is its transpose. BLAS solves each in one call.
It cannot rescale as it goes, so scales are guessed beforehand, and the range is checked afterwards.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import TINY
from emkit.protocols import Array

CELLS, BANDS = 24_000, 400_000  # log-densities and band entries, beyond which blocks are quicker
UNSCALED, LONGEST = 400, 4000  # steps that seldom leave `RANGE`, without and with guessed scales
RANGE = 1e280
Result = tuple[Array, Array, Array, Any]


def smooth(
    initial: Array, transition: Array, leak: float, log_density: Array, starts: NDArray[np.intp]
) -> Result | None:
    """For the chain with `leak` added: the responsibilities, the expected first states and moves
    divided by their probabilities, and the log-likelihood. None if this kernel does not suit."""
    k, n = log_density.shape[-2:]
    if log_density.size > min(CELLS, BANDS / (2 * k)) or n > LONGEST * len(starts):
        return None
    # A slice is several times quicker than an index array.
    ends = (slice(1), slice(-1, None)) if len(starts) == 1 else (starts, starts - 1)
    initial, log_scale = initial + leak, np.maximum.reduce(log_density, -2, keepdims=True)
    density = np.exp(log_density - log_scale)

    # Unknown (t, i) reaches unknown (t + 1, j), which lies k - i + j further on. Row i of
    # `skewed` puts -transition[i] there, so that one product builds all the bands.
    batch = initial.shape[:-1]
    skewed = np.zeros((*batch, k, 2 * k * (k + 1) - 1))
    np.subtract(-leak, transition, out=skewed[..., k : 2 * k])
    skewed = skewed.reshape(*batch, -1)[..., : 2 * k**3].reshape(*batch, k, -1)

    if n <= UNSCALED * len(starts) and (
        found := _solve(initial, skewed, density, log_scale, *ends)
    ):
        return found
    # The guess is each step's probability given only the step before it.
    guess = np.empty(density.shape)
    guess[..., 1:] = (transition + leak).mT @ (density / density.sum(-2, keepdims=True))[..., :-1]
    guess[..., ends[0]] = initial[..., None]
    scale = (guess * density).sum(-2, keepdims=True)
    return _solve(initial, skewed, density / scale, log_scale + np.log(scale), *ends)


def _solve(
    initial: Array, skewed: Array, density: Array, log_scale: Array, first: Any, last: Any
) -> Result | None:
    *batch, k, n = density.shape
    bands = density.mT @ skewed
    bands[..., last, :] = 0  # no link to the next sequence, or to the next candidate
    bands = bands.reshape(-1, 2 * k).T
    both = np.zeros((2, *batch, n, k))
    both[0][..., first, :] = initial[..., None, :]
    both[1][..., last, :] = density.mT[..., last, :]
    solve, flat = _solver(), both.reshape(2, -1)
    solve(2 * k - 1, bands, flat[0], 1, 0, 1, 0, 1, 1)  # lower, unit diagonal, in place
    solve(2 * k - 1, bands, flat[1], 1, 0, 1, 1, 1, 1)  # and transposed

    both = both.mT.copy()
    ahead, future = both[0], both[1]
    resp = ahead * future
    totals = np.add.reduce(resp, -2, keepdims=True)  # each is its sequence's scaled likelihood
    # What underflowed is negligible if no number is far above the likelihood.
    if not flat.item(flat.argmax()) < RANGE * min(totals.item(totals.argmin()), 1):
        return None
    resp /= totals
    resp += TINY
    future /= totals
    ahead *= density
    ahead[..., last] = 0
    log_scale = log_scale.copy()
    log_scale[..., first] += np.log(totals[..., first])
    moves = ahead[..., :-1] @ future[..., 1:].mT
    return resp, np.add.reduce(future[..., first], -1), moves, np.add.reduce(log_scale, (-2, -1))


@functools.cache
def _solver() -> Any:
    from scipy.linalg.blas import dtbsv

    return dtbsv
