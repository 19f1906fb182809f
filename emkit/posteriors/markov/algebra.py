"""Three meanings of "sum" and "product", which turn one recursion into three.

Each class holds a transition matrix, shape (..., k, k), and acts on many vectors at once: the
columns of an array of shape (..., k, b). Vectors matter only up to a factor.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from emkit.posteriors.independent import LOG_TINY
from emkit.protocols import Array

LOWEST = np.finfo(float).min  # subtracted in place of -inf, which would give NaN
AGREEMENT = 1e-13  # two vectors this close, entry by entry, differ by rounding alone


class Scaled:
    """Probabilities, rescaled at each step. Fast, but safe only if no transition is near zero."""

    zero, one = 0.0, 1.0
    times: np.ufunc = np.multiply

    def __init__(self, transition: Array):
        self.transposed = np.ascontiguousarray(transition.mT)

    def cost(self) -> float:
        """Rough nanoseconds to advance one vector by one step."""
        k: int = self.transposed.shape[-1]
        return 0.7 * k + 0.03 * k * k

    @staticmethod
    def rescale(v: Array, axis: Any) -> Array:
        v *= np.reciprocal(np.add.reduce(v, axis, keepdims=True))
        return v

    def push(self, v: Array, out: Array) -> None:
        """out[j] = sum over i of v[i] transition[i, j]."""
        np.matmul(self.transposed, v, out=out)

    def product(self, left: Array, right: Array) -> Array:
        return left @ right

    def agree(self, u: Array, v: Array) -> bool:
        return not (np.abs(u - v) > AGREEMENT * v).any()


class Best(Scaled):
    """Logarithms, with the maximum as the sum: Viterbi's algebra."""

    zero, one = -np.inf, 0.0
    times = np.add

    def __init__(self, log_transition: Array):
        k = log_transition.shape[-1]
        possible: Any = (log_transition > -np.inf).reshape(-1, k, k).any(0)
        # In a left-to-right model, each state leads to a short span of others.
        ends = zip(possible.argmax(1), k - possible[:, ::-1].argmax(1), strict=True)
        self.spans = [slice(*pair) for pair in ends]
        self.moves = [log_transition[..., i, span, None] for i, span in enumerate(self.spans)]

    def cost(self) -> float:
        return 0.7 * len(self.spans) + 0.5 * sum(move.shape[-2] for move in self.moves)

    @staticmethod
    def rescale(v: Array, axis: Any) -> Array:
        v -= np.maximum.reduce(v, axis, keepdims=True, initial=LOWEST)
        return v

    def terms(self, v: Array) -> Iterator[tuple[slice, Array]]:
        for i, (span, move) in enumerate(zip(self.spans, self.moves, strict=True)):
            yield span, v[..., i : i + 1, :] + move

    def push(self, v: Array, out: Array) -> None:
        out.fill(-np.inf)
        for span, term in self.terms(v):
            np.maximum(out[..., span, :], term, out=out[..., span, :])

    def product(self, left: Array, right: Array) -> Array:
        terms = (left[..., i, None] + right[..., i, None, :] for i in range(len(self.spans)))
        return functools.reduce(self.plus, terms)

    plus: np.ufunc = np.maximum

    def agree(self, u: Array, v: Array) -> bool:
        return not (np.abs(u - v) > AGREEMENT * (1 + np.abs(np.maximum(u, v)))).any()


class Logs(Best):
    """Logarithms of probabilities. Slower than `Scaled`, and nothing can underflow."""

    plus = np.logaddexp

    def cost(self) -> float:
        return 5 * super().cost()

    def push(self, v: Array, out: Array) -> None:
        super().push(v, out)
        top, sums = np.maximum(out, LOWEST), np.zeros(out.shape)
        for span, term in self.terms(v):
            term -= top[..., span, :]
            sums[..., span, :] += np.exp(term.clip(LOG_TINY, 0.0, out=term), out=term)
        out += np.log(sums, out=sums)
