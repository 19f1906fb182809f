"""What families that are made of other families do in the same way."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.random import Generator

from emkit.data import Rows
from emkit.families import support
from emkit.protocols import Flaw, require


class Ready(NamedTuple):
    parts: list[Any]


class Composite:
    """Parts whose statistics form a tuple, and whose Q, priors and parameters add up."""

    takes_missing = True  # each part refuses what it cannot take
    _families: Sequence[Any]

    def _pairs(self, params: Any) -> list[tuple[Any, Any]]:
        """Each part's family and parameters."""
        raise NotImplementedError

    def _joined(self, parts: list[Any], like: Any) -> Any:
        raise NotImplementedError

    def _views(self, rows: Rows, k: int = 0) -> Sequence[tuple[Any, Rows, int]]:
        """Each part's family, its view of the rows, and its number of components."""
        raise NotImplementedError

    def _all(self, flag: str, default: bool = False) -> bool:
        return all(getattr(family, flag, default) for family in self._families)

    @property
    def discrete(self) -> bool:
        return self._all("discrete")

    def precompute(self, rows: Rows, params: Any) -> Ready:
        both = zip(self._views(rows), self._pairs(params), strict=True)
        return Ready([support.ask(f, "precompute", p, view, p) for (f, view, _), (_, p) in both])

    def _evaluated(self, rows: Rows, params: Any) -> list[Any]:
        parts = params.parts if isinstance(params, Ready) else [p for _, p in self._pairs(params)]
        both = zip(self._views(rows), parts, strict=True)
        return [family.evaluate(view, part) for (family, view, _), part in both]

    def _each(self, method: str, default: Any, stats: Any, params: Any) -> list[Any]:
        both = zip(stats, self._pairs(params), strict=True)
        return [support.ask(family, method, default, s, part) for s, (family, part) in both]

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
        terms = [support.ask(family, "log_prior", 0.0, p) for family, p in self._pairs(params)]
        return [term for part in terms for term in (part if isinstance(part, list) else [part])]

    def admit(self, params: Any) -> Any:
        parts = [support.ask(family, "admit", part, part) for family, part in self._pairs(params)]
        return self._joined(parts, params)

    def n_params(self, params: Any) -> int:
        pairs = self._pairs(params)
        return sum(require(f, "n_params", "Counting parameters")(part) for f, part in pairs)

    def row_size(self, rows: Rows, k: int) -> int:
        views = self._views(rows.take(slice(0, 2)), k)
        return sum(support.ask(f, "row_size", len(v.columns), v, n) + n for f, v, n in views)

    def adds_up(self, rows: Rows, k: int) -> bool:
        return all(support.adds_up(*view) for view in self._views(rows.thinned(2048), k))


def draw(family: Any, params: Any, labels: Any, rng: Generator, given: dict[str, Any]) -> Any:
    """One part's sample, with those of the arguments `given` that it takes."""
    sample = require(family, "sample", "Sampling")
    takes = inspect.signature(sample).parameters
    return sample(params, labels, rng, **{name: given[name] for name in given if name in takes})
