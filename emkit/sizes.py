"""Check sizes, so that a slip is refused before it fills the memory."""

import math
import operator
from typing import Any

from emkit.errors import DataError, ModelCheckError

MOST_CELLS = 200_000_000  # in one array of parameters: 1.6 GB, of which a fit holds several


def whole_number(value: Any, what: str, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{what} must be a whole number from {least} up, not {value!r}.")
    return operator.index(value)


def check_shape(result: Any, shape: tuple[int, ...], what: str) -> None:
    """Of the last axes of what a plug-in returned. `what` names the method and the axes."""
    found = getattr(result, "shape", type(result).__name__)
    if found[-len(shape) :] != shape:
        raise ModelCheckError(f"{what}, here {shape}, but gave {found}.")


def check_size(name: str, shape: tuple[int, ...], remedy: str) -> None:
    if math.prod(shape) > MOST_CELLS:
        raise DataError(
            f"{name} would have shape {shape}, and emkit stops at {MOST_CELLS:,} numbers in one "
            f"array. {remedy}"
        )
