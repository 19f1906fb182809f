"""What the families share whose parameter `probs` adds up to 1 along its last axis."""

from typing import Any, ClassVar

import attrs
import numpy as np

from emkit.errors import DataError
from emkit.families import options, priors
from emkit.families.support import margin
from emkit.protocols import Array


@attrs.frozen(repr=False)
class Shares:
    prior: priors.Dirichlet | None = priors.prior_field(priors.Dirichlet)
    fixed: options.Fixed = attrs.field(default=None, kw_only=True)
    broadcasts: ClassVar[bool] = True
    discrete: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True
    _margin = staticmethod(margin)

    def __repr__(self) -> str:
        return options.brief(self)

    @property
    def exchangeable(self) -> bool:
        return options.treats_alike(self.prior, self.fixed, inner=1)

    def log_prior(self, params: Any) -> Any:
        if self.prior is None:
            return 0.0
        held = self._held(params)
        return self.prior.log_density(params.probs, held is None or np.isnan(held))

    def n_params(self, params: Any) -> int:
        held = self._held(params)
        return priors.n_free_shares(np.full(params.probs.shape, np.nan) if held is None else held)

    def admit(self, params: Any) -> Any:
        if (abs(params.probs.sum(-1) - 1) > 1e-6).any():
            raise DataError("start: probs must add up to 1 along their last axis.")
        return attrs.evolve(params, probs=priors.simplex(params.probs, None, self._held(params)))

    def loosen(self, params: Any, counts: Array) -> Any:
        least = self._margin(counts, params.probs) / params.probs.shape[-1]
        probs = priors.simplex(np.maximum(params.probs, least), None, self._held(params))
        return attrs.evolve(params, probs=probs)

    def _held(self, params: Any) -> Array | None:
        """The fixed shares, with NaN for the free ones; None if all are free."""
        return options.held(self.fixed, "probs", params.probs) if self.fixed else None

    def _check_options(self, params: Any) -> None:
        priors.check_shapes(self.prior, params.probs)
        if (held := self._held(params)) is not None:
            priors.check_shares(held, "probs")

    def _estimate[P](self, counts: Array, params: P) -> P:
        probs = priors.simplex(counts, self.prior, self._held(params))
        return attrs.evolve(params, probs=probs)  # type: ignore[misc]
