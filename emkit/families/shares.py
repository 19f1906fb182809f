"""What the families share whose parameter `probs` adds up to 1 along its last axis."""

from typing import Any, ClassVar

import attrs
import numpy as np

from emkit.errors import DataError
from emkit.families import options, priors
from emkit.families.kernel import log_probability
from emkit.families.support import MARGIN
from emkit.linalg import EPS
from emkit.protocols import Array


class Shares:
    """The statistics are each outcome's expected count, shaped as `probs` is."""

    prior: priors.Dirichlet | None
    fixed: options.Fixed
    broadcasts: ClassVar[bool] = True
    discrete: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True
    __repr__ = options.brief

    def m_step(self, stats: Array, params: Any) -> Any:
        return attrs.evolve(params, probs=priors.simplex(stats, self.prior, self._held(params)))

    def complete_loglik(self, stats: Array, params: Any) -> Any:
        return (stats * log_probability(params.probs)).sum(self._axes(params))

    def rounding(self, stats: Array, params: Any) -> Any:
        return 4 * EPS * np.abs(stats).sum(self._axes(params))  # shares add up only so exactly

    def log_prior(self, params: Any) -> Any:
        if self.prior is None:
            return 0.0
        held = self._held(params)
        return self.prior.log_density(params.probs, held is None or np.isnan(held))

    def loosen(self, stats: Array, params: Any) -> Any:
        least = MARGIN / (stats.sum(-1, keepdims=True) + 1) / stats.shape[-1]
        return self._normalized(params, np.maximum(params.probs, least))

    def admit(self, params: Any) -> Any:
        if (abs(params.probs.sum(-1) - 1) > 1e-6).any():
            raise DataError("start: probs must add up to 1 along their last axis.")
        return self._normalized(params, params.probs)

    @property
    def exchangeable(self) -> bool:
        return options.treats_alike(self.prior, self.fixed, inner=1)

    def n_params(self, params: Any) -> int:
        held = self._held(params)
        return priors.n_free_shares(params.probs * np.nan if held is None else held)

    def _first(self, ones: Any) -> Any:
        """First parameters, from some whose `probs` are all 1. The options must suit that shape."""
        priors.check_shapes(self.prior, ones.probs)
        if (held := self._held(ones)) is not None:
            priors.check_shares(held, "probs")
        return self.m_step(ones.probs, ones)

    def _normalized(self, params: Any, probs: Array) -> Any:
        return attrs.evolve(params, probs=priors.simplex(probs, None, self._held(params)))

    def _held(self, params: Any) -> Array | None:
        """The fixed shares, with NaN for the free ones; None if all are free."""
        return options.held(self.fixed, "probs", params.probs) if self.fixed else None

    def _axes(self, params: Any) -> tuple[int, ...]:
        """Those of `probs`, less a batch's."""
        return (-2, -1)
