"""Families whose columns are independent given the component, each an exponential family:

    log p(x) = size natural[0] + sum over i of natural[i] features(x)[i - 1] + log_base(x, size).

A cell's size is its number of trials, or 1, or 0 if it is missing. So a missing cell drops out of
the density and of the statistics, which is exact under missing at random.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.families import options
from emkit.families.priors import check_shapes
from emkit.linalg import EPS
from emkit.products import project, weighted_sums
from emkit.protocols import Array


@attrs.frozen(eq=False)
class Sums:
    """The weighted sums of the sizes and of each feature, shape (k, 1 + features, d)."""

    values: Array
    frame: Any = tree.static(default=None)

    def __iter__(self) -> Iterator[Array]:
        """Each sum, shaped as a parameter is: (k,) for one column and (k, d) for several."""
        m, d = self.values.shape[-2:]
        return (self.values[..., i, slice(None) if d > 1 else 0] for i in range(m))


class _Natural(NamedTuple):
    values: list[Array]  # each (k, d)
    shared: Array  # (k, 2): the coefficients of a size that all columns share, and of log_base
    params: Any


class Cellwise:
    """Subclasses write the methods of the first group, each of which works entry by entry.

    Parameters have shape (k,) for one column and (k, d) for several. A prior is on the last field.
    """

    broadcasts: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True
    support: ClassVar[str] = ""  # what to tell the user of a value that is `outside`
    prior: Any = None
    fixed: options.Fixed = None
    __repr__ = options.brief

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        """The cells that no component can produce, shape (n, d)."""
        return np.zeros(rows.x.shape, bool)

    def features(self, x: Array) -> Sequence[Array]:
        return (x,)

    def log_base(self, x: Array, size: Any) -> Array | None:
        return None

    def natural(self, params: Any) -> Sequence[Array]:
        raise NotImplementedError

    def estimate(self, sums: Sums) -> Any:
        """The parameters that maximise Q plus the log prior."""
        raise NotImplementedError

    def mean(self, params: Any) -> Array:
        """The expectation of a cell of size 1."""
        raise NotImplementedError

    def draw(self, params: Any, rng: Generator) -> Any:
        """One value for each entry of the parameters."""
        raise NotImplementedError

    def size(self, rows: Rows) -> Any:
        return 1.0

    def cancels(self, rows: Rows, params: Any) -> bool:
        """Whether the natural form loses so many digits that `log_density` should replace it."""
        return False

    def log_density(self, x: Array, size: Any, params: Any) -> Any:
        """Of each cell, under one component's parameters."""
        raise NotImplementedError

    # The methods of a `Family`

    def check(self, rows: Rows) -> None:
        rows.refuse(self.outside(rows), self.support)

    def init(self, rows: Rows, k: int) -> Any:
        sample = rows.thinned(2048)
        stats = self._collect(sample, np.ones((k, len(sample))))
        check_shapes(self.prior, next(iter(stats)))
        return self.m_step(stats, None)

    def precompute(self, rows: Rows, params: Any) -> _Natural:
        values = self._natural(params, rows.x.shape[1])
        shared = np.ones((*values[0].shape[:-1], 2))
        shared[..., 0] = values[0].sum(-1)
        return _Natural(values, shared, params)

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Sums]]:
        ready = params if isinstance(params, _Natural) else self.precompute(rows, params)
        (natural, first, params), blocks = ready, rows.memo("cells", self._blocks)
        if first.ndim == 2 and self.cancels(rows, params):  # a batch's candidates are only ranked
            each = (tree.take(params, j) for j in range(len(first)))
            cells = (self.log_density(rows.x, self.size(rows), one) for one in each)
            log_density = np.array([part.sum(1, where=~np.isnan(rows.x)) for part in cells])
        else:
            if len(blocks[0]) > 2:
                first = np.concatenate([natural[0], first[..., 1:]], -1)
            log_density = project(first, blocks[0])
            for coefficients, block in zip(natural[1:], blocks[1:], strict=True):
                log_density += project(coefficients, block)
        return log_density, lambda resp: self._collect(rows, resp, blocks)

    def m_step(self, stats: Sums, params: Any) -> Any:
        return options.hold(self.fixed, self.estimate(stats))

    def complete_loglik(self, stats: Sums, params: Any) -> Any:
        return self._terms(stats, params).sum((-3, -2, -1))

    def rounding(self, stats: Sums, params: Any) -> Any:
        return 8 * EPS * np.abs(self._terms(stats, params)).sum((-3, -2, -1))

    def log_prior(self, params: Any) -> Any:
        if self.prior is None:
            return 0.0
        name, values = tree.named_leaves(params).popitem()
        return self.prior.log_density(values) * options.free(self.fixed, name, values)

    def admit(self, params: Any) -> Any:
        return options.hold(self.fixed, params)

    @property
    def exchangeable(self) -> bool:
        return options.treats_alike(self.prior, self.fixed)

    def n_params(self, params: Any) -> int:
        return options.n_free(self.fixed, params)

    def row_size(self, rows: Rows, k: int) -> int:
        return 2 + len(rows.columns) * len(self.features(rows.x[:1]))

    def impute(self, rows: Rows, params: Any, resp: Array) -> Array:
        expected = resp.T @ self.mean(params).reshape(len(resp), -1) * self.size(rows)
        return np.where(np.isnan(rows.x), expected, rows.x)

    def sample(self, params: Any, labels: NDArray[np.intp], rng: Generator) -> Any:
        return self.draw(by_row(params, labels), rng)

    def _natural(self, params: Any, d: int) -> list[Array]:
        return [values if d > 1 else values[..., None] for values in self.natural(params)]

    def _terms(self, stats: Sums, params: Any) -> Array:
        return np.stack(self._natural(params, stats.values.shape[-1]), -2) * stats.values

    def _blocks(self, rows: Rows) -> tuple[Array, ...]:
        """The sizes above log_base, then each feature: all with a column for each row."""
        size, *features = rows.memo("packed", self._packed)
        first = np.empty((1 + len(size), len(rows)))
        first[:-1], first[-1] = size, rows.memo("log_base", self._log_base)
        return first, *(feature.astype(float, copy=False) for feature in features)

    def _packed(self, rows: Rows) -> list[NDArray[Any]]:
        """The sizes and features, transposed, in the quickest form that can be remembered.

        Memory sets the pace on large tables, so small counts are kept as bytes. If nothing can be
        remembered, a table without blanks is its own first feature and is not copied.
        """
        size, features = np.atleast_2d(self.size(rows)), self.features(rows.x)
        if rows.has_blanks:
            seen = ~np.isnan(rows.x)
            size, features = size * seen, [np.where(seen, feature, 0.0) for feature in features]
        parts = [size.T, *(feature.T for feature in features)]
        cells = sum(part.size for part in parts)
        if rows.can_remember(8 * cells):
            return [np.ascontiguousarray(part) for part in parts]
        if rows.can_remember(cells) and getattr(self, "discrete", False):
            packed = [np.ascontiguousarray(part, np.uint8) for part in parts]
            if all(map(np.array_equal, packed, parts, strict=True)):
                return packed
        return parts

    def _log_base(self, rows: Rows) -> Array:
        blank = np.isnan(rows.x)
        cells = self.log_base(np.where(blank, 0.0, rows.x), self.size(rows))
        return np.zeros(len(rows)) if cells is None else np.einsum("nd,nd->n", cells, ~blank)

    def _collect(self, rows: Rows, resp: Array, blocks: Sequence[Array] = ()) -> Sums:
        first, *features = blocks or self._blocks(rows)
        values = np.empty((*resp.shape[:-1], 1 + len(features), rows.x.shape[1]))
        for i, block in enumerate([first[:-1], *features]):
            values[..., i, :] = weighted_sums(resp, block)
        return Sums(values, rows.frame)


def by_row(params: Any, labels: NDArray[np.intp]) -> Any:
    """The parameters of each row's component, with shape (n, d)."""
    return tree.map(lambda leaf: leaf.reshape(len(leaf), -1)[labels], params)
