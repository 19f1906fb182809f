"""The exact Gaussian E-step on rows with missing cells, if those are missing at random."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emkit import linalg
from emkit.data import Rows
from emkit.families.gaussian import kernel
from emkit.families.gaussian.conditional import Correlated, Uncorrelated
from emkit.families.gaussian.moments import GaussianParams, Moments, Whitened
from emkit.products import weighted_sums
from emkit.protocols import Array


def row_size(rows: Rows, k: int, complete: int) -> int:
    """What a row counts for in sizing chunks, if a complete one counts for `complete` floats."""
    if not rows.has_blanks:
        return complete
    lacking = np.isnan(rows.x[:: 1 + len(rows) // 256]).sum(1)
    pairs = np.mean(lacking * lacking)
    # Each chunk pays for all its groups and patterns, so larger chunks beat staying in the cache.
    return int(complete + k * pairs) // 4 if pairs else complete


def sketch(rows: Rows, blank: GaussianParams, resp: Array) -> GaussianParams:
    """Each group's mean and variance in each column, from the cells that are observed."""
    centre, d = rows.frame.centre, rows.x.shape[1]
    sums = np.zeros((*resp.shape[:-1], 3 * d))
    for chunk in rows.chunks(8192):
        known = ~np.isnan(chunk.x)
        z = np.where(known, chunk.x - centre, 0.0)
        part = resp[..., chunk.first - rows.first :][..., : len(chunk)]
        part = part if chunk.weights is None else part * chunk.weights
        sums += weighted_sums(part + 0.0, np.hstack([known, z, z * z]).T)
    counts, first, second = np.split(sums, 3, -1)
    offsets, squares = first / (counts + 1e-300), second / (counts + 1e-300)
    variances = np.maximum(squares - offsets**2, 1e-14 * squares + 1e4 * rows.frame.floor)
    variances = np.where(counts > 0, variances, linalg.diagonal(blank.covariances))
    return GaussianParams(centre + offsets, linalg.diagonal_matrices(variances))


class Evaluation:
    """The density of each row's observed cells, and the expected moments of whole rows.

    Attributes
    ----------
    log_density : shape (..., k, n)
    """

    def __init__(self, rows: Rows, ready: kernel.Kernel):
        self.rows, self.ready = rows, ready
        filled = rows.memo("filled", lambda rows: _filled(rows, rows.frame.centre))
        self.shared = _Part(rows, filled, ready._replace(far=None), ...)
        self.apart = []  # the components that have anchors of their own
        for j in [] if ready.far is None else zip(*np.nonzero(ready.far), strict=True):
            alone, anchor = Whitened(*(a[j][None] for a in ready.components)), ready.anchors[j]
            own = kernel.about(alone, anchor, "features" if alone.diagonal else "whitened")
            own = own._replace(negligible=ready.negligible)
            self.apart.append(_Part(rows, _filled(rows, anchor), own, j))
        self.log_density = self._join(lambda part: part.log_density)

    def _join(self, read: Callable[[_Part], Array]) -> Array:
        result = read(self.shared)
        for part in self.apart:
            result[part.index] = read(part)[0]
        return result

    def log_peak(self) -> Array:
        """The greatest density that each row's pattern allows, shaped as `log_density` is."""
        lift = self._join(lambda part: part.gaps.log_peak().reshape(part.log_density.shape))
        return lift + self.ready.components.log_peak[..., None]

    def collect(self, resp: Array, weights: Array | None = None) -> Moments:
        """Expected moments. Rows count by `weights`, if given, but their uncertainty by `resp`."""
        sums = self._join(lambda part: part.sums(resp, weights))
        return Moments(sums, self.ready.anchors, self.rows.frame.floor)

    def impute(self, resp: Array) -> Array:
        """The rows, with each missing cell's mean under the responsibilities `resp`."""
        near = resp if self.ready.far is None else resp * ~self.ready.far[:, None]
        means = self.shared.expected(near) + sum(part.expected(resp) for part in self.apart)
        return np.where(np.isnan(self.rows.x), means, self.rows.x)


def _filled(rows: Rows, origin: Array) -> Rows:
    """The table centred on `origin`, with that in its missing cells."""
    x = np.where(np.isnan(rows.x), origin, rows.x)
    return rows.replace(x=x, frame=rows.frame._replace(centre=origin))


class _Part:
    """The components at `index`, which share an origin."""

    def __init__(self, rows: Rows, filled: Rows, ready: kernel.Kernel, index: Any):
        self.index, self.origin = index, filled.frame.centre
        kind = Uncorrelated if ready.components.diagonal else Correlated
        self.gaps = kind(rows, filled, ready.components)
        self.log_density, self.collect = kernel.evaluate(filled, ready)
        self.log_density += self.gaps.log_density().reshape(self.log_density.shape)
        if self.gaps.thin:  # that sum cancels, but the completed rows' distances do not
            means, whitener, log_peak = ready.components
            z = filled.x - means + self.gaps.expected(np.ones((1, len(rows))))
            squares = np.square(z @ whitener.mT).sum(-1)
            self.log_density = log_peak[..., None] + self.gaps.log_peak() - squares / 2

    def _own(self, by_row: Array) -> Array:
        return np.reshape(by_row[self.index], (-1, by_row.shape[-1]))

    def sums(self, resp: Array, weights: Array | None) -> Array:
        resp = self._own(resp)
        weights = resp if weights is None else self._own(weights)
        sums = self.collect(weights.reshape(self.log_density.shape)).sums
        return sums + self.gaps.sums(resp, weights).reshape(sums.shape)

    def expected(self, resp: Array) -> Array:
        resp = self._own(resp)
        means: Array = self.gaps.expected(resp) + resp.sum(0)[:, None] * self.origin
        return means
