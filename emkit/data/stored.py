"""Tell data that should stay where it is, in a file or on a cluster, from data in memory."""

import math
import mmap
from typing import Any

import numpy as np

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
