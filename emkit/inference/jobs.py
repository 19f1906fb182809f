"""Many independent fits, in series or on an executor."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.random import Generator

from emkit import fitting
from emkit.errors import ConvergenceWarning, DataError, DegenerateError
from emkit.execution import Problem
from emkit.execution.problem import computing
from emkit.execution.progress import progress_bar
from emkit.result import Fit

BATCHES = 50

type Replicator = Callable[[Problem], Callable[[Generator], Any]]


@contextlib.contextmanager
def pool(executor: Executor | None, progress: bool | None, total: int | None) -> Iterator[Any]:
    """A `map` that counts fits. Jobs carry their own seeds, so any executor gives the same."""
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(f"executor must be such as ProcessPoolExecutor(4), not {executor!r}.")
    n_done = 0

    def run(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
        """A job is one fit, or a `range` of them."""
        nonlocal n_done
        futures, results = [executor.submit(function, job) for job in jobs] if executor else [], []
        try:
            for i, job in enumerate(jobs):
                results.append(futures[i].result() if futures else function(job))
                n_done += len(job) if isinstance(job, range) else 1
                if tick:
                    tick(n_done)
            return results
        finally:  # after an error or Ctrl-C, leave nothing queued on the caller's executor
            for future in futures:
                future.cancel()

    with progress_bar(progress, "fits", total) as tick:
        yield run


def replicate(
    fit: Fit, make: Replicator, n: int, seed: int, executor: Executor | None, progress: bool | None
) -> tuple[list[Any], list[str]]:
    """The results of `make(problem)(rng)` for n streams, and the reasons of those that failed.

    They go in batches, which share the cost of sending and reading the fit's data.
    """
    size = -(-n // BATCHES)
    batches = [range(i, min(i + size, n)) for i in range(0, n, size)]
    with pool(executor, progress, n) as run:
        parts = run(functools.partial(_batch, fit, make, seed), batches)
    kept, failures = [*part[0] for part in parts], [*part[1] for part in parts]
    if len(kept) < 2:
        raise DegenerateError(f"Only {len(kept)} replicate(s) had a sound fit. {failures[0]}")
    if len(failures) > 0.1 * n:
        warnings.warn(left_out(failures)[0], ConvergenceWarning, stacklevel=3)
    return kept, failures


def _batch(fit: Fit, make: Replicator, seed: int, numbers: range) -> tuple[list[Any], list[str]]:
    kept, failures = [], []
    with computing(fit.model, fit.workers):
        one = make(fit.problem().in_memory("The bootstrap"))
        for number in numbers:
            try:
                kept.append(one(stream(seed, number)))
            except (DegenerateError, DataError) as error:
                failures.append(str(error))
    return kept, failures


def left_out(failures: list[str]) -> list[str]:
    return [f"{len(failures)} replicate(s) left out; the first: {why}" for why in failures[:1]]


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


def stream(seed: int, number: int) -> Generator:
    """One job's randomness: not that of `default_rng(seed)`, which may have made the data."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1 << 31, number)))
