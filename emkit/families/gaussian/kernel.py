"""The Gaussian E-step, by whichever of three routes is both right and quickest.

* Quadratic features about the data's centre: two matrix products for all the components.
* Whitening, when there are so many columns that building those features would cost more.
* For a component so far out or so thin that sums about the centre would cancel, whitening about
  an anchor of its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emkit.data import Rows
from emkit.families.gaussian import moments
from emkit.families.gaussian.moments import GaussianParams, Moments, Whitened
from emkit.products import project, weighted_sums
from emkit.protocols import Array

# The most cancellation that the shared routes may suffer, as a multiple of rounding error.
# Candidates in a batch are only ranked, so they can bear more.
CANCELLATION, BATCH_CANCELLATION = 1e5, 1e9
NEGLIGIBLE = 1e-24  # a responsibility this far below the component's largest changes no sum


class Kernel(NamedTuple):
    """What every chunk needs of the parameters."""

    components: Whitened
    coefficients: Array  # natural parameters (k, m), or whitening maps (k, d, d + 1)
    anchors: Array
    far: NDArray[np.bool_] | None  # (k,): the components that have anchors of their own
    cancellation: Any = None  # (k,), about the centre

    def take(self, index: Any) -> Kernel:
        """Some of the components."""
        components = Whitened(*(part[index] for part in self.components))
        if self.far is None:
            return Kernel(components, self.coefficients[index], self.anchors, None)
        return Kernel(components, self.coefficients[index], self.anchors[index], self.far[index])


def is_wide(d: int, k: int, diagonal: bool) -> bool:
    """Whether to whiten. Features cost d^2 / 2 slow writes a row, however few the components."""
    return not diagonal and d > 6 + 3 * min(k, 14)


def cancellation(components: Whitened, variances: Array, anchors: Array) -> Array:
    """The size of the terms that cancel in each component's log-density, shape (k,)."""
    offsets = components.means - anchors
    sizes: Array = np.vecdot(offsets * offsets + variances, components.precisions())
    return sizes


def about(components: Whitened, centre: Array) -> Kernel:
    """The kernel that takes every component about `centre`."""
    wide = is_wide(len(centre), components.log_peak.size, components.diagonal)
    coefficients = components.affine(centre) if wide else components.natural(centre)
    return Kernel(components, coefficients, centre, None)


def build(params: GaussianParams, centre: Array, diagonal: bool) -> Kernel:
    components = Whitened.of(params, diagonal)
    coefficients = about(components, centre).coefficients
    variances = params.covariances.diagonal(0, -2, -1)
    limit = CANCELLATION if params.means.ndim == 2 else BATCH_CANCELLATION
    if diagonal:  # the same, from terms that are at hand
        sizes = 2 * (components.log_peak - coefficients[..., 0])
    else:
        sizes = cancellation(components, variances, centre)
    far = sizes > limit
    if not np.count_nonzero(far):
        return Kernel(components, coefficients, centre, None, sizes)
    # Anchors sit on a coarse grid, so that they stay put while a component settles.
    grid = 8.0 ** np.ceil(np.log2(variances) / 6)
    anchors = np.where(far[..., None], np.round(params.means / grid) * grid, centre)
    return Kernel(components, coefficients, anchors, far, sizes)


def evaluate(rows: Rows, kernel: Kernel) -> tuple[Array, Callable[[Array], Moments]]:
    components, coefficients, anchors, far, _ = kernel
    centre, floor = rows.frame.centre, rows.frame.floor
    wide = coefficients.ndim > components.means.ndim
    if wide:
        linear = rows.memo("linear", lambda rows: moments.linear_features(rows.x, centre))
        log_density = _whitened_log_density(linear, coefficients, components.log_peak)
    else:
        quadratic = rows.memo(
            "squares" if components.diagonal else "products",
            lambda rows: moments.features(rows.x, centre, components.diagonal),
        )
        log_density = project(coefficients, quadratic)
    apart = [] if far is None else list(zip(*np.nonzero(far), strict=True))
    for j in apart:
        log_density[j] = _centred_log_density(rows.x, *(part[j] for part in components))

    def collect(resp: Array) -> Moments:
        if wide:
            sums = np.array([_sums(linear, r, False) for r in resp.reshape(-1, len(rows))])
            sums = sums.reshape(*resp.shape[:-1], -1)
        else:
            sums = weighted_sums(resp, quadratic)
        for j in apart:
            sums[j] = _sums(rows.x.T, resp[j], components.diagonal, anchors[j])
        return Moments(sums, anchors, floor)

    return log_density, collect


def _whitened_log_density(linear: Array, affine: Array, log_peak: Array) -> Array:
    n, d = linear.shape[1], affine.shape[-2]
    maps = affine.reshape(-1, d, d + 1)
    squares = np.zeros((len(maps), n))
    # The maps are triangular, so a band of their rows needs only the columns up to its end.
    band = -(-d // max(1, round(d / 16)))
    for top in range(0, d, band):
        part = maps[:, top : top + band, : top + band + 1]
        residuals = part.reshape(-1, part.shape[-1]) @ linear[: part.shape[-1]]
        residuals = residuals.reshape(len(maps), -1, n)
        squares += np.einsum("kdn,kdn->kn", residuals, residuals)
    return log_peak[..., None] - 0.5 * squares.reshape(*log_peak.shape, n)


def _centred_log_density(x: Array, mean: Array, whitener: Array, log_peak: Array) -> Array:
    z = np.subtract(x.T, mean[:, None], order="C")
    residuals = whitener[:, None] * z if whitener.ndim == 1 else whitener @ z
    log_density: Array = log_peak - 0.5 * np.einsum("dn,dn->n", residuals, residuals)
    return log_density


def _sums(table: Array, resp: Array, diagonal: bool, anchor: Array | None = None) -> Array:
    """One component's feature sums, from columns of (1, z), or from columns of x and an anchor."""
    members = np.flatnonzero(resp > NEGLIGIBLE * resp.max())
    if anchor is not None:
        table, resp = moments.linear_features(table.T[members], anchor), resp[members]
    elif len(members) < 0.7 * len(resp):
        table, resp = table.take(members, 1), resp[members]
    scaled = table * np.sqrt(resp)
    if diagonal:
        return np.concatenate([scaled.dot(scaled[0]), np.einsum("dn,dn->d", scaled, scaled)[1:]])
    return moments.pack(scaled.dot(scaled.T))  # NumPy sees the symmetry, and does half the work
