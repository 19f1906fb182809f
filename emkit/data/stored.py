"""Data that should stay where it is, in a mapped file or on a cluster."""

import math
import mmap
from typing import Any, Self

import numpy as np

from emkit.data.rows import Rows
from emkit.errors import DataError

BLOCK_CELLS = 1 << 19  # 4 MB as float64
BLOCK_ROWS = 4096  # the fewest rows that repay the cost of preparing a block


def block_size(shape: tuple[int, ...]) -> int:
    """How many rows of a table of this shape to read at once."""
    return max(BLOCK_CELLS // max(math.prod(shape[1:]), 1), BLOCK_ROWS)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "to_delayed")


def is_mapped(data: Any) -> bool:
    """Whether `data` is a memory-mapped array, or a view of one, longer than a few blocks."""
    if not (isinstance(data, np.ndarray) and data.ndim and len(data) > 4 * block_size(data.shape)):
        return False
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return isinstance(data, mmap.mmap)


def is_stored(data: Any) -> bool:
    return is_mapped(data) or is_dask(data)


class UnreadRows(Rows):
    """The arguments of `Rows`, kept as they are so that a fit can read them block by block.

    Any other use reads them all, and leaves an ordinary `Rows`.
    """

    def __init__(self, x: Any, **extras: Any):
        self.given = {"x": x} | {name: v for name, v in extras.items() if v is not None}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.load(), name)

    def __repr__(self) -> str:
        return f"Rows({', '.join(self.given)}; not yet read)"

    def replace(self, **changes: Any) -> Self:
        return self.load().replace(**changes)

    def load(self) -> Self:
        rows = object.__new__(Rows)
        Rows.__init__(rows, **self.given)
        self.__dict__, self.__class__ = rows.__dict__, Rows  # type: ignore[assignment]
        return self

    def per_row(self) -> dict[str, Any]:
        """The arguments that have an entry for each row, which leaves out `trials=10`."""
        given = self.given.items()
        return {name: v for name, v in given if hasattr(v, "__len__") and getattr(v, "ndim", True)}

    def check_lengths(self, n: int) -> None:
        for name, value in self.per_row().items():
            if len(value) != n:
                raise DataError(
                    f"{name} has shape {np.shape(value)}, but x has {n} rows. "
                    "Give one entry for each row."
                )
