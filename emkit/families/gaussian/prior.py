"""The conjugate prior of a Gaussian's mean and covariance."""

import math
from typing import Any

import attrs
import numpy as np

from emkit import linalg
from emkit.data import Rows
from emkit.families.gaussian.moments import Whitened
from emkit.families.gaussian.survey import Frame
from emkit.families.options import brief, setting, spread
from emkit.protocols import Array


@attrs.frozen(kw_only=True, repr=False)
class NormalInverseWishart:
    """covariance ~ InverseWishart(dof, scale), and mean ~ N(`mean`, covariance / shrinkage).

    Every component has this prior, restricted to the structure. If that is diagonal, each column
    has the prior for one dimension. The defaults follow Fraley and Raftery (2007).

    Parameters
    ----------
    mean : number or shape (d,), optional
        By default the data's.
    shrinkage : float
        How many rows `mean` is worth.
    dof : float, optional
        By default d + 2, or 3 for a diagonal structure.
    scale : number, or shape (d,) or (d, d), optional
        A number or a vector is the diagonal. By default the data's covariance / k^(2 / d).
    """

    mean: Any = attrs.field(default=None, converter=setting, hash=False)
    shrinkage: float = attrs.field(
        default=0.01, converter=setting, validator=attrs.validators.gt(0)
    )
    dof: float | None = attrs.field(default=None, converter=setting)
    scale: Any = attrs.field(default=None, converter=setting, hash=False)
    __repr__ = brief

    def resolve(self, sample: Rows, frame: Frame, diagonal: bool) -> "Prior":
        """Fill in the defaults."""
        d = sample.x.shape[1]
        mean, scale = _describe(sample, frame)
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
        return Prior(np.array(mean), self.shrinkage, dof, np.array(scale))


def is_covariance(matrices: Array) -> Any:
    """Whether each matrix is positive definite, and symmetric to six digits."""
    return linalg.is_positive_definite(matrices) & agree(matrices, matrices.mT)


def agree(covariances: Array, others: Array, share: float = 1e-6) -> Any:
    spreads = np.sqrt(np.abs(linalg.diagonal(covariances)))
    slack = share * spreads[..., :, None] * spreads[..., None, :]
    return (abs(covariances - others) <= slack).all((-2, -1))


def _describe(rows: Rows, frame: Frame) -> tuple[Array, Array]:
    """The mean and covariance; or only the variances, where the rows are too few for more."""
    known = ~np.isnan(rows.x)
    weights = rows.frequencies
    counts = weights @ known
    z = np.where(known, rows.x - frame.centre, 0.0)
    offset = weights @ z / np.maximum(counts, 1e-300)
    z = (z - offset) * known / np.sqrt(np.maximum(counts - 1, counts / 2) + 1e-300)
    covariance = (z.T * weights) @ z
    variances = np.diag(covariance)
    if not linalg.is_positive_definite(covariance - np.diag(1e-9 * variances)):
        covariance = np.diag(np.where(variances > 0, variances, 1e4 * frame.floor))
    return frame.centre + offset, covariance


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
