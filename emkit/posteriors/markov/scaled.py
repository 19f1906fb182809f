"""Forward-backward on much data, in probabilities, with the blocks of a `Grid` side by side.

A block needs a vector from each neighbour. Both follow from the blocks' transfer matrices, which
cost k times the work of a sweep. But most chains soon forget where they began. The matrices then
have rank one, their two factors are the vectors wanted, and the rest of the work is spared.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import exponentiate
from emkit.posteriors.markov import banded
from emkit.posteriors.markov.grid import AGREEMENT, MEMORY, Grid, Map, relative, unbuffer
from emkit.protocols import Array

DECADES = 50  # how far a vector may have shrunk, at worst, before it is rescaled


def smooth(
    initial: Array, transition: Array, log_density: Array, starts: NDArray[np.intp], map: Map
) -> tuple[Array, Array, Array, Any]:
    """As `smoothing.smooth`, but each expected count is divided by its probability.

    No probability in `initial` or `transition` may be below 1e-55.
    """
    unbuffer()
    grid = Grid.of(starts, log_density.shape[-1], _length(log_density.shape), map)
    density, offset = grid.fold(log_density, _densities, 1.0)
    sweeps = _Sweeps(grid, initial, transition, density)
    done, transfer = sweeps.transfer()
    if done < grid.length:
        loglik = sweeps.forward(range(done, grid.length), transfer.sum(-2))
        entering = np.roll(sweeps.filtered[-1], 1, -1)
        leaving = np.roll(transfer.sum(-3), -1, -1)
    else:
        loglik, (entering, leaving) = 0, banded.join(np.swapaxes(transfer, -1, -3))
    loglik += sweeps.forward(range(done), entering)
    moves = sweeps.backward(entering, leaving)
    resp = grid.unfold(sweeps.filtered, spare=density)
    return resp, resp[..., starts].sum(-1) / initial, moves, loglik + offset


def _length(shape: tuple[int, ...]) -> float:
    """The block length that balances NumPy's overhead for each step against the cost of a block."""
    k, vectors = shape[-2], math.prod(shape) / shape[-2]
    overhead, join, transfer = 15_000, 100 + 10 * k * k, k * k  # nanoseconds
    long = math.sqrt(vectors * MEMORY * transfer / overhead)
    return long if long > MEMORY else math.sqrt(vectors * join / overhead)


def _densities(log_density: Array) -> tuple[Array, Any]:
    density, offset = relative(log_density)
    return exponentiate(density), offset


class _Sweeps:
    """The recursions within the blocks. A step of all of them has shape (..., k, width)."""

    def __init__(self, grid: Grid, initial: Array, transition: Array, density: Array):
        self.initial, self.transition, self.density = initial, transition, density
        self.filtered = np.empty(density.shape)  # p(z[t] | x[..t]), up to a factor
        self.restarts = grid.restarts()
        self.used = grid.n - (grid.width - 1) * grid.length  # steps of the last block

        # A step shrinks a vector's sum by no more than the least probability that it uses.
        least = np.full(grid.length, np.fmin(transition.min(), 1e-3))
        least[list(self.restarts)] = np.fmin(least[0], initial.min())
        due = np.diff(np.log10(least).cumsum() // -DECADES, prepend=0) > 0
        due[[self.used - 1, -1]] = True
        self.due = due.tolist()

    def _advance(self, steps: range, v: Array, out: Any) -> Iterator[tuple[int, Array]]:
        """v = (v @ transition) * density[t], for m vectors a block: shape (..., k, m, width).

        Puts step t in `out[t]`. Yields t and the factor whenever it has rescaled.
        """
        pull, flat = self.transition.mT.copy(), (*v.shape[:-2], -1)
        density, pushed = self.density[..., None, :], np.empty(v.shape)
        target, initial = pushed.reshape(flat), self.initial[..., None, None]
        for t in steps:
            np.matmul(pull, v.reshape(flat), out=target)
            if (blocks := self.restarts.get(t)) is not None:
                pushed[..., blocks] = initial * np.add.reduce(v.take(blocks, -1), -3, keepdims=True)
            v = np.multiply(pushed, density[t], out=out[t])
            if self.due[t]:
                factor = 1 / np.add.reduce(v, (-3, -2), keepdims=True)
                v *= factor
                yield t, factor[..., 0, :]

    def transfer(self) -> tuple[int, Array]:
        """The steps until every block has forgotten its entry, or all the steps; and the matrices
        for so many steps, shape (..., to, from, width)."""
        length, *batch, k, width = self.density.shape
        matrices, check = np.zeros((*batch, k, k, width)), 8.0
        matrices[..., range(k), range(k), :] = 1
        for t, _ in self._advance(range(length), matrices, [matrices] * length):
            if check <= t < length - 4:
                check = 1.2 * t
                if _has_rank_one(matrices[..., -16:]) and _has_rank_one(matrices):
                    return t + 1, matrices
        return length, matrices

    def forward(self, steps: range, entering: Array) -> Any:
        """Fill `filtered` from vectors that add up to 1, and return these steps' log-likelihood."""
        loglik: Any = 0.0
        out = self.filtered[..., None, :]
        for t, factor in self._advance(steps, entering[..., None, :], out):
            self.density[t] *= factor  # so that the backward recursion is rescaled to match
            loglik -= np.add.reduce(np.log(factor[..., 0, : None if t < self.used else -1]), -1)
        return loglik

    def backward(self, entering: Array, leaving: Array) -> Array:
        """Turn `filtered` into p(z[t] | x), and return the moves."""
        filtered, density, transition = self.filtered, self.density, self.transition
        behind = leaving / np.add.reduce(leaving * filtered[-1], -2, keepdims=True)
        behind[..., -1] *= self.used == len(filtered)  # the padding counts for nothing
        future, moves = np.empty(behind.shape), np.zeros(transition.shape)
        for t in reversed(range(len(filtered))):
            previous = filtered[t - 1] if t else entering
            np.multiply(filtered[t], behind, out=filtered[t])
            np.multiply(density[t], behind, out=future)
            np.matmul(transition, future, out=behind)
            if (blocks := self.restarts.get(t)) is not None:
                future[..., blocks] = 0
                behind[..., blocks] = 1 / np.add.reduce(
                    previous.take(blocks, -1), -2, keepdims=True
                )
            moves += previous @ future.mT
        return moves


def _has_rank_one(matrices: Array) -> bool:
    """For matrices whose entries add up to 1."""
    product = np.add.reduce(matrices, -2, keepdims=True) * np.add.reduce(
        matrices, -3, keepdims=True
    )
    return not (np.abs(product - matrices) > AGREEMENT * matrices).any()
