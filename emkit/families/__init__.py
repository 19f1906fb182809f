"""Component families, for `Mixture` and every other model with components."""

from emkit.families.binomial import Binomial, BinomialParams
from emkit.families.gaussian import Gaussian, GaussianParams
from emkit.families.poisson import Poisson, PoissonParams

__all__ = ["Binomial", "BinomialParams", "Gaussian", "GaussianParams", "Poisson", "PoissonParams"]
