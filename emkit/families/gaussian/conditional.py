"""What each component says of a row's missing cells, given its other cells.

Take z = x - origin, with zeros in the missing cells M. If P is the inverse covariance, and g the
entries M of P (z - mean), then those cells are normal with covariance C = inverse(P[M, M]) and
mean -C g, and the density of the other cells is

    log N(z) + g'Cg / 2 + log det(2 pi C) / 2.

So the complete-data kernel runs on z, and these classes correct its results at a cost that
depends only on the missing cells. All components, of all candidates, lie along one axis, K.
"""

from typing import Any

import numpy as np

from emkit import linalg
from emkit.data import Rows
from emkit.families.gaussian import gaps, moments
from emkit.families.gaussian.moments import Whitened
from emkit.linalg import LOG_2PI
from emkit.products import project, weighted_sums
from emkit.protocols import Array

THIN = 1e6  # a loss of precision in P, beyond which one component alone takes a slower route


class Uncorrelated:
    """Diagonal covariances: a row's other cells say nothing of the missing ones."""

    thin = False

    def __init__(self, rows: Rows, filled: Rows, components: Whitened):
        d = rows.x.shape[1]
        self.blank = filled.memo("blank", lambda _: np.isnan(rows.x).T.astype(float, order="C"))
        self.offsets = (components.means - filled.frame.centre).reshape(-1, d)
        self.variances = components.whitener.reshape(-1, d) ** -2
        self.volumes = (LOG_2PI + np.log(self.variances)) / 2

    def log_density(self) -> Array:
        """What to add to log N(z), shape (K, n)."""
        return project(self.volumes + self.offsets**2 / (2 * self.variances), self.blank)

    def log_peak(self) -> Array:
        """The part of that which does not depend on z."""
        return project(self.volumes, self.blank)

    def sums(self, resp: Array, weights: Array) -> Array:
        """What to add to the features' sums: means count by `weights`, variances by `resp`."""
        mass = weighted_sums(weights, self.blank)
        counts = mass if resp is weights else weighted_sums(resp, self.blank)
        linear = mass * self.offsets
        squares = linear * self.offsets + counts * self.variances
        return np.hstack([np.zeros((len(mass), 1)), linear, squares])

    def expected(self, resp: Array) -> Array:
        """The sum over components of `resp` times z's mean, (n, d). Only missing cells count."""
        means: Array = resp.T @ self.offsets
        return means


