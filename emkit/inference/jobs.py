"""Many independent fits, in series or on an executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any, TypeVar

import numpy as np

from emkit import fitting
from emkit.execution.progress import progress_bar
from emkit.result import Fit

J = TypeVar("J")
R = TypeVar("R")


def run_all(
    function: Callable[[J], R], jobs: Sequence[J], executor: Executor | None, progress: bool | None
) -> list[R]:
    """`function` of each job, in order. Jobs carry their own seeds, so the executor is moot."""
    with progress_bar(progress, "fits", len(jobs)) as tick:
        tick = tick or (lambda count: None)
        if executor is None:
            results = []
            for job in jobs:
                results.append(function(job))
                tick(len(results))
            return results
        futures = [executor.submit(function, job) for job in jobs]
        try:
            for count, future in enumerate(as_completed(futures), 1):
                future.result()
                tick(count)
        finally:  # after an error or Ctrl-C, leave nothing queued on the caller's executor
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]


def fit_options(options: dict[str, Any], executor: Executor | None) -> dict[str, Any]:
    """The caller's arguments for each `fit`. An executor's workers already fill the cores."""
    known = fitting.fit.__kwdefaults__ or {}
    for name in options.keys() - known.keys():
        raise TypeError(f"There is no argument {name!r}, here or in emkit.fit.")
    return {"workers": None if executor is None else 1, **options}


def fit_quietly(model: Any, data: Any, seed: int, options: dict[str, Any]) -> Fit:
    """One fit of many. Its status goes into a table, so it shows no bar and gives no warning."""
    return fitting.fit(model, data, rng=seed, **{**options, "progress": False, "warn": False})


def draw_seed(rng: Any) -> int:
    """A whole number that replays `rng`, which is as in SciPy."""
    is_seed = isinstance(rng, int | np.integer)
    return int(rng if is_seed else np.random.default_rng(rng).integers(2**63))


def check_count(name: str, value: Any, least: int) -> None:
    if not (hasattr(value, "__index__") and value >= least):
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
