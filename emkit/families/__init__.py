"""Component families, for `Mixture` and every other model with components."""

from emkit.families.binomial import Binomial, BinomialParams
from emkit.families.gaussian import Gaussian, GaussianParams

__all__ = ["Binomial", "BinomialParams", "Gaussian", "GaussianParams"]
