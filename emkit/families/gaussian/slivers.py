"""Tell a small real component from a spurious one."""

import numpy as np
from numpy.typing import NDArray

from emkit import linalg
from emkit.families.gaussian.moments import GaussianParams
from emkit.protocols import Array


def find_slivers(needed: int, counts: Array, params: GaussianParams) -> NDArray[np.bool_]:
    """Components that owe their likelihood to a chance alignment of rows.

    Small is not spurious: a handful of rows far from all the others is a real cluster. The same
    handful inside another cluster is not, and neither is a sheet through a few dozen.
    """
    small: NDArray[np.bool_] = counts < 6 * needed
    if not small.any():
        return small
    d = params.means.shape[-1]
    shares = counts / counts.sum(-1, keepdims=True)
    pooled = (shares[..., None, None] * params.covariances).sum(-3, keepdims=True)
    thin = ~linalg.is_positive_definite(params.covariances - 1e-3 * pooled)
    small = counts < np.where(thin, 6 * needed, max(2 * needed, 5) * bool(needed))
    whitener, _ = linalg.whitener(params.covariances)
    offsets = params.means[..., None, :, :] - params.means[..., :, None, :]
    distances = ((offsets @ whitener.mT) ** 2).sum(-1)  # [i, j]: of mean j, as component i sees it
    larger = counts[..., :, None] > counts[..., None, :]
    inside = larger & (distances < d + 6 * np.sqrt(2 * d) + 6)  # as far out as its own rows go
    # In many columns that is far. Six standard deviations will do for a mean of plenty of rows,
    # once we allow for how a covariance from few rows makes all else look further away.
    stretch = counts / np.maximum(counts - d, counts / 4)
    inside &= (distances < 36 * stretch[..., None]) | (counts < 1.5 * needed)[..., None, :]
    too_few = counts < (needed + 0.99) * bool(needed)
    slivers: NDArray[np.bool_] = (small & inside.any(-2)) | too_few
    return slivers
