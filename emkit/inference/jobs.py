"""Many independent fits, in series or on an executor."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future, as_completed
from typing import Any, TypeVar

import numpy as np

from emkit import fitting
from emkit.execution.progress import progress_bar
from emkit.result import Fit

J = TypeVar("J")
R = TypeVar("R")

BATCHES = 100


def run_all(
    function: Callable[[J], R],
    jobs: Sequence[J],
    executor: Executor | None,
    progress: bool | None,
    sizes: Sequence[int] | None = None,
) -> list[R]:
    """`function` of each job, in order. `sizes` tells the progress bar how many fits each holds.

    Jobs carry their own seeds, so the results do not depend on the executor.
    """
    sizes = sizes or [1] * len(jobs)
    results: dict[int, R] = {}
    futures: dict[Future[R], int] = {}
    finished: Iterable[tuple[int, R]]
    with progress_bar(progress, "fits", sum(sizes)) as tick:
        try:
            if executor is None:
                finished = enumerate(map(function, jobs))
            else:
                futures.update((executor.submit(function, job), i) for i, job in enumerate(jobs))
                finished = ((futures[f], f.result()) for f in as_completed(futures))
            done = 0
            for i, result in finished:
                results[i], done = result, done + sizes[i]
                if tick:
                    tick(done)
        finally:  # after an error or Ctrl-C, leave nothing queued on the caller's executor
            for future in futures:
                future.cancel()
    return [results[i] for i in range(len(jobs))]


def run_batched(
    function: Callable[[range], list[R]], n: int, executor: Executor | None, progress: bool | None
) -> list[R]:
    """The results for 0 to n - 1, in batches that share the cost of sending and reading data."""
    size = -(-n // BATCHES)
    batches = [range(i, min(i + size, n)) for i in range(0, n, size)]
    parts = run_all(function, batches, executor, progress, [len(batch) for batch in batches])
    return [result for part in parts for result in part]


def fit_options(options: dict[str, Any], executor: Executor | None) -> dict[str, Any]:
    """The caller's arguments for each `fit`. An executor's workers already fill the cores."""
    known = fitting.fit.__kwdefaults__ or {}
    for name in options.keys() - known.keys():
        raise TypeError(f"There is no argument {name!r}, here or in emkit.fit.")
    return {"workers": None if executor is None else 1, **options}


def fit_quietly(model: Any, data: Any, seed: int, options: dict[str, Any]) -> Fit:
    """One fit of many. Its status goes into a table, so it shows no bar and gives no warning."""
    return fitting.fit(model, data, rng=seed, **{**options, "progress": False, "warn": False})


def stream(seed: int, number: int) -> np.random.Generator:
    """One job's randomness: not that of `default_rng(seed)`, which may have made the data."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1 << 31, number)))


def check_count(name: str, value: Any, least: int) -> None:
    if not (hasattr(value, "__index__") and value >= least):
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
