"""The Gaussian E-step, by whichever route is both right and quickest.

* "features": quadratic features about the data's centre, and two products for all the components.
* "whitened": whitening, when there are so many columns that those features would cost more.
* "tied": equal covariances share their quadratic term, so only the linear ones are done k times.

A component so far out or so thin that sums about the centre would cancel is then done again, by
whitening about an anchor of its own.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emkit.data import Rows
from emkit.families.gaussian import moments
from emkit.families.gaussian.moments import GaussianParams, Moments, Whitened
from emkit.families.gaussian.structures import Structure
from emkit.products import project, weighted_sums
from emkit.protocols import Array

# The most cancellation that the shared routes may suffer, as a multiple of rounding error.
# Candidates in a batch are only ranked, so they can bear more.
CANCELLATION, BATCH_CANCELLATION = 1e5, 1e9

type Route = Literal["features", "whitened", "tied"]


class Kernel(NamedTuple):
    """What every chunk needs of the parameters."""

    route: Route
    components: Whitened
    coefficients: Array  # natural parameters (k, m); if "whitened", maps (k, d, d + 1)
    anchors: Array
    far: NDArray[np.bool_] | None  # (k,): the components that have anchors of their own
    cancellation: Any = None  # (k,), about the centre
    negligible: float = 1e-24  # a responsibility this far below the largest changes no sum

    def take(self, index: Any) -> Kernel:
        """Some of the components."""
        components = Whitened(*(part[index] for part in self.components))
        some = self._replace(components=components, coefficients=self.coefficients[index])
        if self.far is None:
            return some
        return some._replace(anchors=self.anchors[index], far=self.far[index])


def choose_route(rows: Rows, k: int, structure: Structure, batch: int = 1) -> Route:
    """Features cost d^2 / 2 slow writes a row, however few the components. Many components repay
    that, and so does using them twice, for the density and for the sums."""
    d = rows.x.shape[1]
    if structure.diagonal:
        return "features"
    is_wide = d > (max(k, 5) if rows.density_only else 6 + 3 * min(k * batch, 14))
    if structure.tied and (is_wide or (d > 7 and batch == 1)):
        return "tied"
    return "whitened" if is_wide else "features"


def cancellation(components: Whitened, variances: Array, anchors: Array) -> Array:
    """The size of the terms that cancel in each component's log-density, shape (k,)."""
    offsets = components.means - anchors
    sizes: Array = np.vecdot(offsets * offsets + variances, components.precisions())
    return sizes


def about(components: Whitened, centre: Array, route: Route) -> Kernel:
    """The kernel that takes every component about `centre`."""
    coefficients = components.affine(centre) if route == "whitened" else components.natural(centre)
    return Kernel(route, components, coefficients, centre, None)


def build(params: GaussianParams, rows: Rows, structure: Structure) -> Kernel:
    centre, (*batch, k, _) = rows.frame.centre, params.means.shape
    components = Whitened.of(params, structure.diagonal)
    variances = params.covariances.diagonal(0, -2, -1)
    sizes = cancellation(components, variances, centre)
    far = sizes > (BATCH_CANCELLATION if batch else CANCELLATION)
    route, any_far = choose_route(rows, k, structure, math.prod(batch)), np.count_nonzero(far)
    if route == "tied" and (any_far or np.ptp(params.covariances, -3).any()):
        route = "whitened"
    kernel = about(components, centre, route)._replace(cancellation=sizes)
    if not any_far:
        return kernel
    # Anchors sit on a coarse grid, so that they stay put while a component settles.
    grid = 8.0 ** np.ceil(np.log2(variances) / 6)
    anchors = np.where(far[..., None], np.round(params.means / grid) * grid, centre)
    return kernel._replace(anchors=anchors, far=far)


def evaluate(rows: Rows, kernel: Kernel) -> tuple[Array, Callable[[Array], Moments]]:
    route, components, _, anchors, far, *_ = kernel
    log_density, sums_of = ROUTES[route](rows, kernel)
    apart = [] if far is None else list(zip(*np.nonzero(far), strict=True))
    for j in apart:
        log_density[j] = _centred_log_density(rows.x, *(part[j] for part in components))

    def collect(resp: Array) -> Moments:
        sums = sums_of(resp)
        for j in apart:
            sums[j] = _sums(rows.x.T, resp[j], kernel, anchors[j])
        return Moments(sums, anchors, rows.frame.floor)

    return log_density, collect


