"""The limit on a model's size, so that a slip is refused before it fills the memory."""

import math

from emkit.errors import DataError

MOST_CELLS = 200_000_000  # in one array of parameters: 1.6 GB, of which a fit holds several


def check_size(name: str, shape: tuple[int, ...], remedy: str) -> None:
    if math.prod(shape) > MOST_CELLS:
        raise DataError(
            f"{name} would have shape {shape}, and emkit stops at {MOST_CELLS:,} numbers in one "
            f"array. {remedy}"
        )
