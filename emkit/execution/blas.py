"""Hold BLAS to one thread, whichever threads are fitting at the time.

A library's thread count is either the process's (OpenBLAS with pthreads) or the calling thread's
(MKL), and threadpoolctl sets whichever it is. The first holder of a count sets it, and the last
puts it back.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_known: dict[str, tuple[Any, bool]] = {}  # by path: a library, and whether threads share its count
_held: dict[tuple[Any, int | None], tuple[int, int]] = {}  # each count's holders, and its old value


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _lock:
        _discover(len(sys.modules))  # an import may have brought another BLAS, as SciPy's does
        me = threading.get_ident()
        counts = [(library, None if shared else me) for library, shared in _known.values()]
        for count in counts:
            holders, old = _held.get(count) or (0, count[0].num_threads)
            _held[count] = holders + 1, old
            _set(count[0], 1)
    try:
        yield
    finally:
        with _lock:
            for count in counts:
                holders, old = _held.pop(count)
                if holders > 1:
                    _held[count] = holders - 1, old
                else:
                    _set(count[0], old)


def _set(library: Any, n_threads: int) -> None:
    library.set_num_threads(n_threads)
    # In recent threadpoolctl, the thread that sets OpenBLAS's count owns it until it lets go, and
    # other threads are ignored. But a count is put back by whichever fit ends last.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


@functools.lru_cache(maxsize=1)
def _discover(n_modules: int) -> None:
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if library.filepath not in _known:
            _known[library.filepath] = library, _is_shared(library)


def _is_shared(library: Any) -> bool:
    """Whether a count that another thread sets holds in this one, or is not its to set."""
    old = library.num_threads
    new = 2 if old == 1 else 1
    with ThreadPoolExecutor(1) as other:
        other.submit(_set, library, new).result()
        if other.submit(library.get_num_threads).result() != new:
            return True
    if shared := bool(library.num_threads == new):
        _set(library, old)
    return shared
