"""The forward recursion in logarithms, with the blocks of a `Grid` side by side.

A block needs the vector that the block before it ends with. There are two exact ways to get it.

* Most chains forget where they began. So begin each block with a guess, then begin again from
  its neighbour's end, and stop as soon as the new vectors agree with the old.
* Otherwise carry all k unit vectors through each block. That is k times the work, and gives its
  transfer matrix. Products of these matrices give every block's first vector.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import exponentiate
from emkit.posteriors.markov.grid import AGREEMENT, LOWEST, MEMORY, Grid, Map
from emkit.protocols import Array

type Advance = Callable[[int, Any, Any], None]  # (t, the blocks' states before step t, out)

WIDTH = 12_000  # floats in one step of all the blocks: its arrays then stay in the cache
EVERY = 4  # steps between rescalings


class Best:
    """A matrix of log-probabilities (..., k, k), with the maximum as the sum: Viterbi's algebra.

    It acts on many vectors at once: the columns of an array of shape (..., k, b).
    """

    plus: np.ufunc = np.maximum
    slowness = 1

    def __init__(self, log_transition: Array):
        k = log_transition.shape[-1]
        possible: Any = (log_transition > -np.inf).reshape(-1, k, k).any(0)
        most = max(possible.sum(0).max(), 1)
        self.origins: Any = np.s_[:, None]
        self.entries: Any = np.s_[:, :]
        if 2 * most <= k:  # as in a left-to-right model, few states lead to each
            self.origins = ((~possible).argsort(0, kind="stable")[:most],)
            self.entries = *self.origins, range(k)
        self.moves = log_transition[..., *self.entries, None]

    def terms(self, v: Array) -> Array:
        """v[i] + transition[i, j] for each origin i of each j, shape (..., origins, k, b)."""
        terms: Array = v[..., *self.origins, :] + self.moves
        return terms

    def push(self, v: Array) -> Array:
        pushed: Array = np.maximum.reduce(self.terms(v), -3)
        return pushed

    def plan(self, shape: tuple[int, ...], starts: NDArray[np.intp], map: Map) -> tuple[Grid, int]:
        """The quicker grid for log-densities of `shape`, and how many rounds of mending to try."""
        *batch, k, n = shape
        vectors, n_moves = n * math.prod(batch), k * self.moves.shape[-3]
        # Rough nanoseconds: NumPy's overhead for a step, a vector's step, and a block's joining.
        overhead, work = self.slowness * 8000, self.slowness * (k + 0.5 * n_moves)
        join, memory = 150 + 3 * k * work, min(MEMORY, int(np.diff(starts, append=n).max()))

        def sweeping(length: float) -> Any:
            return length * overhead + vectors * work

        def transferring(length: float) -> Any:
            return sweeping(length) + vectors * ((k - 1) * work + join / length) + 30 * overhead

        long = max(1, math.sqrt(memory * vectors * work / overhead), vectors * k / WIDTH)
        short = max(1, math.sqrt(vectors * join / overhead / 2), vectors * k * k / WIDTH / 2)
        if transferring(short) + sweeping(short) < sweeping(long) * (1 + 1.5 * memory / long):
            return Grid.of(starts, n, short, map), 0
        # Mending is given up once it has cost about half as much as the alternative would.
        rounds = max(memory / long, transferring(long) / sweeping(long) / 2)
        return Grid.of(starts, n, long, map), math.ceil(rounds)


class Logs(Best):
    """The same with true sums. Slower than probabilities, and nothing can underflow."""

    plus = np.logaddexp
    slowness = 4

    def push(self, v: Array) -> Array:
        terms = self.terms(v)
        top: Array = np.maximum.reduce(terms, -3)
        terms -= np.maximum(top, LOWEST)[..., None, :, :]
        top += np.log(np.add.reduce(exponentiate(terms), -3))
        return top


def rescale(v: Array, axis: Any) -> Array:
    v -= np.maximum.reduce(v, axis, keepdims=True, initial=LOWEST)
    return v


def forward(
    grid: Grid, rounds: int, algebra: Best, log_initial: Array, evidence: Array, way: int = 1
) -> Array:
    """`textbook.forward`, up to a constant in each step. With `way` -1, time runs backwards.

    `evidence` and the result are folded.
    """
    evidence, k = evidence[::way], log_initial.shape[-1]
    restarts = {range(grid.length)[::way][t]: at for t, at in grid.restarts(way).items()}

    def advance(t: int, v: Array, out: Array, axis: Any = -2) -> None:
        pushed = algebra.push(v)
        if t in restarts:
            pushed[..., restarts[t]] = log_initial[..., None]
        np.add(pushed, evidence[t], out=out)
        if t % EVERY == 0 or t == grid.length - 1:
            rescale(out, axis)

    states = np.empty((grid.length + 1, *evidence.shape[1:]))
    states[0] = 0
    if not settle(advance, states, _agree, rounds, way):
        transfer = np.full((k, *evidence.shape[1:]), -np.inf)
        transfer[range(k), ..., range(k), :] = 0
        for t in range(grid.length):
            advance(t, transfer, transfer, (0, -2))
        matrices = np.moveaxis(transfer, (-1, 0), (0, -2))[::way]
        entries = _join(algebra, np.zeros(log_initial[..., None, :].shape), matrices[:-1].copy())
        states[0] = np.moveaxis(entries[::way, ..., 0, :], 0, -1)
        sweep(advance, states)
    return states[1:][::way]


def sweep(advance: Advance, states: NDArray[Any]) -> None:
    for t in range(len(states) - 1):
        advance(t, states[t], states[t + 1])


def settle(
    advance: Advance, states: NDArray[Any], agree: Callable[[Any, Any], bool], rounds: int, way: int
) -> bool:
    """Fill `states` from the guess in `states[0]`, and mend them. False if `rounds` are too few."""
    if rounds:
        sweep(advance, states)
    for _ in range(rounds):
        states[0], check = np.roll(states[-1], way, -1), EVERY
        for t in range(len(states) - 1):
            due = t in (check, len(states) - 2)
            if due:
                old, check = states[t + 1].copy(), check + EVERY * (1 + check // 16)
            advance(t, states[t], states[t + 1])
            if due and agree(states[t + 1], old):
                return True
    return False


def _agree(u: Array, v: Array) -> bool:
    return not (np.abs(u - v) > AGREEMENT * (1 + np.abs(np.maximum(u, v)))).any()


def _join(algebra: Best, first: Array, matrices: Array) -> Array:
    """first, first @ M[0], first @ M[0] @ M[1], ..., by multiplying the matrices in pairs."""

    def product(left: Array, right: Array) -> Array:
        terms = (left[..., i, None] + right[..., i, None, :] for i in range(first.shape[-1]))
        return rescale(functools.reduce(algebra.plus, terms), (-2, -1))

    vectors = np.empty((len(matrices) + 1, *first.shape))
    vectors[0] = first
    if len(matrices):
        vectors[::2] = _join(algebra, first, product(matrices[:-1:2], matrices[1::2]))
        vectors[1::2] = product(vectors[:-1:2], matrices[::2])
    return vectors
