"""Tables of mixed types: a family for each group of columns."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError
from emkit.families import support
from emkit.families.composite import Composite, Part, Ready, draw
from emkit.families.kernel import as_family
from emkit.protocols import Array

type Columns = tuple[str | int, ...]


def _columns(given: Any) -> Columns:
    names = given if isinstance(given, tuple | list | range) else [given]
    return tuple(name if isinstance(name, str) else int(name) for name in names)


def _key(columns: Any) -> str:
    return ", ".join(map(str, _columns(columns)))


def _as_pairs(given: Any) -> tuple[tuple[Columns, Any], ...]:
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError('Product takes a dict, such as {("a", "b"): Gaussian(), "c": Poisson()}.')
    return tuple((_columns(columns), family) for columns, family in pairs)


@attrs.frozen(eq=False)
class ProductParams:
    """Each part's parameters. Index it as the `Product` was keyed: `params["a", "b"].means`."""

    parts: dict[str, Any]
    places: tuple[tuple[int, ...], ...] = tree.static(default=(), repr=False)

    def __getitem__(self, columns: Any) -> Any:
        return self.parts[_key(columns)]


@attrs.frozen(slots=False)
class Product(Composite):
    """Groups of columns that are independent given the component, each with its own family.

    Parameters
    ----------
    parts : dict
        From a column, or a tuple of columns, to its family. A column is a name or a position, and
        each stands in exactly one part.
    """

    parts: tuple[tuple[Columns, Any], ...] = attrs.field(converter=_as_pairs)
    takes_text: ClassVar[bool] = True

    @functools.cached_property
    def _by_key(self) -> dict[str, Any]:
        return {_key(columns): as_family(family) for columns, family in self.parts}

    @property
    def _families(self) -> list[Any]:  # type: ignore[override]
        return list(self._by_key.values())

    @property
    def broadcasts(self) -> bool:
        return self._all("broadcasts")

    @property
    def exchangeable(self) -> bool:
        return self._all("exchangeable", True)

    def _places(self, rows: Rows) -> dict[str, tuple[int, ...]]:
        """Each part's positions in `rows`, less any columns that the fit has left out."""
        given = rows.given_columns
        owner: dict[str | int, str] = {}
        for columns, _ in self.parts:
            for name in columns:
                name = str(name) if str(name) in given else name  # a frame's labels may be numbers
                if name not in (range(len(given)) if isinstance(name, int) else given):
                    raise DataError(f"x lacks column {name!r}, which the Product names. Add it.")
                column = given[name] if isinstance(name, int) else name
                if column in owner:
                    raise DataError(f"Column {column!r} is twice in the Product. Name it once.")
                owner[column] = _key(columns)
        for column in given:
            if column not in owner:
                raise DataError(f"x, column {column!r} has no family. Give it one, or drop it.")
        places: dict[str, tuple[int, ...]] = {}
        position = {column: j for j, column in enumerate(rows.columns)}
        for column, key in owner.items():
            if column in position:
                places[key] = (*places.get(key, ()), position[column])
        return places

    def _parts(self, rows: Rows) -> list[Part]:
        frame = rows.frame or {key: (place, None) for key, place in self._places(rows).items()}
        parts = []
        for key, (place, own) in frame.items():
            view, columns = rows.select(place).replace(frame=own), np.array(place)
            parts.append(Part(self._by_key[key], view, columns, slice(None), f"parts.{key}"))
        return parts

    def _pairs(self, params: ProductParams) -> list[tuple[Any, Any]]:
        return [(self._by_key[key], part) for key, part in params.parts.items()]

    def _joined(self, parts: list[Any], like: ProductParams) -> ProductParams:
        return ProductParams(dict(zip(like.parts, parts, strict=True)), like.places)

    def survey(self, rows: Rows) -> dict[str, tuple[tuple[int, ...], Any]]:
        return {
            key: (place, support.ask(self._by_key[key], "survey", None, rows.select(place)))
            for key, place in self._places(rows).items()
        }

    def init(self, rows: Rows, k: int) -> ProductParams:
        own = [part.family.init(part.rows, k) for part in self._parts(rows)]
        places = tuple(place for place, _ in rows.frame.values())
        return ProductParams(dict(zip(rows.frame, own, strict=True)), places)

    def coarsen(self, rows: Rows, ready: Ready) -> Ready:
        both = self._zip(rows, ready)
        return Ready([support.ask(p.family, "coarsen", own, p.rows, own) for p, own in both])

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Any]]:
        evaluated = [part.family.evaluate(part.rows, own) for part, own in self._zip(rows, params)]
        log_density = functools.reduce(np.add, (part for part, _ in evaluated))
        return log_density, lambda resp: tuple(collect(resp) for _, collect in evaluated)

    def points(self, rows: Rows) -> Array:
        return np.hstack([support.points(part.family, part.rows) for part in self._parts(rows)])

    def sample(
        self, params: ProductParams, labels: NDArray[np.intp], rng: Generator, **given: Any
    ) -> Any:
        """The columns in the training table's order: an array of objects if any is text."""
        trials, drawn = np.asarray(given.get("trials")), []
        for (family, part), place in zip(self._pairs(params), params.places, strict=True):
            own = {"trials": trials[:, place]} if trials.shape[1:] > (1,) else {}
            drawn.append(draw(family, part, labels, rng, given | own))
        return np.column_stack(drawn)[:, np.argsort(np.concatenate(params.places))]
