"""The forward recursion in logarithms, with the blocks of a `Grid` side by side.

A block needs the vector that the block before it ends with. There are two exact ways to get it.

* Most chains forget where they began. So begin each block with a guess, then begin again from
  its neighbour's end, and stop as soon as the new vectors agree with the old.
* Otherwise carry all k unit vectors through each block. That is k times the work, and gives its
  transfer matrix. Products of these matrices give every block's first vector.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import exponentiate
from emkit.posteriors.markov.grid import AGREEMENT, LOWEST, MEMORY, Grid, Map
from emkit.protocols import Array

type Advance = Callable[[int, Any, Any], None]  # (t, the blocks' states before step t, out)

OVERHEAD = 12_000  # NumPy's calls for one step cost as much as this many additions
WIDTH = 12_000  # floats in one step of all the blocks: its arrays then stay in the cache
EVERY = 4  # steps between rescalings


class Best:
    """A matrix of log-probabilities (..., k, k), with the maximum as the sum: Viterbi's algebra.

    It acts on many vectors at once: the columns of an array of shape (..., k, b).
    """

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

    def total(self, terms: Array) -> Array:
        """The sum over the origins. It may overwrite `terms`."""
        top: Array = np.maximum.reduce(terms, -3)
        return top

    def plan(self, shape: tuple[int, ...], starts: NDArray[np.intp], map: Map) -> tuple[Grid, int]:
        """A grid for log-densities of `shape`, and how many rounds of mending to try."""
        k, n = shape[-2:]
        work = math.prod(shape) * (self.moves.shape[-3] + 2) / OVERHEAD  # of a sweep, in steps
        if k * work < MEMORY:  # the transfer matrices cost less than waiting to forget
            return Grid.of(starts, n, 1 + k * math.sqrt(work), map), 0
        length = max(math.sqrt(MEMORY * work), math.prod(shape) / WIDTH)
        # Mending is given up once it has cost about half as much as the matrices would.
        rounds = max(MEMORY / length, k * work / (work + length) / 2)
        return Grid.of(starts, n, length, map), math.ceil(rounds)


class Logs(Best):
    """The same with true sums. Slower than probabilities, and nothing can underflow."""

    def total(self, terms: Array) -> Array:
        top = super().total(terms)
        terms -= np.maximum(top, LOWEST)[..., None, :, :]
        top += np.log(np.add.reduce(exponentiate(terms), -3))
        return top


def rescale(v: Array, axis: Any) -> Array:
    v -= np.maximum.reduce(v, axis, keepdims=True, initial=LOWEST)
    return v


def forward(
    grid: Grid, rounds: int, algebra: Best, log_initial: Array, log_density: Array
) -> Array:
    """`textbook.forward`, up to a constant in each step. The result is folded."""
    k, restarts = log_initial.shape[-1], grid.restarts()
    evidence, _ = grid.fold(log_density, lambda values: (values, 0), 0.0)

    def advance(t: int, v: Array, out: Array, axis: Any = -2) -> None:
        pushed = algebra.total(algebra.terms(v))
        if t in restarts:
            pushed[..., restarts[t]] = log_initial[..., None]
        np.add(pushed, evidence[t], out=out)
        if t % EVERY == 0 or t == grid.length - 1:
            rescale(out, axis)

    states = np.empty((grid.length + 1, *evidence.shape[1:]))
    states[0] = 0
    if not settle(advance, states, _agree, rounds, way=1):
        transfer = np.full((k, *evidence.shape[1:]), -np.inf)  # (from, ..., to, width)
        transfer[range(k), ..., range(k), :] = 0
        for t in range(grid.length):
            advance(t, transfer, transfer, (0, -2))
        # The first block begins a sequence, so all the rows of each product are alike.
        states[0, ..., 1:] = _products(algebra, transfer[..., :-1])[0]
        sweep(advance, states)
    return states[1:]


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


def _products(algebra: Best, matrices: Array) -> Array:
    """M[0], M[0] @ M[1], ..., in place. Each round doubles the blocks that a product reaches."""
    right, reach = np.moveaxis(matrices, 0, -3), 1
    while reach < matrices.shape[-1]:
        terms = matrices[..., None, :-reach] + right[..., reach:]
        matrices[..., reach:] = rescale(algebra.total(terms), (0, -2))
        reach *= 2
    return matrices
