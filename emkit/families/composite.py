"""What families that are made of other families do in the same way.

A `Product` deals out the columns among its parts, and an `Unlike` deals out the components.
"""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.data import Rows
from emkit.families import support
from emkit.families.support import ask
from emkit.protocols import Array, Flaw, require


class Part(NamedTuple):
    family: Any
    rows: Rows  # as it sees them
    columns: NDArray[np.intp]
    components: slice
    path: str  # of its parameters

    def size(self, k: int) -> int:
        """How many of k components it has."""
        return len(range(k)[self.components])


class Ready(NamedTuple):
    parts: list[Any]


class Composite:
    """Parts whose statistics form a tuple, and whose Q, priors and numbers of parameters add up."""

    _families: list[Any]
    _parts: Callable[[Rows], list[Part]]
    _pairs: Callable[[Any], list[tuple[Any, Any]]]  # from params, to each part's family and params
    _joined: Callable[[list[Any], Any], Any]  # back from the parts' params, given the previous ones
    takes_missing = True  # each part refuses what it cannot take

    def _all(self, flag: str, default: bool = False) -> bool:
        return all(getattr(family, flag, default) for family in self._families)

    def _zip(self, rows: Rows, params: Any) -> Iterator[tuple[Part, Any]]:
        own = params.parts if isinstance(params, Ready) else [p for _, p in self._pairs(params)]
        return zip(rows.memo("parts", self._parts), own, strict=True)

    def _each(self, method: str, default: Any, stats: Any, params: Any) -> list[Any]:
        both = zip(stats, self._pairs(params), strict=True)
        return [ask(family, method, default, s, own) for s, (family, own) in both]

    @property
    def discrete(self) -> bool:
        return self._all("discrete")

    @property
    def row_size(self) -> Callable[[Rows, int], int] | None:
        """To have this method is to promise that statistics add up, so every part must."""

        def row_size(rows: Rows, k: int) -> int:
            parts = self._parts(rows.take(slice(0, 2)))
            return k + sum(part.family.row_size(part.rows, part.size(k)) for part in parts)

        return row_size if self._all("row_size") else None

    def check(self, rows: Rows) -> None:
        for part in rows.memo("parts", self._parts):
            support.check_cells(part.family, part.rows)

    def redundant(self, rows: Rows) -> dict[int, str]:
        return {
            int(part.columns[j]): reason
            for part in self._parts(rows)
            for j, reason in ask(part.family, "redundant", {}, part.rows).items()
        }

    def axis_labels(self, rows: Rows) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for part in self._parts(rows):
            own = {"column": part.rows.columns} | ask(part.family, "axis_labels", {}, part.rows)
            found |= {f"{part.path}.{axis}": labels for axis, labels in own.items()}
        return found

    def precompute(self, rows: Rows, params: Any) -> Ready:
        both = self._zip(rows, params)
        return Ready([ask(part.family, "precompute", own, part.rows, own) for part, own in both])

    def m_step(self, stats: Any, params: Any) -> Any:
        return self._joined(self._each("m_step", None, stats, params), params)

    def complete_loglik(self, stats: Any, params: Any) -> Any:
        return sum(self._each("complete_loglik", None, stats, params))

    def rounding(self, stats: Any, params: Any) -> Any:
        return sum(self._each("rounding", 0.0, stats, params))

    def flaws(self, stats: Any, params: Any) -> Iterator[Flaw]:
        for flaws in self._each("flaws", (), stats, params):
            yield from flaws

    def log_prior(self, params: Any) -> Any:
        """The parts' terms as a list, for the model to add up."""
        terms = [ask(family, "log_prior", 0.0, own) for family, own in self._pairs(params)]
        return [term for part in terms for term in (part if isinstance(part, list) else [part])]

    def sketch(self, rows: Rows, params: Any, resp: Array) -> Any:
        sketches = [
            ask(part.family, "sketch", own, part.rows, own, resp[..., part.components, :])
            for part, own in self._zip(rows, params)
        ]
        return self._joined(sketches, params)

    def loosen(self, stats: Any, params: Any) -> Any:
        both = zip(stats, self._pairs(params), strict=True)
        return self._joined([ask(f, "loosen", own, s, own) for s, (f, own) in both], params)

    def admit(self, params: Any) -> Any:
        return self._joined([ask(f, "admit", own, own) for f, own in self._pairs(params)], params)

    def n_params(self, params: Any) -> int:
        pairs = self._pairs(params)
        return sum(require(f, "n_params", "Counting parameters")(own) for f, own in pairs)

    def impute(self, rows: Rows, params: Any, resp: Array) -> Array:
        expected = np.zeros(rows.x.shape)
        for part, own in self._zip(rows, params):
            if part.rows.has_blanks:
                impute = require(part.family, "impute", "Imputing")
                total = resp[part.components].sum(0) + 1e-300
                filled = impute(part.rows, own, resp[part.components] / total)
                expected[:, part.columns] += (total / resp.sum(0))[:, None] * filled
        return np.where(np.isnan(rows.x), expected, rows.x)

    def given(self, rows: Rows) -> dict[str, Any]:
        found, trials = dict[str, Any](), np.zeros(rows.x.shape)
        for part in self._parts(rows):
            found |= (own := support.given(part.family, part.rows))
            if "trials" in own:
                trials[:, part.columns] = np.reshape(own["trials"], (len(rows), -1))
        return found | {"trials": trials}


def draw(family: Any, params: Any, labels: Any, rng: Generator, given: dict[str, Any]) -> Any:
    """One part's sample, with those of the arguments `given` that it takes."""
    sample = require(family, "sample", "Sampling")
    takes = inspect.signature(sample).parameters
    return sample(params, labels, rng, **{name: given[name] for name in given if name in takes})
