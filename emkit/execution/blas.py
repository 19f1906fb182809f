"""Hold BLAS to one thread, whichever threads are fitting at the time.

A library's thread count is either the process's (OpenBLAS with pthreads) or the calling thread's
(MKL). `threadpool_limits` would put a shared count back when the first of two fits ends. Here the
first holder of a count sets it, and the last puts it back.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import get_cached_controller

_lock = threading.Lock()
_scopes: dict[str, str] = {}  # by a library's path; finding one takes an experiment
_held: dict[tuple[str, int | None], tuple[int, int]] = {}  # each count's holders, and its old value


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    loaded = get_cached_controller().lib_controllers  # an import may have brought another BLAS
    with _lock:
        counts = {_count(library): library for library in loaded if library.user_api == "blas"}
        for count, library in counts.items():
            holders, old = _held.get(count) or (0, library.num_threads)
            _held[count] = holders + 1, old
            _set(library, 1)
    try:
        yield
    finally:
        with _lock:
            for count, library in counts.items():
                holders, old = _held.pop(count)
                if holders > 1:
                    _held[count] = holders - 1, old
                elif library.num_threads == 1:  # or else other code has set it since
                    _set(library, old)


def _count(library: Any) -> tuple[str, int | None]:
    """Which count this thread sets: the library's only one, or its own."""
    path = library.filepath
    if path not in _scopes:
        _scopes[path] = library.info(debugging_info=True)["thread_limit_scope"]
    return path, threading.get_ident() if _scopes[path] == "current_thread" else None


def _set(library: Any, n_threads: int) -> None:
    library.set_num_threads(n_threads)
    # The thread that sets OpenBLAS's count owns it until it lets go, and other threads are ignored.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()
