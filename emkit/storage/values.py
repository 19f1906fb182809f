"""Trees and models to JSON and bytes, and back."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emkit import tree
from emkit.storage.classes import BUILT_IN, NAMES, PUBLIC, make

DTYPES = frozenset(
    np.dtype(name).newbyteorder("<").str
    for name in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
)


class Unknown(Exception):
    """The file is sound, but needs something that the caller did not give."""


class Writer:
    """`encode` gives JSON, and appends the contents of each array to `blob`."""

    def __init__(self) -> None:
        self.blob = bytearray()
        self.plugins: list[Any] = []

    def recipe(self, value: Any) -> Any:
        """A model as the public call that makes it, or as only a name if it is the user's own."""
        cls: Any = type(value)
        if cls in PUBLIC.values():
            fields = [field for field in attrs.fields(cls) if field.init]
            arguments = {f.alias: self.recipe(getattr(value, f.name)) for f in fields}
            return {"call": NAMES[cls], "arguments": arguments}
        if isinstance(value, Mapping):
            return {"dict": [self.recipe(list(pair)) for pair in value.items()]}
        if cls in (tuple, list):
            items = [self.recipe(item) for item in value]
            return items if cls is list else {"tuple": items}
        if value is None or isinstance(value, int | float | str | np.ndarray | np.generic):
            return self.encode(value, "model")
        self.plugins.append(value)
        k = getattr(value, "k", None)  # but no other attribute: they may hold the training data
        return {"plugin": cls.__name__} | ({"k": k} if type(k) is int else {})

    def encode(self, value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiubc":
            return self._array(value, place)
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        cls: Any = type(value)
        if names := tree.fields(cls):
            inner = {name: self.encode(getattr(value, name), f"{place}.{name}") for name in names}
            kind = {"record": NAMES[cls]} if cls in NAMES else {"class": cls.__name__}
            return kind | {"fields": inner}
        if isinstance(value, Mapping):
            return {"dict": [self.encode(list(pair), place) for pair in value.items()]}
        if isinstance(value, tuple | list):
            items = [self.encode(item, place) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            items = self.encode(value.ravel().tolist(), place)
            return {"cells": items, "shape": list(value.shape), "text": value.dtype.kind == "U"}
        raise TypeError(
            f"{place} holds a {cls.__name__}, which cannot be saved. Use numbers, arrays, text, "
            "tuples, lists, dicts, attrs classes or dataclasses."
        )

    def _array(self, value: Any, place: str) -> Any:
        dtype, start = value.dtype.newbyteorder("<"), len(self.blob)
        if dtype.str not in DTYPES:
            raise TypeError(f"{place} has dtype {value.dtype}, which cannot be saved.")
        # A product's rounding depends on its factors' order in memory, so that is kept too.
        order: Any = "F" if value.ndim > 1 and value.flags.fnc else "C"
        self.blob += np.asarray(value, dtype).tobytes(order)
        shape = list(value.shape) if isinstance(value, np.ndarray) else None
        return {"array": dtype.str, "shape": shape, "order": order, "start": start}


class Reader:
    """The inverse of `Writer`. `classes` are the user's own records."""

    def __init__(self, blob: memoryview, classes: Sequence[type]):
        self.blob, self.classes, self._left = blob, classes, len(blob)

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"call": str(name), "arguments": dict(arguments)}:
                return self._call(name, self._each(arguments))
            case {"plugin": str(name)}:
                remedy = "Pass the model: emkit.load(path, model)."
                raise Unknown(f"it was fitted with {name[:80]!r}, which is not emkit's. {remedy}")
            case {"record": str(name), "fields": dict(fields)}:
                if name not in BUILT_IN or fields.keys() != tree.fields(BUILT_IN[name]).keys():
                    raise _newer(name)
                return make(BUILT_IN[name], self._each(fields))
            case {"class": str(name), "fields": dict(fields)}:
                return make(self._own_class(name, fields), self._each(fields))
            case {"array": str(dtype), "shape": shape, "order": order, "start": int(start)}:
                return self._array(dtype, shape, order, start)
            case {"cells": list(items), "shape": list(shape), "text": bool(text)}:
                cells = np.fromiter(self.decode(items), object, len(items)).reshape(shape)
                if text and len(items) * max(map(len, items), default=0) > 1 << 26:
                    raise ValueError("an array of text is too large")
                return cells.astype(str) if text else cells
        raise ValueError("it holds a value of an unknown kind")

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}

    def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        """A public constructor checks these arguments as it checks a user's."""
        if name not in PUBLIC or arguments.keys() - inspect.signature(PUBLIC[name]).parameters:
            raise _newer(name)
        if arguments.get("k", 0) > len(self.blob):
            raise ValueError("its model has more components than the file has room for")
        return PUBLIC[name](**arguments)

    def _own_class(self, name: str, fields: dict[str, Any]) -> type:
        for cls in self.classes:
            if cls.__name__ == name and tree.fields(cls).keys() == fields.keys():
                return cls
        raise Unknown(
            f"it holds a {name[:80]!r} with the fields {', '.join(fields)[:200]}. "
            "Pass that class: emkit.load(path, model, classes=[...])."
        )

    def _array(self, dtype: str, shape: Any, order: Any, start: int) -> Any:
        sizes = [] if shape is None else shape
        fits = len(sizes) <= 32 and all(type(n) is int and 0 <= n < 1 << 31 for n in sizes)
        if dtype not in DTYPES or order not in ("C", "F") or not fits or isinstance(start, bool):
            raise ValueError("an array has an impossible type or shape")
        # No byte serves twice, so all the arrays together are no larger than the file.
        size = math.prod(sizes) * np.dtype(dtype).itemsize
        self._left -= size
        hollow = math.prod(n or 1 for n in sizes) > max(size, 1 << 20)
        if self._left < 0 or hollow or not 0 <= start <= len(self.blob) - size:
            raise ValueError(f"an array of shape {tuple(sizes)} does not fit in the file")
        flat = np.frombuffer(self.blob[start : start + size], dtype).astype(dtype[1:])
        return flat[0] if shape is None else flat.reshape(sizes, order=order)


def _newer(name: str) -> Unknown:
    return Unknown(f"this emkit has nothing like its {name[:80]!r}. Upgrade emkit.")
