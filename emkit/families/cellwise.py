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


class _Ready(NamedTuple):
    natural: Array  # (k, (1 + features) d)
    params: Any


class Cellwise:
    """A base class. Parameters have shape (k,) for one column and (k, d) for several.

    A subclass writes these methods, and may override the next group. Each works entry by entry.

    * `natural(params)`: the coefficient of the size, then that of each feature.
    * `estimate(sums, params)`: the maximum of Q plus the log prior, which is on the last field.
    * `mean(params)`: the expectation of a cell of size 1, for imputing.
    * `draw(params, rng)`: a value for each entry of the parameters, for sampling.
    """

    natural: Callable[..., Sequence[Array]]
    estimate: Callable[..., Any]
    mean: Callable[..., Array]
    draw: Callable[..., Any]
    log_base: Callable[..., Array]
    log_density: Callable[..., Array]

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

    def size(self, rows: Rows) -> Array:
        return np.ones((len(rows), 1))

    def cancels(self, rows: Rows, params: Any) -> bool:
        """Whether the natural form loses too many digits, and `log_density(x, size, params)`, of
        each cell under one component, should replace it."""
        return False

    # The methods of a `Family`

    def check(self, rows: Rows) -> None:
        rows.refuse(self.outside(rows), self.support)

    def init(self, rows: Rows, k: int) -> Any:
        sample = rows.thinned(2048)
        stats = self._collect(sample, remembered(sample, self._blocks), np.ones((k, len(sample))))
        check_shapes(self.prior, next(iter(stats)))
        return self.m_step(stats, None)

    def precompute(self, rows: Rows, params: Any) -> _Ready:
        return _Ready(self._natural(params, rows.x.shape[1]), params)

    def coarsen(self, rows: Rows, ready: _Ready) -> _Ready:
        """Small counts are exact in single precision, and their terms hardly cancel."""
        largest = rows.memo("largest", lambda r: np.fmax.reduce(r.x, None) + self.size(r).max())
        is_small = getattr(self, "discrete", False) and largest <= 100 and rows.weights is None
        return ready._replace(natural=ready.natural.astype(np.float32)) if is_small else ready

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Sums]]:
        natural, params = params if isinstance(params, _Ready) else self.precompute(rows, params)
        blocks, d = remembered(rows, self._blocks, natural.dtype), rows.x.shape[1]
        if sum(map(len, blocks)) < natural.shape[-1]:  # the columns share one size
            shared = natural[..., :d].sum(-1, keepdims=True)
            natural = np.concatenate([shared, natural[..., d:]], -1)
        if natural.ndim == 2 and self.cancels(rows, params):  # a batch is only ranked
            each = (tree.take(params, j) for j in range(len(natural)))
            cells = (self.log_density(rows.x, self.size(rows), one) for one in each)
            log_density = np.array([part.sum(1, where=~np.isnan(rows.x)) for part in cells])
        else:
            end = len(blocks[0])
            log_density = project(natural[..., :end], blocks[0])
            for block in blocks[1:]:
                log_density += project(natural[..., end : (end := end + len(block))], block)
            if hasattr(self, "log_base"):
                log_density += rows.memo("log_base", self._log_base)
        return log_density, lambda resp: self._collect(rows, blocks, resp)

    def m_step(self, stats: Sums, params: Any) -> Any:
        return self.admit(self.estimate(stats, params))

    def complete_loglik(self, stats: Sums, params: Any) -> Any:
        return self._terms(stats, params).sum((-2, -1))

    def rounding(self, stats: Sums, params: Any) -> Any:
        return 8 * EPS * np.abs(self._terms(stats, params)).sum((-2, -1))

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

    def _natural(self, params: Any, d: int) -> Array:
        return np.concatenate([a if d > 1 else a[..., None] for a in self.natural(params)], -1)

    def _terms(self, stats: Sums, params: Any) -> Array:
        *leading, _, d = stats.values.shape
        return self._natural(params, d) * stats.values.reshape(*leading, -1)

    def _blocks(self, rows: Rows) -> list[NDArray[Any]]:
        """The sizes, then each feature, with a column for each row.

        They are joined if they can be remembered, which small counts may be as bytes.
        """
        size, features = self.size(rows), self.features(rows.x)
        if rows.has_blanks:
            seen = ~np.isnan(rows.x)
            size, features = size * seen, [np.where(seen, feature, 0.0) for feature in features]
        blocks = [size.T, *(feature.T for feature in features)]
        cells = sum(block.size for block in blocks)
        if rows.can_remember(8 * cells):
            return [np.vstack(blocks)]
        if rows.can_remember(cells) and getattr(self, "discrete", False):
            small = [block.astype(np.uint8) for block in blocks]
            if all(map(np.array_equal, small, blocks, strict=True)):
                return [np.vstack(small)]
        return blocks

    def _collect(self, rows: Rows, blocks: list[Array], resp: Array) -> Sums:
        sums, d = [weighted_sums(resp, block) for block in blocks], rows.x.shape[1]
        if sum(map(len, blocks)) % d:  # each column gets a copy of the size that they share
            sums.insert(0, sums[0][..., :1].repeat(d - 1, -1))
        values = np.concatenate(sums, -1, dtype=float)
        return Sums(values.reshape(*resp.shape[:-1], -1, d), rows.frame)

    def _log_base(self, rows: Rows) -> Array:
        seen = ~np.isnan(rows.x)
        x = np.where(seen, rows.x, 0.0) if rows.has_blanks else rows.x
        total: Array = np.einsum("nd,nd->n", self.log_base(x, self.size(rows)), seen)
        return total


def remembered(rows: Rows, build: Callable[[Rows], list[Any]], dtype: Any = float) -> list[Array]:
    """The arrays `build(rows)` in `dtype`. If too large to keep so, they may fit as they are."""

    def convert(rows: Rows) -> list[Array]:
        return [block.astype(dtype, copy=False) for block in rows.memo("blocks", build)]

    return rows.memo(np.dtype(dtype).char, convert)


def by_row(params: Any, labels: NDArray[np.intp]) -> Any:
    """The parameters of each row's component, with shape (n, d)."""
    return tree.map(lambda leaf: leaf.reshape(len(leaf), -1).take(labels, 0), params)
