"""What every model with k components of one family does in the same way."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Layout, Rows
from emkit.errors import DataError, ModelCheckError
from emkit.execution import sum_chunks
from emkit.families import support
from emkit.families.kernel import as_family
from emkit.models.arguments import read_start
from emkit.posteriors.independent import TINY, one_hot
from emkit.protocols import Array, Flaw, Points, require
from emkit.sizes import check_shape, check_size, whole_number

CHUNK_CELLS = 1 << 19  # floats in a chunk's working arrays: 4 MB
EMPTY = "empty, so its parameters mean nothing. Use fewer components, or another start."
LONELY = "rests on one row, which cannot settle its parameters. Use fewer components, or a prior."
STEPS = ("e_step", "m_step", "complete_loglik", "posterior", "log_prior")


def _count(k: Any) -> int:
    return whole_number(k, "k, the number of components,")


@attrs.frozen(slots=False)
class Components:
    """A family and its number of components. Supplies the defaults of its optional methods.

    A subclass keeps the family's parameters and statistics in a field `components` of its own.
    """

    family: Any
    k: int = attrs.field(converter=_count)
    _family: Any = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if isinstance(self.family, str | list | dict):
            raise TypeError(
                f"A family is an object such as emkit.families.Poisson(), not {self.family!r}. "
                "Unlike([...]) joins families over components, and Product({...}) over columns."
            )
        check_size("The weights", (self.k,), "Use fewer components.")
        object.__setattr__(self, "_family", as_family(self.family))

    def _ask(self, method: str, default: Any, *arguments: Any) -> Any:
        return support.ask(self._family, method, default, *arguments)

    # Reading and splitting data

    def _survey(self, rows: Rows, drop: bool = True) -> Layout:
        check_size("The parameters", (self.k, len(rows.columns)), "Use fewer components.")
        self._check(rows)
        for j in np.flatnonzero(np.isnan(rows.thinned(256).x).all(0)):
            if np.isnan(rows.select([int(j)]).thinned(len(rows)).x).all():
                raise DataError(f"x, column {rows.columns[j]!r} is all missing. Drop the column.")
        redundant = self._ask("redundant", {}, rows) if drop else {}
        if len(redundant) == len(rows.columns):
            raise DataError("x is constant in every column, so there is no spread to estimate.")
        layout = Layout.of(rows, redundant)
        rows = layout.arrange(rows)
        frame = self._ask("survey", None, rows)
        labels = self._ask("axis_labels", {}, rows.replace(frame=frame))
        return attrs.evolve(layout, frame=frame, labels=labels)

    def _check(self, rows: Rows) -> None:
        if not getattr(self._family, "takes_text", False):
            rows.refuse_text()
        rows = rows if rows.prepared else rows.replace()  # the user's table must remember nothing
        size = CHUNK_CELLS // (1 if rows.is_plain else 4) // rows.x.shape[1]
        for chunk in rows.chunks(max(1, size)):
            support.check_cells(self._family, chunk)
        if rows.labels is not None and rows.labels.max() >= self.k:
            row = int((rows.labels >= self.k).argmax())
            raise DataError(
                f"labels, row {rows.first + row} is {rows.labels[row]}, but k is {self.k}. "
                f"Use labels from 0 to {self.k - 1}, and -1 where unknown."
            )

    def _chunk_size(self, rows: Rows, batch: int = 1) -> int:
        """Rows in a chunk: enough to hide NumPy's overhead, few enough to stay in the cache."""
        cells = self._ask("row_size", rows.x.shape[1], rows, self.k) + 2 * self.k * batch
        return max(256, int(CHUNK_CELLS // cells))

    def _chunks(self, rows: Rows, n_candidates: int = 1) -> list[Rows]:
        size = self._chunk_size(rows, n_candidates)
        whole = len(rows) <= size or not support.adds_up(self._family, rows, self.k)
        return [rows] if whole else list(rows.chunks(size))

    # The family's share of each step

    @property
    def broadcasts(self) -> bool:
        # A user's subclass that overrides a step was not necessarily written for batches.
        foreign = [cls for cls in type(self).__mro__ if not cls.__module__.startswith("emkit.")]
        overridden = any(step in vars(cls) for cls in foreign for step in STEPS)
        return not overridden and getattr(self._family, "broadcasts", False)

    def _evaluate(self, rows: Rows, components: Any) -> tuple[Array, Callable[[Array], Any]]:
        """The family's `evaluate`, with log-density -inf where a row's label is another."""
        log_density, collect = self._checked_evaluate(rows, components)
        if rows.labels is not None:
            ruled_out = (rows.labels >= 0) & (rows.labels != np.arange(self.k)[:, None])
            np.copyto(log_density, -np.inf, where=ruled_out)
        return log_density, collect

    def _checked_evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Any]]:
        result = self._family.evaluate(rows, params)
        if not (isinstance(result, tuple) and callable(result[-1])):
            raise ModelCheckError("`evaluate` must return (log-densities, a function of resp).")
        check_shape(result[0], (self.k, len(rows)), "`evaluate`'s log-densities must be (k, rows)")
        return result

    def _summarize(self, rows: Rows, resp: NDArray[Any]) -> tuple[Array, Any, Any]:
        """The counts and statistics of `resp` (..., k, n), and first components to step from."""
        blank, batch = self._family.init(rows, self.k), resp.shape[:-2]
        if batch:
            blank = tree.map(lambda leaf: np.broadcast_to(leaf, batch + np.shape(leaf)), blank)
        sketch = self._ask("sketch", blank, rows, blank, resp)  # to fill missing cells from
        ready = self._ask("precompute", sketch, rows, sketch)

        def summarize(chunk: Rows) -> Any:
            part = resp[..., chunk.first - rows.first :][..., : len(chunk)] + TINY
            if chunk.labels is not None:
                part = np.where(chunk.labels >= 0, one_hot(chunk.labels, self.k), part)
            if chunk.weights is not None:
                part *= chunk.weights
            _, collect = self._checked_evaluate(chunk, ready)
            return part.sum(-1), collect(part)

        counts, stats = sum_chunks(summarize, self._chunks(rows, int(np.prod(batch))))
        return counts, stats, blank

    def _from_resp(self, rows: Rows, resp: NDArray[Any], exact: bool = False) -> tuple[Any, Array]:
        """The family's M-step on `resp` (..., k, n), and the components' counts.

        A rough grouping can give a rate or a probability of zero, which EM would never leave.
        Unless the step is to be `exact`, the family moves those a little way in.
        """
        counts, stats, blank = self._summarize(rows, resp)
        components = self._family.m_step(stats, blank)
        return components if exact else self._ask("loosen", components, stats, components), counts

    def _log_prior(self, components: Any, batch: tuple[int, ...]) -> Any:
        return support.log_prior(self._family, components, batch)

    def _points(self, rows: Rows) -> Points:
        return Points(support.points(self._family, rows), rows.frequencies, rows.labels)

    def _admit(self, template: Any, start: Any) -> Any:
        params = read_start(template, start)
        components = self._ask("admit", params.components, params.components)
        return attrs.evolve(params, components=components)

    # Judging and using a fit

    def rounding(self, stats: Any, params: Any) -> Any:
        return self._ask("rounding", 0.0, stats.components, params.components)

    def _unguarded_size(self, counts: Array, components: Any) -> float:
        """The parameters in a component, if the family can collapse and would not say so."""
        family = self._family
        if hasattr(family, "flaws") or getattr(family, "discrete", False):
            return 0
        return tree.flatten(components).size / counts.size

    def _is_collapsing(self, counts: Array, components: Any) -> bool:
        size = self._unguarded_size(counts, components)
        return bool(size and counts.min() < size + 1)

    def _flaws(self, counts: Array, stats: Any, components: Any) -> Iterator[Flaw]:
        total = counts.sum(-1, keepdims=True)  # rounding hides the last gains of a huge table
        empty = counts < np.minimum(np.maximum(1e-3, 1e-12 * total), 1e-6 * total)
        # A component with nothing to estimate loses nothing by being empty.
        yield Flaw(empty & ~np.asarray(self._ask("known", False, self.k)), EMPTY)
        if self._unguarded_size(counts, components) >= 2 and counts.sum(-1).min() > 2 * self.k:
            yield Flaw((counts < 1.5) & ~empty, LONELY)
        for flaw in self._ask("flaws", (), stats, components):
            if np.ndim(flaw.where) == counts.ndim and (short := self.k - np.shape(flaw.where)[-1]):
                padding = [(0, 0)] * (counts.ndim - 1) + [(0, short)]  # a part knows no k
                flaw = flaw._replace(where=np.pad(flaw.where, padding))
            yield flaw

    def _twins(self, rows: Rows, components: Any) -> NDArray[np.bool_]:
        """The components that give some rows the same densities as another does."""
        log_density = self._family.evaluate(rows.thinned(256), components)[0].clip(-1e6)
        order, twins = np.argsort(log_density.sum(1)), np.zeros(self.k, bool)
        twins[order[1:]] = np.abs(np.diff(log_density[order], axis=0)).mean(1) < 2e-3
        return twins

    def _n_params(self, components: Any) -> int:
        return int(require(self._family, "n_params", "Counting parameters")(components))

    def _order(self, rows: Rows, components: Any) -> NDArray[np.intp] | None:
        """By the family's first parameter, rising: for a Gaussian, the first column's mean."""
        labelled = rows.labels is not None and rows.labels.max() >= 0
        if labelled or not getattr(self._family, "exchangeable", True):
            return None
        leaves = tree.leaves(components)
        if not leaves or any(np.shape(leaf)[:1] != (self.k,) for leaf in leaves):
            return None
        table = np.hstack([np.reshape(leaf, (self.k, -1)) for leaf in leaves])
        order: NDArray[np.intp] = np.lexsort(table.T[:8][::-1])
        return order

    def _impute(self, rows: Rows, components: Any, resp: Array) -> Array:
        """`rows.x` with its blanks filled in, given the responsibilities (k, n)."""
        if not rows.has_blanks:
            return rows.x.copy()
        filled: Array = require(self._family, "impute", "Imputing")(rows, components, resp)
        return filled

    def _draw(self, components: Any, labels: Any, rng: Generator, **given: Any) -> Any:
        return require(self._family, "sample", "Sampling")(components, labels, rng, **given)
