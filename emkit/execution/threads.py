"""The one loop over chunks, and the threads that share it."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from emkit import tree
from emkit.execution import blas, heap

WAVE = 64  # chunks whose results are held at once while summing


class _Team:
    """The calling thread, and a pool that is made when it is first needed."""

    def __init__(self, workers: int):
        self.workers = workers

    @functools.cached_property
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.workers - 1)


_team = contextvars.ContextVar[_Team | None]("team", default=None)


def map_chunks[C, R](function: Callable[[C], R], chunks: Sequence[C]) -> list[R]:
    """`function` of each chunk, in order, on the threads of the enclosing `threads` block."""
    team = _team.get()
    if team is None or len(chunks) <= 1:
        return [function(chunk) for chunk in chunks]
    results: list[Any] = [None] * len(chunks)
    errors: dict[int, Exception] = {}
    waiting = list(reversed(range(len(chunks))))

    def work() -> None:
        token = _team.set(None)  # the team is busy: a loop within this one runs in series
        try:
            with np.errstate(all="ignore"):
                while True:
                    try:
                        i = waiting.pop()
                    except IndexError:
                        return
                    results[i] = function(chunks[i])
        except Exception as error:
            errors[i] = error
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too
            _team.reset(token)

    def assist() -> None:
        with blas.one_thread():
            work()

    others = [team.pool.submit(assist) for _ in range(min(team.workers, len(chunks)) - 1)]
    try:
        work()
    finally:
        started = [other for other in others if not other.cancel()]
        wait(started)
    for other in started:
        other.result()
    if errors:
        raise errors[min(errors)]  # the one that a single thread would have met
    return results


def fold_chunks[C, R](
    function: Callable[[C], R],
    chunks: Sequence[C],
    combine: Callable[[list[R]], R],
    wave: int = WAVE,
) -> R:
    """`function`'s results, combined in chunk order so that threads cannot change the outcome."""
    parts: list[R] = []
    for i in range(0, len(chunks), wave):
        parts = [combine(parts + map_chunks(function, chunks[i : i + wave]))]
    return parts[0]


def sum_chunks[C, R](function: Callable[[C], R], chunks: Sequence[C]) -> R:
    """The sum of `function`'s trees."""
    return function(chunks[0]) if len(chunks) == 1 else fold_chunks(function, chunks, add_all)


def add_all[R](trees: list[R]) -> R:
    return tree.map(lambda *terms: sum(terms[1:], terms[0]), *trees)


@contextlib.contextmanager
def threads(workers: int | None) -> Iterator[None]:
    """Let the chunk loop use `workers` threads (by default one a core, up to 8), and BLAS one.

    BLAS is held even for one worker, since its own thread count changes its rounding.
    """
    team = _Team(workers or min(os.process_cpu_count() or 1, 8))
    with blas.one_thread(), heap.kept(), _team.set(team if team.workers > 1 else None):
        try:
            yield
        finally:
            if "pool" in vars(team):
                team.pool.shutdown()
