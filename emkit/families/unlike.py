"""Mixtures whose components come from different families."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.data import Rows
from emkit.errors import DataError, MissingMethodError
from emkit.families import support
from emkit.families.composite import Composite, Part, draw
from emkit.families.kernel import as_family
from emkit.families.known import PointMass
from emkit.protocols import Array, Flaw

type Mask = NDArray[np.bool_]


@attrs.frozen(slots=False)
class Unlike(Composite):
    """Components from several families. The parameters are a tuple, with an entry for each.

    `Unlike([PointMass(0), Poisson()])` is a zero-inflated Poisson when k is 2, and
    `Unlike([Uniform(), Gaussian()])` is noise and k - 1 Gaussians. A row need lie in the support of
    only one family.

    Parameters
    ----------
    families : list
        Each has one component, and the last has the rest. Repeat a family to give it more.
    """

    families: tuple[Any, ...] = attrs.field(converter=tuple, validator=attrs.validators.min_len(1))
    exchangeable: ClassVar[bool] = False

    def __attrs_post_init__(self) -> None:
        for family in self._families:
            if self._atoms and not hasattr(family, "discrete"):
                raise MissingMethodError(
                    "Beside a PointMass, a family must say whether it gives probabilities or "
                    f"densities. Set `discrete` to True or False on {family!r}."
                )

    @functools.cached_property
    def _families(self) -> list[Any]:  # type: ignore[override]
        return [as_family(family) for family in self.families]

    @property
    def _atoms(self) -> list[Any]:
        return [family for family in self._families if isinstance(family, PointMass)]

    @property
    def broadcasts(self) -> bool:
        return self._all("broadcasts") and not all(hasattr(f, "known") for f in self._families)

    @functools.cached_property
    def _slices(self) -> list[slice]:
        """Each part's components."""
        last = len(self.families) - 1
        return [*(slice(i, i + 1) for i in range(last)), slice(last, None)]

    def _masks(self, rows: Rows) -> list[Mask]:
        """The rows that each part cannot produce. A density gives a point no probability."""
        nowhere = np.zeros((len(rows), 1), bool)
        masks = [support.ask(f, "outside", nowhere, rows).any(1) for f in self._families]
        for i, family in enumerate(self._families):
            for atom in () if getattr(family, "discrete", False) else self._atoms:
                masks[i] |= ~atom.outside(rows).any(1) & ~np.isnan(rows.x).all(1)
        return masks

    def _parts(self, rows: Rows) -> list[Part]:
        """A part sees a cell outside its support as missing."""
        parts, columns = [], np.arange(len(rows.columns))
        for i, (family, own) in enumerate(zip(self._families, self._slices, strict=True)):
            outside = support.ask(family, "outside", np.False_, rows)
            x = np.where(outside, np.nan, rows.x) if outside.any() else rows.x
            view = rows.replace(x=x, frame=rows.frame[i] if rows.frame else None)
            parts.append(Part(family, view, columns, own, f"components[{i}]"))
        return parts

    def _pairs(self, params: Any) -> list[tuple[Any, Any]]:
        return list(zip(self._families, params, strict=True))

    def _joined(self, parts: list[Any], like: Any) -> tuple[Any, ...]:
        return tuple(parts)

    def check(self, rows: Rows) -> None:
        super().check(rows)
        masks = self._masks(rows)
        if (lost := np.all(masks, 0)).any():
            cells = lost[:, None] & support.ask(self._families[-1], "outside", True, rows)
            rows.refuse(cells, "No component can produce it. Remove the row, or add a family.")
        for mask, own in zip(masks, self._slices, strict=True):
            if rows.labels is not None:
                wrong = mask & _within(rows.labels, own)
                rows.refuse(wrong[:, None], "The component that its label names cannot produce it.")

    def survey(self, rows: Rows) -> tuple[Any, ...]:
        frames = []
        for family, mask in zip(self._families, self._masks(rows), strict=True):
            own = rows.take(~mask) if mask.any() and not mask.all() else rows
            if mask.all() and not hasattr(family, "known"):
                raise DataError(f"No row of x can come from {family!r}. Leave that family out.")
            frames.append(support.ask(family, "survey", None, own))
        return tuple(frames)

    def init(self, rows: Rows, k: int) -> tuple[Any, ...]:
        if k < (least := len(self.families)):
            raise DataError(f"k is {k}, but these families need {least} components or more.")
        return tuple(part.family.init(part.rows, part.size(k)) for part in self._parts(rows))

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Any]]:
        evaluated = [part.family.evaluate(part.rows, own) for part, own in self._zip(rows, params)]
        densities, collects = zip(*evaluated, strict=True)
        masks = rows.memo("masks", self._masks)
        batch = max((part.shape[:-2] for part in densities), key=len)
        log_density = np.empty((*batch, sum(part.shape[-2] for part in densities), len(rows)))
        for part, own, mask in zip(densities, self._slices, masks, strict=True):
            log_density[..., own, :] = np.where(mask, -np.inf, part) if mask.any() else part
        parts = list(zip(collects, self._slices, masks, strict=True))
        return log_density, lambda resp: tuple(
            collect(resp[..., own, :] * ~mask) for collect, own, mask in parts
        )

    def known(self, k: int) -> list[bool]:
        """Which components have nothing to estimate, and so lose nothing by being empty."""
        flags = [hasattr(family, "known") for family in self._families]
        return flags + flags[-1:] * (k - len(flags))

    def flaws(self, stats: Any, params: Any) -> Iterator[Flaw]:
        """Each part's flaws, with `where` moved to that part's components."""
        for own, flaws in zip(self._slices, self._each("flaws", (), stats, params), strict=True):
            for flaw in flaws:
                if axes := np.ndim(flaw.where):
                    padding = [(0, 0)] * (axes - 1) + [(own.start, 0)]
                    flaw = flaw._replace(where=np.pad(flaw.where, padding))
                yield flaw

    def points(self, rows: Rows) -> Array:
        last = self._parts(rows)[-1]
        return support.points(last.family, last.rows)

    def sample(self, params: Any, labels: NDArray[np.intp], rng: Generator, **given: Any) -> Any:
        x: Any = 0
        for (family, part), own in zip(self._pairs(params), self._slices, strict=True):
            members = _within(labels, own)
            drawn = draw(family, part, (labels - own.start) * members, rng, given)
            x = np.where(members[:, None], np.reshape(drawn, (len(labels), -1)), x)
        return x


def _within(labels: NDArray[np.intp], own: slice) -> Mask:
    within: Mask = (own.start <= labels) & (labels < (own.stop or np.inf))
    return within
