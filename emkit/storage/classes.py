"""The classes that a file may refer to: emkit's own, and those that the caller hands over.

A name in a file is only ever looked up among these. Nothing is imported on its account.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from emkit import families, models, tree

HOMES = ("emkit.models", "emkit.families", "emkit.data.layout")


class Unknown(Exception):
    """The file is sound, but needs something that the caller did not give."""


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith(HOMES)


def is_public(cls: type) -> bool:
    """Whether `cls` is a model, a family or a prior that users can name."""
    return attrs.has(cls) and public().get(cls.__name__) is cls


@functools.cache
def public() -> dict[str, Any]:
    named = {name: getattr(home, name) for home in (models, families) for name in home.__all__}
    return {name: cls for name, cls in named.items() if isinstance(cls, type) and attrs.has(cls)}


@functools.cache
def _built_in_records() -> list[type]:
    homes = [module for name, module in list(sys.modules.items()) if name.startswith(HOMES)]
    found = _records(value for module in homes for value in vars(module).values())
    return [cls for cls in found if is_built_in(cls) and not hasattr(cls, "m_step")]


def _records(values: Iterable[Any]) -> list[type]:
    classes = (value for value in values if isinstance(value, type))
    return list(dict.fromkeys(cls for cls in classes if tree.fields(cls)))


def _within_reach(plugin: Any) -> Iterator[Any]:
    """What the methods of a user's model or family can name, where its records will be."""
    if isinstance(plugin, tuple | list):
        for part in plugin:
            yield from _within_reach(part)
        return
    for cls in type(plugin).__mro__:
        if is_built_in(cls):
            yield from _within_reach(
                [getattr(plugin, name) for name in tree.fields(cls) if name[0] != "_"]
            )
            return
        yield from vars(cls).values()
        for method in filter(inspect.isfunction, vars(cls).values()):
            yield from list(method.__globals__.values())
            for cell in method.__closure__ or ():
                with contextlib.suppress(ValueError):  # a name that is not yet bound
                    yield cell.cell_contents


def _defaults(cls: Any) -> dict[str, Any]:
    """So that a file still loads after its record has gained a field with a default."""
    if not attrs.has(cls):
        return dict(getattr(cls, "_field_defaults", {}))
    given = {field.name: field.default for field in attrs.fields(cls)}
    return {
        name: v for name, v in given.items() if v is not attrs.NOTHING and not hasattr(v, "factory")
    }


class Classes:
    def __init__(self, model: Any, given: Iterable[type]):
        self._own = _records([*given, *_within_reach(model)])
        self._found: dict[Any, type] = {}

    def record(self, name: str, own: bool, values: dict[str, Any]) -> Any:
        """An instance with these fields, made as `tree.map` makes one: with no constructor."""
        key = name, own, frozenset(values)
        cls: Any = self._found.get(key) or self._found.setdefault(key, self._find(*key))
        values = _defaults(cls) | values
        if issubclass(cls, tuple):
            return tuple.__new__(cls, [values[field] for field in tree.fields(cls)])
        record = object.__new__(cls)
        for field, value in values.items():
            object.__setattr__(record, field, value)
        return record

    def _find(self, name: str, own: bool, fields: frozenset[str]) -> type:
        # emkit's own records are known by their fields, so that its classes may be renamed.
        known = self._own if own else _built_in_records()
        alike = [cls for cls in known if tree.fields(cls).keys() == fields]
        able = (cls for cls in known if tree.fields(cls).keys() == fields.union(_defaults(cls)))
        named = [cls for cls in able if cls.__name__ == name]
        if named or (len(alike) == 1 and not own):
            return (named or alike)[0]
        if own:
            raise Unknown(
                f"it holds a {name[:80]!r} with the fields {', '.join(sorted(fields))[:200]}. "
                "Pass that class: emkit.load(path, model, classes=[...])."
            )
        raise Unknown(f"this emkit has no record like its {name[:80]!r}. Upgrade emkit.")
