"""Means and covariances held at given values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emkit import linalg
from emkit.families.gaussian.prior import is_covariance
from emkit.families.options import Fixed, spread
from emkit.protocols import Array


class Held(NamedTuple):
    """The fixed values, with NaN throughout a component that is free."""

    means: Array  # (k, d)
    covariances: Array  # (k, d, d)

    @classmethod
    def of(cls, fixed: Fixed, k: int, d: int, names: Sequence[str]) -> Held:
        """`names` are the two keys of `fixed`, which a Student t calls by other words."""
        means, covariances = (np.asarray((fixed or {}).get(name, np.nan)) for name in names)
        if d == 1 and means.ndim == 1:
            means = means[:, None]
        if covariances.ndim < 2:  # a variance for each component, the same in every direction
            covariances = spread(covariances, (k,), f"fixed: {names[1]}")[:, None, None] * np.eye(d)
        return cls(
            spread(means, (k, d), f"fixed: {names[0]}"),
            spread(covariances, (k, d, d), f"fixed: {names[1]}"),
        )

    @property
    def free(self) -> NDArray[np.intp]:
        """The components whose covariance is estimated."""
        return np.flatnonzero(np.isnan(self.covariances[:, 0, 0]))

    def check(self, diagonal: bool, names: Sequence[str]) -> None:
        for name, values in zip(names, self, strict=True):
            blank = np.isnan(values).reshape(len(values), -1)
            for j in np.flatnonzero(blank.any(1) & ~blank.all(1)):
                raise ValueError(
                    f"fixed: {name} is partly NaN for component {j}. Give all of that "
                    "component's values, or leave them all NaN."
                )
        given = np.delete(self.covariances, self.free, 0)
        if not is_covariance(given).all():
            raise ValueError(f"fixed: {names[1]} must be symmetric and positive definite.")
        if diagonal and (given != linalg.diagonal_matrices(linalg.diagonal(given))).any():
            raise ValueError(f"fixed: {names[1]} must be diagonal, as the structure is.")


def put(values: Array, estimate: Any) -> Array:
    """`estimate`, but for the `values` that are not NaN."""
    return np.where(np.isnan(values), estimate, values)
