"""The conjugate prior of a Gaussian's mean and covariance."""

import math
from typing import Any

import attrs
import numpy as np

from emkit import linalg
from emkit.data import Rows
from emkit.families import clumps
from emkit.families.gaussian.moments import Whitened
from emkit.families.gaussian.survey import Frame
from emkit.families.options import brief, setting, spread
from emkit.protocols import Array


def _positive(value: Any) -> Any:
    if value is not None and (np.ndim(value) or setting(value) <= 0):
        raise ValueError(f"prior: shrinkage and dof must each be one number > 0, not {value!r}.")
    return setting(value)


@attrs.frozen(kw_only=True, repr=False)
class NormalInverseWishart:
    """covariance ~ InverseWishart(dof, scale), and mean ~ N(`mean`, covariance / shrinkage).

    Every component has this prior, restricted to the structure. If that is diagonal, each column
    has the prior for one dimension. The defaults follow Fraley and Raftery (2007), except that
    the distance between far-apart clumps of values does not count as spread.

    Parameters
    ----------
    mean : number or shape (d,), optional
        By default the data's.
    shrinkage : float, optional
        How many rows `mean` is worth. By default 0.01, times the share of the variance that lies
        within clumps.
    dof : float, optional
        By default d + 2, or 3 for a diagonal structure.
    scale : number, or shape (d,) or (d, d), optional
        A number or a vector is the diagonal. By default the covariance within clumps, divided by
        k^(2 / d).
    """

    mean: Any = attrs.field(default=None, converter=setting, hash=False)
    shrinkage: float | None = attrs.field(default=None, converter=_positive)
    dof: float | None = attrs.field(default=None, converter=_positive)
    scale: Any = attrs.field(default=None, converter=setting, hash=False)
    __repr__ = brief

    def resolve(self, sample: Rows, frame: Frame, diagonal: bool) -> Prior:
        """Fill in the defaults."""
        d = sample.x.shape[1]
        mean, scale, share = _describe(sample, frame)
        if self.mean is not None:
            mean = spread(self.mean, (d,), "prior: mean")
        if np.ndim(self.scale) == 2:
            scale = spread(self.scale, (d, d), "prior: scale")
        elif self.scale is not None:
            scale = np.diag(spread(self.scale, (d,), "prior: scale"))
        if not is_covariance(scale):
            raise ValueError("prior: scale must be symmetric and positive definite.")
        p = 1 if diagonal else d
        dof = p + 2.0 if self.dof is None else self.dof
        if not dof > p - 1:
            raise ValueError(f"prior: dof is {dof:g}, but must be above {p - 1}.")
        scale = np.diag(scale) if diagonal else (scale + scale.T) / 2
        return Prior(np.array(mean), self.shrinkage or 0.01 * share, dof, np.array(scale))


def is_covariance(matrices: Array) -> Any:
    """Whether each matrix is positive definite, and symmetric to six digits."""
    return linalg.is_positive_definite(matrices) & agree(matrices, matrices.mT)


def agree(covariances: Array, others: Array, share: float = 1e-6) -> Any:
    spreads = np.sqrt(np.abs(linalg.diagonal(covariances)))
    slack = share * spreads[..., :, None] * spreads[..., None, :]
    return (abs(covariances - others) <= slack).all((-2, -1))


def _describe(rows: Rows, frame: Frame) -> tuple[Array, Array, float]:
    """The mean, the covariance within clumps, and the least share of a variance that it holds.

    Where the rows are too few for a covariance, it has only the variances.
    """
    known, weights = ~np.isnan(rows.x), rows.frequencies
    counts = weights @ known + 1e-300
    z = np.where(known, rows.x - frame.centre, 0.0)
    offset = weights @ z / counts
    totals = weights @ np.square((z - offset) * known)
    for j, seen in enumerate(known.T):
        labels = np.searchsorted(clumps.cuts(rows.x[seen, j]), rows.x[seen, j], "right")
        sums, sizes = (np.bincount(labels, a[seen]) for a in (weights * z[:, j], weights))
        z[seen, j] -= (sums / sizes)[labels]
    within = weights @ np.square(z)
    share = np.min(within / (totals + 1e-300), where=within > 0, initial=1)
    z /= np.sqrt(np.maximum(counts - 1, counts / 2))
    covariance = (z.T * weights) @ z
    variances = np.diag(covariance)
    if not linalg.is_positive_definite(covariance - np.diag(1e-9 * variances)):
        covariance = np.diag(np.where(variances > 0, variances, 1e4 * frame.floor))
    return frame.centre + offset, covariance, max(float(share), 1e-100)


@attrs.frozen(eq=False)
class Prior:
    """A `NormalInverseWishart` with every setting known."""

    mean: Array
    shrinkage: float
    dof: float
    scale: Array  # (d, d), or (d,) for a diagonal structure

    @property
    def dimension(self) -> int:
        return len(self.mean) if self.scale.ndim == 2 else 1

    @property
    def count(self) -> float:
        """How many rows it is worth to the covariance."""
        return self.dof + self.dimension + 2

    def log_density(self, components: Whitened) -> Any:
        """Summed over the components."""
        d, p, dof = len(self.mean), self.dimension, self.dof
        offsets, whitener = components.means - self.mean, components.whitener
        if components.diagonal:
            squares = (whitener**2 * (self.scale + self.shrinkage * offsets**2)).sum(-1)
            log_det = np.log(self.scale).sum()
        else:
            scale = self.scale + self.shrinkage * offsets[..., :, None] * offsets[..., None, :]
            squares = (whitener @ scale * whitener).sum((-2, -1))
            log_det = np.linalg.slogdet(self.scale)[1]
        log_gamma = sum(math.lgamma((dof - i) / 2) + i / 2 * math.log(math.pi) for i in range(p))
        constant = dof / 2 * (log_det - d * math.log(2)) - d / p * log_gamma
        constant += d / 2 * math.log(self.shrinkage / (2 * math.pi))
        log_root = components.log_peak + d / 2 * math.log(2 * math.pi)  # of the precision's det
        return (constant + self.count * log_root - squares / 2).sum(-1)
