"""A model in a file: the public call that makes it, or only a name if it is the user's own."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from emkit.storage.classes import Unknown, is_public, public
from emkit.storage.values import Reader, Writer


def recipe(value: Any, writer: Writer) -> Any:
    cls = type(value)
    if is_public(cls):
        fields = [field for field in attrs.fields(cls) if field.init]
        arguments = {f.alias: recipe(getattr(value, f.name), writer) for f in fields}
        return {"call": cls.__name__, "arguments": arguments}
    if isinstance(value, dict):
        pairs = [[writer.encode(key, "model"), recipe(item, writer)] for key, item in value.items()]
        return {"dict": pairs}
    if cls in (tuple, list):
        items = [recipe(item, writer) for item in value]
        return items if cls is list else {"tuple": items}
    if value is None or isinstance(value, int | float | str | np.ndarray | np.generic):
        return writer.encode(value, "model")
    return {"plugin": cls.__name__}  # without its attributes, which may hold the training data


class ModelReader(Reader):
    """Also reads recipes. The constructors check their arguments as they check a user's."""

    def decode(self, node: Any) -> Any:
        match node:
            case {"call": str(name), "arguments": dict(arguments)}:
                return public()[name](**{key: self.decode(item) for key, item in arguments.items()})
        return super().decode(node)


def check_built_in(saved: Any) -> None:
    """That emkit can make the model by itself."""
    match saved:
        case {"plugin": str(name)}:
            remedy = "Pass the model: emkit.load(path, model)."
            raise Unknown(f"it was fitted with {name[:80]!r}, which is not emkit's own. {remedy}")
        case {"call": str(name)} if name not in public():
            raise Unknown(f"this emkit has no {name[:80]!r}. Upgrade emkit.")
        case dict() | list():
            for part in saved.values() if isinstance(saved, dict) else saved:
                check_built_in(part)


def differences(saved: Any, given: Any) -> Iterator[str]:
    """Where two recipes disagree. Arguments that only one has came with another version."""
    match saved, given:
        case {"call": name, "arguments": dict(ours)}, {"call": other, "arguments": theirs} if (
            name == other
        ):
            for key in ours.keys() & theirs.keys():
                yield from (f"{key}: {found}" for found in differences(ours[key], theirs[key]))
        case _ if saved != given:
            yield f"{_brief(saved)} was saved, and {_brief(given)} given"


def _brief(node: Any) -> str:
    return str(node.get("call") or node.get("plugin") or node if isinstance(node, dict) else node)[
        :80
    ]
