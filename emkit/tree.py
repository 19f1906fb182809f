"""Map, add and flatten parameters and statistics.

A tree is a number, a numeric array, or a tuple, list, dict, attrs class or dataclass of trees.
Numbers and arrays are its *leaves*. Everything else (None, text, a `static` field) is its
*frame*, which arithmetic carries along unchanged.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray


def static(**options: Any) -> Any:
    """An attrs field that belongs to the frame, such as the origin of some moments."""
    return attrs.field(metadata={"static": True}, **options)


def branch() -> Any:
    """An attrs field that holds any tree. Type checkers want it after an `array` field."""
    return attrs.field()


def array(
    *axes: str, bounds: tuple[float, float] = (-np.inf, np.inf), definite: bool = False
) -> Any:
    """An attrs field that holds a float array.

    `axes` names its axes for printing ("component", "column", ...), and `bounds` is the range of
    its entries. `definite` says that its last two axes hold a positive definite matrix.
    """
    return attrs.field(
        converter=_floats, metadata={"axes": axes, "bounds": bounds, "definite": definite}
    )


def _floats(value: Any) -> NDArray[np.float64]:
    return np.asarray(value, dtype=float)


def is_leaf(node: Any) -> bool:
    if isinstance(node, np.ndarray):
        return node.dtype.kind in "fiub"
    return isinstance(node, float | int | np.number)


@functools.lru_cache(maxsize=512)
def fields(cls: type) -> dict[str, Any]:
    """The metadata of each field of a record class, by name; empty for any other class."""
    if attrs.has(cls):
        return {field.name: field.metadata for field in attrs.fields(cls)}
    if dataclasses.is_dataclass(cls):
        return {field.name: field.metadata for field in dataclasses.fields(cls)}
    return {name: {} for name in getattr(cls, "_fields", ())}


def map[T](function: Callable[..., Any], tree: T, *others: T) -> T:
    """Apply `function` to the matching leaves of several trees. The frame is the first tree's."""
    node: Any = tree
    rest: tuple[Any, ...] = others
    cls: Any = type(node)
    if is_leaf(node):
        node = function(node, *rest)
    elif isinstance(node, tuple | list):
        items = [map(function, *group) for group in zip(node, *rest, strict=True)]
        node = cls(*items) if fields(cls) else cls(items)
    elif isinstance(node, dict):
        node = {key: map(function, item, *(r[key] for r in rest)) for key, item in node.items()}
    elif fields(cls):
        node = object.__new__(cls)  # not cls(...): validators would refuse sums and differences
        for name, metadata in fields(cls).items():
            value = getattr(tree, name)
            if not metadata.get("static"):
                value = map(function, value, *[getattr(other, name) for other in rest])
            object.__setattr__(node, name, value)
    result: T = node
    return result


def walk(tree: Any, path: str = "", metadata: Any = None) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path, value and field metadata of every leaf and every piece of the frame."""
    metadata = metadata or {}
    cls: Any = type(tree)
    dot = f"{path}." if path else ""
    if metadata.get("static") or is_leaf(tree):
        yield path, tree, metadata
    elif record := fields(cls):
        for name, inner in record.items():
            yield from walk(getattr(tree, name), dot + name, inner)
    elif isinstance(tree, dict):
        for key, item in tree.items():
            yield from walk(item, f"{dot}{key}", metadata)
    elif isinstance(tree, tuple | list):
        for index, item in enumerate(tree):
            yield from walk(item, f"{path}[{index}]", metadata)
    else:
        yield path, tree, {"static": True}


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves by path, such as "components.means"."""
    return {path: value for path, value, metadata in walk(tree) if not metadata.get("static")}


def leaves(tree: Any) -> list[Any]:
    return list(named_leaves(tree).values())


def flatten(tree: Any) -> NDArray[np.float64]:
    """All the leaves as one vector."""
    return np.concatenate([np.empty(0), *leaves(tree)], axis=None)


def unflatten[T](like: T, vector: NDArray[np.float64]) -> T:
    """The inverse of `flatten`, for trees that are shaped as `like` is."""
    end = 0

    def fill(leaf: Any) -> Any:
        nonlocal end
        end += np.size(leaf)
        return vector[end - np.size(leaf) : end].reshape(np.shape(leaf))[()]

    return map(fill, like)


def add[T](first: T, second: T) -> T:
    return map(operator.add, first, second)


def blend[T](first: T, second: T, share: Any) -> T:
    """(1 - share) first + share second."""
    return map(lambda a, b: a + share * (b - a), first, second)


def stack[T](trees: Sequence[T]) -> T:
    """One tree whose leaves have a new first axis."""
    return map(lambda *group: np.array(group), *trees)


def take[T](tree: T, index: Any) -> T:
    """Index the first axis of every leaf."""
    return map(lambda leaf: leaf[index], tree)


def same_frame(first: Any, second: Any) -> bool:
    """Whether two trees have the same shapes and frame, so that adding them makes sense."""
    ours, theirs = list(walk(first)), list(walk(second))
    return len(ours) == len(theirs) and all(
        _equal(a, b) if metadata.get("static") else np.shape(a) == np.shape(b)
        for (_, a, metadata), (_, b, _) in zip(ours, theirs, strict=True)
    )


def _equal(first: Any, second: Any) -> bool:
    plain = is_leaf(first) or isinstance(first, str | tuple)
    return first is second or (plain and np.array_equal(first, second))
