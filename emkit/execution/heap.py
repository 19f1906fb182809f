"""Keep the memory of one chunk for the next.

glibc hands large freed blocks back to the system, and a chunk's arrays would then be paged in
afresh on every pass. That doubles the time of an E-step in a new process, and triples it on a Dask
worker. See mallopt(3).
"""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator

import numpy as np

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGE, DEFAULT = 30 << 20, 128 << 10
_lock, _users = threading.Lock(), list[None]()


@contextlib.contextmanager
def kept() -> Iterator[None]:
    _raise_thresholds()
    _users.append(None)
    _override_environment()
    try:
        yield
    finally:
        _users.pop()
        _override_environment()


@functools.cache
def _raise_thresholds() -> None:
    """Freeing one large block does it, for good, unless the environment has fixed them."""
    np.empty(LARGE, np.uint8)


def _override_environment() -> None:
    """Dask's workers do fix them. Raise them while any task runs, and then put them back."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if trim.isdigit() and sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        mmap = int(os.environ.get("MALLOC_MMAP_THRESHOLD_") or str(DEFAULT), 0)
        with _lock:
            libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE if _users else int(trim))
            libc.mallopt(M_MMAP_THRESHOLD, LARGE if _users else mmap)
