"""The coordinates in which a regression keeps its sums, so that they do not cancel.

The design is made orthonormal, z, and the response is taken about one least-squares fit of all the
rows. A component whose line lies far from that one gets an anchor of its own.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np

from emkit import tree
from emkit.data import Rows
from emkit.data.tables import column_label
from emkit.errors import DataError
from emkit.families.clumps import usual_range
from emkit.families.gaussian.kernel import BATCH_CANCELLATION, CANCELLATION
from emkit.families.gaussian.moments import pack, packing
from emkit.linalg import EPS
from emkit.products import row_sums, weighted_sums
from emkit.protocols import Array


class Frame(NamedTuple):
    centre: Array  # (p,): the design's mean, but zero for the intercept, or without one
    whitener: Array  # (p, p): z = (design - centre) @ whitener
    forward: Array  # (p, p): design @ coefs = z @ forward @ coefs
    backward: Array  # its inverse
    pooled: Array  # (p,): the coefficients on z of the fit to all the rows
    sizes: Array  # (p,): how large each column of the design gets
    reach: Array  # (p,): the root mean square of z, which is 1 unless a covariate has wild values
    spread: float  # of the pooled residuals
    floor: float  # the least standard deviation that the guard allows

    def lines(self, coefs: Array) -> Array:
        """The coefficients on z, less the pooled ones."""
        lines: Array = coefs @ self.forward.T - self.pooled
        return lines

    def offsets(self, coefs: Array, anchors: Array) -> Array:
        """The coefficients on z, less each component's anchor, or the pooled ones if it has none.

        An anchor is on the centred design, so that whitening's rounding meets only what is left.
        """
        if not anchors.any():
            return self.lines(coefs)
        centred = coefs + (coefs @ self.centre)[..., None] * (np.arange(len(self.centre)) == 0)
        own = (centred - anchors) @ np.linalg.inv(self.whitener).T
        return np.where(anchors.any(-1, keepdims=True), own, self.lines(coefs))


@attrs.frozen(eq=False)
class Products:
    """Weighted sums: the upper triangle of products of (z, residual about the anchor), then 1."""

    sums: Array
    anchors: Array = tree.static()
    frame: Frame = tree.static()

    def matrices(self) -> Array:
        return self.sums.take(packing(len(self.frame.pooled)).unpack, -1)


def matrix(covariates: Array, intercept: bool) -> Array:
    return np.column_stack([np.ones(len(covariates)), covariates]) if intercept else covariates


def survey(rows: Rows, intercept: bool) -> Frame:
    sample = rows.thinned(2048)
    if _dependent(sample, intercept) is not None:  # a rare value may have been left out
        sample = rows
        if (j := _dependent(rows, intercept)) is not None:
            raise DataError(
                f"covariates, {column_label(rows.covariate_names, j - intercept)} is a linear "
                f"combination of {'the intercept and ' * intercept}the columns before it, so its "
                "coefficient cannot be estimated. Drop it, or give more rows."
            )
    design, y, centre = _centred(sample, intercept)
    r = np.asarray(np.linalg.qr(design, mode="r")) / np.sqrt(len(y))
    if _is_wild(design):
        # Whitening would squeeze the other rows together, and spread a wild value over columns.
        middle = np.median(design, 0) * (np.arange(len(r)) > 0) * intercept
        design, centre = design - middle, centre + middle
        r = np.diag(np.sqrt(np.square(design.clip(*usual_range(design))).mean(0)))
    whitener, shift = np.linalg.inv(r), np.outer(np.arange(len(r)) == 0, centre)
    backward = whitener - shift @ whitener
    z = design @ whitener
    reach = np.sqrt(np.square(z).mean(0))
    pooled = np.linalg.lstsq(z / reach, y)[0] / reach
    sizes, spread = np.abs(design + centre).max(0), float(np.std(y - z @ pooled))
    size = np.abs(y).max() + sizes @ np.abs(backward @ pooled)
    floor = max(1e-9 * spread, 1e3 * EPS * float(size), 1e-100)
    return Frame(centre, whitener, r + r @ shift, backward, pooled, sizes, reach, spread, floor)


def _is_wild(design: Array) -> bool:
    low, high = usual_range(design)
    return bool((np.abs(design - design.clip(low, high)) > 100 * (high - low)).any())


def _centred(rows: Rows, intercept: bool) -> tuple[Array, Array, Array]:
    """The design and the response in the rows that count, and the design's centre."""
    assert rows.covariates is not None
    used = ~np.isnan(rows.x[:, 0]) & (rows.weights is None or rows.weights > 0)
    design = matrix(rows.covariates[used], intercept)
    centre = design.sum(0) / max(len(design), 1) * intercept
    centre[0] = 0
    return design - centre, rows.x[used, 0], centre


