"""The exact Gaussian E-step on rows with missing cells, if those are missing at random."""

from typing import Any

import numpy as np

from emkit.data import Rows
from emkit.families.gaussian import kernel
from emkit.families.gaussian.conditional import Correlated, Uncorrelated
from emkit.families.gaussian.moments import Moments, Whitened
from emkit.protocols import Array


def lacking(rows: Rows) -> Array:
    """How many cells each row lacks; an empty array if none lacks any."""

    def count(rows: Rows) -> Any:
        blank = np.isnan(rows.x)
        return blank.sum(1, dtype=np.int32) if blank.any() else np.empty(0)

    return rows.memo("lacking", count)


def row_size(rows: Rows, k: int) -> int:
    """The floats that the corrections take for a typical row."""
    sizes = np.isnan(rows.x[:: 1 + len(rows) // 256]).sum(1)
    return int(k * (sizes * sizes).mean())


class Evaluation:
    """The density of each row's observed cells, and the expected moments of whole rows.

    Attributes
    ----------
    log_density : shape (..., k, n)
    """

    def __init__(self, rows: Rows, ready: kernel.Kernel):
        self.rows, self.ready = rows, ready
        filled: Any = rows.memo("filled", lambda rows: _Filled(rows, rows.frame.centre))
        self.shared = _Part(rows, filled.rows, ready._replace(far=None))
        self.apart = {}
        for j in [] if ready.far is None else zip(*np.nonzero(ready.far), strict=True):
            alone = Whitened(*(part[j][None] for part in ready.components))
            anchor = ready.anchors[j]
            self.apart[j] = _Part(rows, _Filled(rows, anchor).rows, kernel.about(alone, anchor))
        self.log_density = self._join(lambda part, j: part.log_density)

    def _join(self, read: Any) -> Array:
        result: Array = read(self.shared, ...)
        for j, part in self.apart.items():
            result[j] = read(part, j)[0]
        return result

    def log_peak(self) -> Array:
        """The greatest density that each row's pattern allows, shaped as `log_density` is."""
        lift = self._join(lambda part, j: part.gaps.log_peak().reshape(part.log_density.shape))
        return lift + self.ready.components.log_peak[..., None]

    def collect(self, resp: Array, weights: Array | None = None) -> Moments:
        """Expected moments. Rows count by `weights`, if given, but their uncertainty by `resp`."""
        sums = self._join(
            lambda part, j: part.sums(resp[j], weights if weights is None else weights[j])
        )
        return Moments(sums, self.ready.anchors, self.rows.frame.floor)

    def impute(self, resp: Array) -> Array:
        """The rows, with each missing cell's mean under the responsibilities `resp`."""
        near = resp if self.ready.far is None else resp * ~self.ready.far[:, None]
        means = self.shared.expected(near)
        for j, part in self.apart.items():
            means += part.expected(resp[j][None])
        return np.where(np.isnan(self.rows.x), means, self.rows.x)


class _Filled:
    """A table with `origin` in its missing cells, which is zero once it is centred there."""

    def __init__(self, rows: Rows, origin: Array):
        x = np.where(np.isnan(rows.x), origin, rows.x)
        self.rows = rows.replace(x=x, frame=rows.frame._replace(centre=origin))
        self.nbytes = x.nbytes


class _Part:
    """Components that share an origin."""

    def __init__(self, rows: Rows, filled: Rows, ready: kernel.Kernel):
        self.origin = filled.frame.centre
        kind = Uncorrelated if ready.components.diagonal else Correlated
        self.gaps = kind(rows, filled, ready.components)
        self.log_density, self.collect = kernel.evaluate(filled, ready)
        self.log_density += self.gaps.log_density().reshape(self.log_density.shape)

    def sums(self, resp: Array, weights: Array | None) -> Array:
        shape = self.log_density.shape
        resp = resp.reshape(-1, shape[-1])
        weights = resp if weights is None else weights.reshape(resp.shape)
        sums = self.collect(weights.reshape(shape)).sums
        return sums + self.gaps.sums(resp, weights).reshape(sums.shape)

    def expected(self, resp: Array) -> Array:
        means: Array = self.gaps.expected(resp) + resp.sum(0)[:, None] * self.origin
        return means
