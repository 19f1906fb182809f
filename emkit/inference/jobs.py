"""Many independent fits, in series or on an executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from emkit import fitting
from emkit.execution.progress import progress_bar
from emkit.result import Fit

BATCHES = 100


class Pool:
    """Runs jobs, and counts their fits. Jobs carry their own seeds, so any executor will do."""

    def __init__(self, executor: Executor | None, tick: Callable[[int], None] | None):
        if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
            raise TypeError(f"executor must be such as ProcessPoolExecutor(4), not {executor!r}.")
        self.executor, self.tick, self.n_done = executor, tick, 0

    def map[J, R](self, function: Callable[[J], R], jobs: Sequence[J]) -> list[R]:
        """`function` of each job, in order. A job is one fit, or a `range` of them."""
        futures: list[Future[R]] = []
        try:
            if self.executor is not None:
                futures.extend(self.executor.submit(function, job) for job in jobs)
            results = []
            for i, job in enumerate(jobs):
                results.append(futures[i].result() if futures else function(job))
                self.n_done += len(job) if isinstance(job, range) else 1
                if self.tick:
                    self.tick(self.n_done)
            return results
        finally:  # after an error or Ctrl-C, leave nothing queued on the caller's executor
            for future in futures:
                future.cancel()


def run_batched[R](
    function: Callable[[range], list[R]], n: int, executor: Executor | None, progress: bool | None
) -> list[R]:
    """The results for 0 to n - 1, in batches that share the cost of sending and reading data."""
    size = -(-n // BATCHES)
    batches = [range(i, min(i + size, n)) for i in range(0, n, size)]
    with progress_bar(progress, "fits", n) as tick:
        return [result for part in Pool(executor, tick).map(function, batches) for result in part]


def fit_options(options: dict[str, Any], executor: Executor | None) -> dict[str, Any]:
    """The caller's arguments for each `fit`. An executor's workers already fill the cores."""
    known = fitting.fit.__kwdefaults__ or {}
    for name in options.keys() - known.keys():
        hint = " Pass executor=ProcessPoolExecutor(n)." * (name == "n_jobs")
        raise TypeError(f"There is no argument {name!r}, here or in emkit.fit.{hint}")
    return {"workers": None if executor is None else 1, **options}


def fit_quietly(model: Any, data: Any, seed: int, options: dict[str, Any]) -> Fit:
    """One fit of many. Its status goes into a table, so it shows no bar and gives no warning."""
    return fitting.fit(model, data, rng=seed, **{**options, "progress": False, "warn": False})


def stream(seed: int, number: int) -> np.random.Generator:
    """One job's randomness: not that of `default_rng(seed)`, which may have made the data."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1 << 31, number)))
