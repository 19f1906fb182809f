"""Trees to JSON and bytes, and back."""

import math
from typing import Any

import numpy as np

from emkit import tree
from emkit.storage.classes import Classes, is_built_in

DTYPES = frozenset(
    np.dtype(name).newbyteorder("<").str
    for name in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
)


class Writer:
    """`encode` gives JSON, and appends the contents of each array to `blob`."""

    def __init__(self) -> None:
        self.blob = bytearray()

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
            return {"record": cls.__name__, "own": not is_built_in(cls), "fields": inner}
        if isinstance(value, dict):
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
    """The inverse of `Writer`. It raises ValueError or TypeError for what that cannot give."""

    def __init__(self, blob: memoryview, classes: Classes):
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
            case {"record": str(name), "own": bool(own), "fields": dict(fields)}:
                values = {key: self.decode(item) for key, item in fields.items()}
                return self.classes.record(name, own, values)
            case {"array": str(dtype), "shape": shape, "order": order, "start": int(start)}:
                return self._array(dtype, shape, order, start)
            case {"cells": list(items), "shape": list(shape), "text": bool(text)}:
                cells = np.fromiter(self.decode(items), object, len(items)).reshape(shape)
                if text and len(items) * max(map(len, items), default=0) > 1 << 26:
                    raise ValueError("an array of text is too large")
                return cells.astype(str) if text else cells
        raise ValueError("it holds a value of an unknown kind")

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
