"""Check the parameters that a user gives a model as a start."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emkit import tree
from emkit.errors import DataError
from emkit.protocols import Array


def read_start(template: Any, start: Any) -> Any:
    """`start`, parameters or a dict of their fields, within bounds and shaped as `template` is."""
    wanted = {path: (leaf, meta) for path, leaf, meta in tree.walk(template)}
    wanted = {path: pair for path, pair in wanted.items() if not pair[1].get("static")}
    if isinstance(start, Mapping):
        short = {path.removeprefix("components."): path for path in wanted}
        given: dict[Any, Any] = {short.get(key, key): value for key, value in start.items()}
    elif isinstance(start, type(template)):
        given = tree.named_leaves(start)
    else:
        raise DataError(
            f"start must be a {type(template).__name__}, a dict of its fields, or a strategy "
            f"from emkit.starts (Partition takes labels), not a {type(start).__name__}."
        )
    for path in given.keys() - wanted.keys():
        raise DataError(f"start has {path!r}, but this model has {', '.join(wanted)}.")
    values = [_shaped(path, given.get(path, pair[0]), *pair) for path, pair in wanted.items()]
    return tree.unflatten(template, np.concatenate(values, axis=None))


def _shaped(path: str, value: Any, like: Any, metadata: Any) -> Array:
    try:
        array: Array = np.asarray(value, dtype=float)
    except TypeError, ValueError:
        raise DataError(f"start: {path} must be numbers of shape {np.shape(like)}.") from None
    if np.squeeze(array).shape != np.squeeze(like).shape:
        raise DataError(f"start: {path} has shape {array.shape}; it must be {np.shape(like)}.")
    low, high = metadata.get("bounds", (-np.inf, np.inf))
    if not (np.isfinite(array) & (low <= array) & (array <= high)).all():
        raise DataError(f"start: {path} must be finite, from {low:g} to {high:g}.")
    return array
