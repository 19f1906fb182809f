"""A progress bar that appears only when the wait is long enough to want one."""

import contextlib
import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

lazy from tqdm.auto import tqdm

DELAY = 2.0  # seconds


@contextlib.contextmanager
def progress_bar(
    wanted: bool | None, unit: str, total: int | None = None
) -> Iterator[Callable[[int], None] | None]:
    """Give a function to call with the count so far, or None if there will be no bar.

    `wanted=None` means after `DELAY`, on a terminal or in a notebook, if tqdm is installed.
    """
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if wanted and not importlib.util.find_spec("tqdm"):
        raise ImportError("progress=True needs tqdm: pip install tqdm")
    if not (watched if wanted is None else wanted):
        yield None
        return
    due = time.monotonic() + (0 if wanted else DELAY)
    bar: Any = None

    def tick(count: int) -> None:
        nonlocal bar, due
        if bar is not None:
            bar.update(count - bar.n)
        elif time.monotonic() >= due:
            due = float("inf")
            if importlib.util.find_spec("tqdm"):
                bar = tqdm(desc="emkit", unit=f" {unit}", total=total, initial=count, leave=False)

    try:
        yield tick
    finally:
        if bar is not None:
            bar.close()
