"""Three meanings of "sum" and "product", which turn one recursion into three.

Each class holds a transition matrix, shape (..., k, k), and acts on many vectors at once: the
columns of an array of shape (..., k, b). Vectors matter only up to a factor.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from emkit.posteriors.independent import exponentiate
from emkit.protocols import Array

LOWEST = np.finfo(float).min  # subtracted in place of -inf, which would give NaN
AGREEMENT = 1e-13  # two vectors this close, entry by entry, differ by rounding alone


class Scaled:
    """Probabilities, rescaled at each step. Fast, but safe only if no transition is near zero."""

    zero, one = 0.0, 1.0
    times: np.ufunc = np.multiply

    def __init__(self, transition: Array):
        # A last row of ones makes the same product give each vector's sum.
        self.augmented = np.concatenate([transition.mT, np.ones(transition[..., :1, :].shape)], -2)

    def cost(self) -> tuple[float, float]:
        """Rough nanoseconds for a step: NumPy's overhead, and the work for each vector."""
        k: int = self.augmented.shape[-1]
        return 3500, 0.8 * k + 0.025 * k * k

    @staticmethod
    def rescale(v: Array, axis: Any) -> Array:
        v *= 1 / np.add.reduce(v, axis, keepdims=True)
        return v

    def push(self, v: Array, out: Array) -> None:
        """out[j] = sum over i of v[i] transition[i, j]."""
        np.matmul(self.augmented[..., :-1, :], v, out=out)

    def step(self, v: Array, evidence: Array, out: Array) -> None:
        """`push(rescale(times(v, evidence)))`."""
        pushed = self.augmented @ (v * evidence)
        np.divide(pushed[..., :-1, :], pushed[..., -1:, :], out=out)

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

    def cost(self) -> tuple[float, float]:
        k, n_moves = len(self.moves), sum(move.shape[-2] for move in self.moves)
        return 4000 + 2000 * k, 0.7 * k + 0.3 * n_moves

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
            best = out[..., span, :]
            np.maximum(best, term, out=best)

    def step(self, v: Array, evidence: Array, out: Array) -> None:
        self.push(self.rescale(v + evidence, -2), out)

    def product(self, left: Array, right: Array) -> Array:
        terms = (left[..., i, None] + right[..., i, None, :] for i in range(len(self.spans)))
        return functools.reduce(self.plus, terms)

    plus: np.ufunc = np.maximum

    def agree(self, u: Array, v: Array) -> bool:
        return not (np.abs(u - v) > AGREEMENT * (1 + np.abs(np.maximum(u, v)))).any()


class Logs(Best):
    """Logarithms of probabilities. Slower than `Scaled`, and nothing can underflow."""

    plus = np.logaddexp

    def cost(self) -> tuple[float, float]:
        overhead, work = super().cost()
        return 3 * overhead, 4 * work

    def push(self, v: Array, out: Array) -> None:
        super().push(v, out)
        top, sums = np.maximum(out, LOWEST), np.zeros(out.shape)
        for span, term in self.terms(v):
            term -= top[..., span, :]
            sums[..., span, :] += exponentiate(term)
        out += np.log(sums, out=sums)
