"""Whether emkit's own records make sense. A checksum does not show that: an editor can renew it."""

import types
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from emkit import tree
from emkit.data import Layout
from emkit.protocols import Array
from emkit.storage.classes import is_built_in, public


def check_sense(saved: Any, params: Any, layout: Any) -> None:
    """That a built-in model suits its parameters. Its constructor would believe any `k`."""
    match saved:
        case {"call": str(name), "arguments": dict(arguments)} if name in public():
            if not isinstance(params, get_type_hints(public()[name].m_step)["return"]):
                raise ValueError(f"its parameters are not those of a {name}")
            if not isinstance(layout, Layout):
                raise ValueError("it does not say what the columns were")
            _check_record(layout, {})
            _check_record(params, {"component": arguments["k"]} if "k" in arguments else {})


def _check_record(value: Any, sizes: dict[str, int]) -> None:
    """That each field has its declared type, and axes of one name have one size, as in `sizes`."""
    cls: Any = type(value)
    if not is_built_in(cls):
        return
    for name, hint in get_type_hints(cls).items():
        field, axes = getattr(value, name), tree.fields(cls).get(name, {}).get("axes")
        if not _is(field, hint):
            raise ValueError(f"{name} has the wrong type")
        if axes and field.shape != tuple(map(sizes.setdefault, axes, field.shape or (0,))):
            raise ValueError(f"{name} has the wrong shape, {field.shape}")
        _check_record(field, {})


def _is(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if hint == Array:
        return isinstance(value, np.ndarray) and value.dtype == float
    if origin is types.UnionType:
        return any(_is(value, part) for part in parts)
    if origin is tuple and parts[-1] is ...:
        return isinstance(value, tuple) and all(_is(item, parts[0]) for item in value)
    if hint in (int, float, bool):
        return isinstance(value, int | np.integer | np.bool_ | (int if hint is int else float))
    kind = origin or hint
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)
