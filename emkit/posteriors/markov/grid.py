"""The sequences, end to end, cut into equal blocks that advance side by side.

A recursion over n steps then takes far fewer than n NumPy calls.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit.protocols import Array

type Map = Callable[[Callable[[Any], Any], Sequence[Any]], Any]  # like `map`, but eager

TILE = 1 << 17  # floats that are transposed at a time
MEMORY = 64  # steps within which a chain is expected to forget where it began
AGREEMENT = 1e-13  # two vectors this close, entry by entry, differ by rounding alone
LOWEST = np.finfo(float).min  # subtracted in place of -inf, which would give NaN


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


def unbuffer() -> None:
    """NumPy copies operands that broadcast along rows shorter than its buffer, at thrice the cost.

    This lasts until the enclosing `np.errstate` ends.
    """
    np.setbufsize(256)


def relative(log_density: Array) -> tuple[Array, Any]:
    """Log-densities less each step's largest, and the sum of those."""
    top = np.maximum.reduce(log_density, -2, keepdims=True, initial=LOWEST)
    return log_density - top, np.add.reduce(top, (-2, -1))


@attrs.frozen(eq=False)
class Grid:
    """Step t of block b is step `b * length + t` of the data. The last block is padded."""

    starts: NDArray[np.intp]
    n: int
    length: int
    map: Map

    @classmethod
    def of(cls, starts: NDArray[np.intp], n: int, length: float, map: Map) -> Grid:
        """Blocks of about `length`, which affects no result beyond rounding.

        Sequences of one length are not cut, so that no block waits for its neighbour. Otherwise an
        odd length keeps a transposition's reads out of each other's cache lines.
        """
        period = int(np.gcd.reduce(starts))
        if 1 < period <= 8 * length and n >= 64 * period:
            return cls(starts, n, period * max(round(length / period), 1), map)
        return cls(starts, n, min(n, int(length)) | 1, map)

    @property
    def width(self) -> int:
        """The number of blocks."""
        return -(-self.n // self.length)

    def restarts(self, way: int = 1) -> dict[int, NDArray[np.intp]]:
        """For some steps t, the blocks in which a sequence begins there; or with `way` -1, ends.

        The padding is one more sequence.
        """
        steps = np.append(self.starts, self.n) + min(way, 0)
        blocks, times = np.divmod(steps % (self.length * self.width), self.length)
        order = times.astype(np.min_scalar_type(self.length)).argsort(kind="stable")
        blocks, spans = blocks[order], pairwise([0, *np.bincount(times).cumsum().tolist()])
        return {t: blocks[i:j] for t, (i, j) in enumerate(spans) if j > i}

    def _tiles(self, function: Callable[[slice, slice], Any], rows: int) -> Any:
        """`function(steps, blocks)` for each of some groups of neighbouring blocks."""
        size = max(16, TILE // (rows * self.length))

        def visit(b: int) -> Any:
            return function(slice(b * self.length, (b + size) * self.length), slice(b, b + size))

        return self.map(visit, range(0, self.width, size))

    def fold(
        self, values: Array, convert: Callable[[Array], tuple[Array, Any]], padding: float
    ) -> tuple[Array, Any]:
        """From shape (..., n) to (length, ..., width), converted on the way while in the cache.

        `convert` returns the new values, and a number of which the sum is returned.
        """
        rows = values.size // self.n
        folded = np.empty((self.length, rows, self.width))

        def fill(steps: slice, blocks: slice) -> Any:
            part, total = convert(values[..., steps])
            part, target = part.reshape(rows, -1), folded[..., blocks].transpose(1, 2, 0)
            whole, rest = divmod(part.shape[-1], self.length)
            cut = whole * self.length
            group = max(1, TILE // 8 // part.shape[-1])
            for i in range(0, rows, group):
                source = part[i : i + group, :cut]
                target[i : i + group, :whole] = source.reshape(len(source), whole, self.length)
            if rest:
                target[:, whole, :rest], target[:, whole, rest:] = part[:, cut:], padding
            return total

        total = sum(self._tiles(fill, rows))
        return folded.reshape(self.length, *values.shape[:-1], self.width), total

    def unfold(self, folded: NDArray[Any], spare: NDArray[Any] | None = None) -> NDArray[Any]:
        """The inverse of `fold`, in the memory of `spare` if that is given."""
        source = folded.transpose(*range(1, folded.ndim), 0)
        spare = np.empty(source.shape, source.dtype) if spare is None else spare
        values = spare.reshape(source.shape)
        self._tiles(
            lambda _, blocks: np.copyto(values[..., blocks, :], source[..., blocks, :]),
            source.size // self.n,
        )
        return values.reshape(*source.shape[:-2], -1)[..., : self.n]
