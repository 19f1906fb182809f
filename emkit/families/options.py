"""Parameters held at given values, and what else the built-in families share."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import tree
from emkit.protocols import Array

type Fixed = dict[str, Any] | None


def fixed_field(params: type, *names: str) -> Any:
    """The option `fixed={"field": values}`, for the arrays of `params` or those in `names`.

    The values broadcast to the field's shape, and NaN leaves an entry free.
    """
    fields = {name: meta for name, meta in tree.fields(params).items() if "bounds" in meta}
    allowed = names or tuple(fields)

    def convert(given: Any) -> Fixed:
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"fixed must be a dict, such as {{{allowed[0]!r}: values}}.")
        fixed = {}
        for name, value in (given or {}).items():
            if name not in allowed:
                raise ValueError(
                    f"fixed has {name!r}, but takes only {', '.join(allowed)} here. A family and "
                    "its model each take their own `fixed`."
                )
            values, (low, high) = numbers(value, f"fixed: {name}"), fields[name]["bounds"]
            if (np.isinf(values) | (values < low) | (values > high)).any():
                rule = f"finite, from {low:g} to {high:g}, or NaN where free"
                raise ValueError(f"fixed: {name} must be {rule}.")
            fixed[name] = values.tolist()  # a copy, which prints and compares as plain data
        return fixed or None

    def text(fixed: Fixed) -> str:  # to compare by, since NaN differs from itself
        return repr(sorted((fixed or {}).items()))

    return attrs.field(default=None, kw_only=True, eq=text, hash=False, converter=convert)


def numbers(value: Any, what: str) -> Array:
    try:
        return np.asarray(value, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{what} must be a number or an array of them, not {value!r}.") from None


def setting(value: Any) -> Any:
    """Finite numbers, or None, as plain data that prints and compares."""
    if value is not None and not np.isfinite(numbers(value, "A setting")).all():
        raise ValueError(f"A setting must be finite, not {value!r}.")
    return None if value is None else numbers(value, "A setting").tolist()


def spread(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """`value` broadcast to `shape`, or an error that names `what`."""
    try:
        return np.broadcast_to(np.asarray(value, dtype=float), shape)
    except ValueError:
        raise ValueError(f"{what} has shape {np.shape(value)}; it must be {shape}.") from None


def held(fixed: Fixed, name: str, like: Array) -> Array:
    """The fixed values of one field, shaped as `like` is, with NaN where it is free."""
    return spread((fixed or {}).get(name, np.nan), like.shape, f"fixed: {name}")


def free(fixed: Fixed, name: str, like: Array) -> NDArray[np.bool_]:
    return np.isnan(held(fixed, name, like))


def hold[P](fixed: Fixed, params: P) -> P:
    """`params` with the fixed values put in.

    That is the constrained maximum only if the other entries were estimated given those values.
    """
    record: Any = params
    for name in fixed or ():
        values = held(fixed, name, getattr(record, name))
        values = np.where(np.isnan(values), getattr(record, name), values)
        record = attrs.evolve(record, **{name: values})
    result: P = record
    return result


def n_free(fixed: Fixed, params: Any) -> int:
    return sum(int(free(fixed, *item).sum()) for item in tree.named_leaves(params).items())


def treats_alike(prior: Any, fixed: Fixed, inner: int = 0) -> bool:
    """Whether components can swap places. The last `inner` axes lie within one component."""
    values = [*(fixed or {}).values(), *(attrs.astuple(prior) if prior else ())]
    arrays = [np.asarray(value) for value in values if np.ndim(value) > inner]
    return all(np.array_equal(a, np.roll(a, 1, 0), equal_nan=True) for a in arrays)


def brief(self: Any) -> str:
    """A `__repr__` for attrs classes that leaves out the options at their defaults."""
    fields = [field for field in attrs.fields(type(self)) if field.init and field.repr]
    pairs = [(field, getattr(self, field.name)) for field in fields]
    shown = [f"{f.name}={value!r}" for f, value in pairs if repr(value) != repr(f.default)]
    return f"{type(self).__name__}({', '.join(shown)})"