class Correlated:
    """Any covariances. K is the last axis here, so that gathering rows copies runs of memory."""

    def __init__(self, rows: Rows, filled: Rows, components: Whitened):
        self.gaps = found = rows.memo("gaps", lambda rows: gaps.find(np.isnan(rows.x)))
        origin, self.d = filled.frame.centre, rows.x.shape[1]
        self.known = filled.memo("known", lambda filled: _known(filled.x, origin, found))
        affine = components.affine(origin).reshape(-1, self.d, self.d + 1)
        # Row j holds the coefficients of (1, z) in entry j of P (z - mean).
        slopes = np.ascontiguousarray((affine[..., 1:].mT @ affine).transpose(1, 2, 0))
        negated = -slopes
        self.k = k = len(affine)
        whitener = affine[0, :, 1:]
        self.thin = k == 1 and (whitener**2 > THIN * whitener.diagonal() ** 2).any()
        g = np.empty((len(self.known), k))
        for j, cells in found.spans:
            np.matmul(self.known[cells], negated[j], out=g[cells])
        g = g.take(found.by_group, 0)

        precision = slopes[:, 1:].reshape(-1, k)
        self.means = np.empty_like(g)
        self.squares, self.volumes = np.zeros((2, len(found.rows) + 1, k))
        self.covariances = []
        for group in found.groups:
            m, _, n_patterns = group.blocks.shape
            if self.thin:
                roots, log_det = _inverse_roots_by_qr(whitener, group.blocks[0] % self.d)
            else:
                roots, log_det = _inverse_roots(precision.take(group.blocks, 0))
            self.volumes[group.rows] = ((m * LOG_2PI - log_det) / 2).take(group.patterns, 0)
            self.covariances.append(np.einsum("capk,cbpk->abpk", roots, roots))
            pull, means = (part[group.cells].reshape(m, -1, k) for part in (g, self.means))
            # Through C's root: C itself would square the condition number in the rounding error.
            if n_patterns == 1:
                transposed = _by_component(roots[:, :, 0])
                whitened = _by_component(pull) @ transposed
                means[:], whitened = (whitened @ transposed.mT).T, whitened.T
            else:
                roots = roots.take(group.patterns, 2)
                whitened = np.einsum("abnk,bnk->ank", roots, pull)
                np.einsum("abnk,ank->bnk", roots, whitened, out=means)
            np.einsum("ank,ank->nk", whitened, whitened, out=self.squares[group.rows])

    def log_density(self) -> Array:
        return (self.squares / 2 + self.volumes).take(self.gaps.positions, 0).T

    def log_peak(self) -> Array:
        return self.volumes.take(self.gaps.positions, 0).T

    def sums(self, resp: Array, weights: Array) -> Array:
        found, d, k = self.gaps, self.d, self.k
        mass = weights.T[found.rows]
        counts = mass if resp is weights else resp.T[found.rows]
        weighted, products = np.empty_like(self.means), np.empty((len(found.by_entry), k))
        for group, covariances in zip(found.groups, self.covariances, strict=True):
            m, _, n_patterns = group.blocks.shape
            means = self.means[group.cells].reshape(m, -1, k)
            scaled = np.multiply(
                means, mass[group.rows], out=weighted[group.cells].reshape(m, -1, k)
            )
            out = products[group.pairs].reshape(m, m, -1, k)
            if n_patterns == 1:
                out[:, :, 0] = (_by_component(scaled).mT @ _by_component(means)).T
                out += covariances * counts[group.rows].sum(0)
            else:
                covariances.take(group.patterns, 2, out, "clip")  # "clip" is unbuffered
                out *= counts[group.rows]
                out += scaled[:, None] * means
        # Products of a missing cell with an observed one, and then of two missing cells.
        weighted, total = weighted.take(found.by_column, 0), np.zeros((d + 1, d + 1, k))
        for j, cells in found.spans:
            np.matmul(self.known[cells].T, weighted[cells], out=total[j + 1])
        total = total + total.swapaxes(0, 1)
        both = np.add.reduceat(products.take(found.by_entry, 0), found.entry_starts)
        total[1:, 1:][np.divmod(found.entries, d)] += both
        return moments.pack(total.T)

    def expected(self, resp: Array) -> Array:
        result = np.zeros((resp.shape[-1], self.d))
        cells = self.gaps.cell_rows, self.gaps.cell_columns
        result[cells] = np.vecdot(self.means, resp.T[cells[0]])
        return result


def _known(x: Array, origin: Array, found: gaps.Gaps) -> Array:
    """(1, z) for the row of each missing cell, column by column."""
    return moments.linear_features(x, origin).T.take(found.cell_rows[found.by_column], 0)


def _by_component(array: Array) -> Array:
    return np.ascontiguousarray(array.T)


def _inverse_roots_by_qr(whitener: Array, columns: Any) -> tuple[Array, Array]:
    """`_inverse_roots` for the patterns `columns`, (m, p), without forming P = W'W."""
    upper: Any = np.linalg.qr(whitener[:, columns].transpose(2, 0, 1), mode="r")
    log_det = np.log(linalg.diagonal(upper) ** 2).sum(1)
    return np.linalg.inv(upper).T[..., None], log_det[:, None]


def _inverse_roots(blocks: Array) -> tuple[Array, Array]:
    """`linalg.whitener`, for matrices of shape (m, m, ...), which it overwrites."""
    if len(blocks) <= linalg.SMALL:
        return linalg.eliminate(blocks)
    roots, log_det = linalg.whitener(np.moveaxis(blocks, (0, 1), (-2, -1)))
    return np.ascontiguousarray(np.moveaxis(roots, (-2, -1), (0, 1))), log_det
