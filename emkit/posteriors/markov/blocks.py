"""A recursion over n steps in far fewer than n NumPy calls.

The sequences lie end to end and are cut into equal blocks, which advance side by side. A block
needs the vector that the block before it ends with. There are two exact ways to get it.

* Most chains forget where they began. So begin each block with a guess, then begin again from
  its neighbour's end, and stop as soon as the new vectors agree with the old.
* Otherwise carry all k unit vectors through each block. That is k times the work, and gives its
  transfer matrix. Products of these matrices give every block's first vector.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.markov.algebra import Scaled
from emkit.protocols import Array

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Any]  # like `map`, but eager
Advance = Callable[[int, Any, Any], None]  # (t, the blocks' states before step t, out)

WIDTH = 24_000  # floats in one step of all the blocks: its arrays then stay in the cache
TILE = 1 << 17  # floats that are transposed at a time
MEMORY = 64  # steps within which a chain is expected to forget


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@attrs.frozen(eq=False, slots=False)
class Grid:
    """Step t of block b is step `b * length + t` of the data. The last block is padded."""

    starts: NDArray[np.intp]
    n: int
    length: int
    rounds: int  # how often to try forgetting before turning to transfer matrices
    map: Map

    @classmethod
    def plan(
        cls, algebra: Scaled, shape: tuple[int, ...], starts: NDArray[np.intp], map: Map
    ) -> "Grid":
        """The quicker grid for log-densities of `shape`. It affects no result beyond rounding."""
        *batch, k, n = shape
        vectors, (overhead, work) = n * math.prod(batch), algebra.cost()
        memory = min(MEMORY, int(np.diff(starts, append=n).max()))
        join = 150 + 3 * k * work  # for each block

        def sweeping(length: int) -> float:
            return length * overhead + vectors * work

        def transferring(length: int) -> float:
            return sweeping(length) + vectors * ((k - 1) * work + join / length) + 30 * overhead

        def odd(length: float) -> int:
            """An odd length keeps a transposition's reads out of each other's cache lines."""
            return min(n, max(int(length), vectors * k // WIDTH)) | 1

        long = odd(math.sqrt(memory * vectors * work / overhead))
        short = odd(max(math.sqrt(vectors * join / overhead / 2), vectors * k * k / WIDTH / 4))
        map = map if vectors * k > long * WIDTH / 2 else in_turn  # threads need long calls
        if transferring(short) + sweeping(short) < sweeping(long) * (1 + 1.5 * memory / long):
            return cls(starts, n, short, 0, map)
        # Mending is given up once it has cost about half as much as the alternative would.
        rounds = max(memory / long, transferring(long) / sweeping(long) / 2)
        return cls(starts, n, long, math.ceil(rounds), map)

    @property
    def width(self) -> int:
        """The number of blocks."""
        return -(-self.n // self.length)

    @functools.cached_property
    def first(self) -> NDArray[np.bool_]:
        """Where a sequence begins, shape (length, width). The padding is one more sequence."""
        return self._flags(np.append(self.starts, self.n))

    @functools.cached_property
    def last(self) -> NDArray[np.bool_]:
        return self._flags(np.append(self.starts, self.n) - 1)

    def _flags(self, steps: NDArray[np.intp]) -> NDArray[np.bool_]:
        flags = np.zeros((self.length, self.width), bool)
        block, t = np.divmod(steps % flags.size, self.length)
        flags[t, block] = True
        return flags

    def tiles(self, function: Callable[[slice, slice], Any], rows: int) -> Any:
        """`function(steps, blocks)` for each of some groups of neighbouring blocks."""
        size = max(64, TILE // (rows * self.length))

        def visit(b: int) -> Any:
            return function(slice(b * self.length, (b + size) * self.length), slice(b, b + size))

        return self.map(visit, range(0, self.width, size))

    def fold(
        self, values: Array, convert: Callable[[Array], tuple[Array, Any]], padding: float
    ) -> tuple[Array, Any]:
        """From shape (..., n) to (length, ..., width), converted on the way while in the cache.

        `convert` returns the new values, and a number of which the sum is returned.
        """
        lead = values.shape[:-1]
        folded = np.empty((self.length, *lead, self.width))

        def fill(steps: slice, blocks: slice) -> Any:
            part, total = convert(values[..., steps])
            target = np.moveaxis(folded[..., blocks], 0, -1)
            whole, rest = divmod(part.shape[-1], self.length)
            cut = whole * self.length
            for row in np.ndindex(lead):
                target[row][:whole] = part[row][:cut].reshape(whole, self.length)
            if rest:
                target[..., whole, :rest], target[..., whole, rest:] = part[..., cut:], padding
            return total

        return folded, sum(self.tiles(fill, values.size // self.n))

    def unfold(self, folded: NDArray[Any], spare: NDArray[Any] | None = None) -> NDArray[Any]:
        """The inverse of `fold`, in the memory of `spare` if that is given."""
        source = np.moveaxis(folded, 0, -1)
        spare = np.empty(source.shape, source.dtype) if spare is None else spare
        values = spare.ravel()[: source.size].reshape(source.shape)
        self.tiles(
            lambda _, blocks: np.copyto(values[..., blocks, :], source[..., blocks, :]),
            source.size // self.n,
        )
        return values.reshape(*source.shape[:-2], -1)[..., : self.n]


@np.errstate(all="ignore")
def recur(grid: Grid, algebra: Scaled, initial: Array, evidence: Array, way: int = 1) -> Array:
    """v[t + way] = (v[t] * evidence[t]) @ transition, with v = `initial` where a sequence begins.

    `evidence` and the result are folded. With `way` -1, time runs backwards.
    """
    # NumPy copies operands that broadcast along rows shorter than its buffer, at thrice the cost.
    np.setbufsize(256)  # until `errstate` ends
    evidence, restarts = evidence[::way], (grid.last if way > 0 else grid.first)[::way]
    any_restart = restarts.max(1).tolist()
    shape, k = evidence.shape[1:], initial.shape[-1]

    def restart(t: int, v: Array) -> None:
        if any_restart[t]:
            v[..., restarts[t].nonzero()[0]] = initial[..., None]

    def advance(t: int, v: Array, out: Array) -> None:
        algebra.step(v, evidence[t], out)
        restart(t, out)

    states = np.empty((grid.length + 1, *shape))
    states[0] = algebra.one
    states[0, ..., min(way, 0)] = initial
    if not settle(advance, states, algebra.agree, grid.rounds, way):
        transfer = np.full((k, *shape), algebra.zero)
        transfer[range(k), ..., range(k), :] = algebra.one
        for t in range(grid.length):
            seen = algebra.times(transfer, evidence[t])
            algebra.push(seen if t % 2 else algebra.rescale(seen, (0, -2)), transfer)
            restart(t, transfer)
        algebra.rescale(transfer, (0, -2))
        matrices = np.moveaxis(transfer, (-1, 0), (0, -2))[::way]
        entries = _join(algebra, initial[..., None, :], np.ascontiguousarray(matrices[:-1]))
        states[0] = np.moveaxis(entries[::way, ..., 0, :], 0, -1)
        sweep(advance, states)
    return states[:-1][::way]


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
        states[0], check = np.roll(states[-1], way, -1), 4
        for t in range(len(states) - 1):
            due = t in (check, len(states) - 2)
            if due:
                old, check = states[t + 1].copy(), check + 6 + check // 4
            advance(t, states[t], states[t + 1])
            if due and agree(states[t + 1], old):
                return True
    return False


def _join(algebra: Scaled, first: Array, matrices: Array) -> Array:
    """first, first @ M[0], first @ M[0] @ M[1], ..., by multiplying the matrices in pairs."""

    def product(left: Array, right: Array) -> Array:
        return algebra.rescale(algebra.product(left, right), (-2, -1))

    vectors = np.empty((len(matrices) + 1, *first.shape))
    vectors[0] = first
    if len(matrices):
        vectors[::2] = _join(algebra, first, product(matrices[:-1:2], matrices[1::2]))
        vectors[1::2] = product(vectors[:-1:2], matrices[::2])
    return vectors
