"""Keep the memory of one chunk for the next.

glibc hands large freed blocks back to the system, and a chunk's arrays would then be paged in
afresh on every pass, at up to five times the cost. See mallopt(3).
"""

import ctypes
import os
import sys

import numpy as np

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGE, DEFAULT = 30 << 20, 128 << 10


def raise_thresholds() -> None:
    """Freeing one large block does it, for good, unless the environment has fixed them."""
    np.empty(LARGE, np.uint8)


def override_environment(active: bool) -> None:
    """Dask's workers do fix them. Raise them while a task runs, and then put them back."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if trim.isdigit() and sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        mmap = int(os.environ.get("MALLOC_MMAP_THRESHOLD_", DEFAULT))
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE if active else int(trim))
        libc.mallopt(M_MMAP_THRESHOLD, LARGE if active else mmap)