def _by_features(rows: Rows, kernel: Kernel) -> tuple[Array, Callable[[Array], Array]]:
    diagonal = kernel.components.diagonal
    name = "squares" if diagonal else "products"
    features = rows.memo(name, lambda rows: moments.features(rows.x, rows.frame.centre, diagonal))
    return project(kernel.coefficients, features), lambda resp: weighted_sums(resp, features)


def _by_whitening(rows: Rows, kernel: Kernel) -> tuple[Array, Callable[[Array], Array]]:
    linear = _linear(rows)
    log_density = _minus_half_squares(kernel.coefficients, linear)
    log_density += kernel.components.log_peak[..., None]
    return log_density, lambda resp: _all_sums(linear, resp, kernel)


def _by_tying(rows: Rows, kernel: Kernel) -> tuple[Array, Callable[[Array], Array]]:
    """Only the total of the components' second moments matters, so each gets an equal share."""
    linear, whitener = _linear(rows), kernel.components.whitener[..., :1, :, :]
    log_density = project(kernel.coefficients[..., : len(linear)], linear)
    log_density += _minus_half_squares(whitener, linear[1:])

    def sums_of(resp: Array) -> Array:
        sums = _all_sums(linear, resp.mean(-2, keepdims=True), kernel).repeat(resp.shape[-2], -2)
        sums[..., : len(linear)] = weighted_sums(resp, linear)
        return sums

    return log_density, sums_of


ROUTES = {"features": _by_features, "whitened": _by_whitening, "tied": _by_tying}


def _linear(rows: Rows) -> Array:
    return rows.memo("linear", lambda rows: moments.linear_features(rows.x, rows.frame.centre))


def _minus_half_squares(maps: Array, table: Array) -> Array:
    """-|map @ column|^2 / 2, for `maps` (..., d, m) whose last d columns are lower triangular."""
    *shape, d, m = maps.shape
    maps, n = maps.reshape(-1, d, m), table.shape[1]
    squares = np.zeros((len(maps), n))
    band = -(-d // max(1, round(d / 16)))
    for top in range(0, d, band):  # a band of rows needs only the columns up to its end
        part = maps[:, top : top + band, : top + band + m - d]
        residuals = part.reshape(-1, part.shape[-1]) @ table[: part.shape[-1]]
        residuals = residuals.reshape(len(maps), -1, n)
        squares += np.einsum("kdn,kdn->kn", residuals, residuals)
    squares *= -0.5
    return squares.reshape(*shape, n)


def _centred_log_density(x: Array, mean: Array, whitener: Array, log_peak: Array) -> Array:
    z = np.subtract(x.T, mean[:, None], order="C")
    residuals = whitener[:, None] * z if whitener.ndim == 1 else whitener @ z
    log_density: Array = log_peak - 0.5 * np.einsum("dn,dn->n", residuals, residuals)
    return log_density


def _all_sums(linear: Array, resp: Array, kernel: Kernel) -> Array:
    sums = np.array([_sums(linear, one, kernel) for one in resp.reshape(-1, resp.shape[-1])])
    return sums.reshape(*resp.shape[:-1], -1)


def _sums(table: Array, resp: Array, kernel: Kernel, anchor: Array | None = None) -> Array:
    """One component's feature sums, from columns of (1, z), or from columns of x and an anchor."""
    members = np.flatnonzero(resp > kernel.negligible * resp.max())
    if anchor is not None:
        table, resp = moments.linear_features(table.T[members], anchor), resp[members]
    elif len(members) < 0.7 * len(resp):
        table, resp = table.take(members, 1), resp[members]
    scaled = table * np.sqrt(resp)
    if kernel.components.diagonal:
        return np.concatenate([scaled.dot(scaled[0]), np.einsum("dn,dn->d", scaled, scaled)[1:]])
    return moments.pack(scaled.dot(scaled.T))  # NumPy sees the symmetry, and does half the work