def _dependent(rows: Rows, intercept: bool) -> int | None:
    """The first column of the design that adds nothing to those before it."""
    design, _, centre = _centred(rows, intercept)
    n, p = design.shape
    if n < p:
        return max(n, int(intercept))
    new = np.abs(np.diagonal(np.asarray(np.linalg.qr(design, mode="r"))))
    noise = 1e-9 * np.linalg.norm(design, axis=0) + 16 * EPS * np.sqrt(n) * np.abs(centre)
    return int((new <= noise).argmax()) if (new <= noise).any() else None


def coordinates(rows: Rows, intercept: bool) -> Array:
    """z above the pooled residual, shape (p + 1, n). A row without a response is all zeros."""
    assert rows.covariates is not None
    frame: Frame = rows.frame
    result = np.empty((len(frame.pooled) + 1, len(rows)))
    np.matmul(frame.whitener.T, (matrix(rows.covariates, intercept) - frame.centre).T, result[:-1])
    result[-1] = rows.x[:, 0] - frame.pooled @ result[:-1]
    if rows.has_blanks:
        result[:, np.isnan(rows.x[:, 0])] = 0
    return result


def anchors_of(lines: Array, sds: Array, frame: Frame) -> Array:
    """A line near each component whose sums about the pooled line would cancel; else zeros."""
    limit = CANCELLATION if lines.ndim == 2 else BATCH_CANCELLATION
    far = np.square(lines * frame.reach).sum(-1, keepdims=True) > limit * sds**2
    if not far.any():
        return np.zeros(lines.shape[-1])
    grid = 8.0 ** np.ceil(np.log2(sds) / 3) / frame.reach  # coarse, so that an anchor stays put
    anchors: Array = (np.round(lines / grid) * grid + frame.pooled) @ frame.whitener.T * far
    return anchors


def anchored(rows: Rows, table: Array, anchors: Array, intercept: bool) -> dict[Any, Array]:
    """For each component that has an anchor: `table`, but with the residuals about that."""
    assert rows.covariates is not None
    if not anchors.any():
        return {}
    centred = matrix(rows.covariates, intercept) - rows.frame.centre
    return {
        j: np.vstack([table[:-1], np.nan_to_num(rows.x[:, 0] - centred @ anchors[j])])
        for j in map(tuple, np.argwhere(anchors.any(-1)))
    }


def is_wide(p: int, k: int) -> bool:
    """Whether a product for each component costs less than all the pairs as features."""
    return p > 4 * k


def collect(
    rows: Rows, table: Array, anchors: Array, apart: dict[Any, Array], resp: Array
) -> Products:
    """The statistics of `resp`, for rows whose coordinates are `table`, or else in `apart`."""
    if is_wide(len(table), resp.size // len(rows)):
        sums = np.array([_sums(table, own) for own in resp.reshape(-1, len(rows))])
        sums = sums.reshape(*resp.shape[:-1], -1)
    else:
        sums = weighted_sums(resp, rows.memo("pairs", lambda _: _pairs(table)))
    for j, own in apart.items():
        sums[j] = _sums(own, resp[j])
    counts = row_sums(resp * ~np.isnan(rows.x[:, 0]) if rows.has_blanks else resp)
    return Products(np.concatenate([sums, counts[..., None]], -1), anchors, rows.frame)


def _pairs(table: Array) -> Array:
    p = len(table)
    pairs = np.empty((p * (p + 1) // 2, table.shape[1]))
    for i, start in enumerate(packing(p - 1).unpack.diagonal()):
        np.multiply(table[i], table[i:], out=pairs[start : start + p - i])
    return pairs


def _sums(table: Array, resp: Array) -> Array:
    return pack(np.dot(table * resp, table.T))
