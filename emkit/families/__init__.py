"""Component families, for `Mixture` and every other model with components."""

from emkit.families.categorical import Categorical, CategoricalParams
from emkit.families.counts import Bernoulli, Binomial, BinomialParams, Poisson, PoissonParams
from emkit.families.gaussian import Gaussian, GaussianParams
from emkit.families.multinomial import Multinomial, MultinomialParams
from emkit.families.positive import Exponential, ExponentialParams, Gamma, GammaParams
from emkit.families.priors import Beta, Dirichlet, GammaPrior, NormalInverseGamma

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "BinomialParams",
    "Categorical",
    "CategoricalParams",
    "Dirichlet",
    "Exponential",
    "ExponentialParams",
    "Gamma",
    "GammaParams",
    "GammaPrior",
    "Gaussian",
    "GaussianParams",
    "Multinomial",
    "MultinomialParams",
    "NormalInverseGamma",
    "Poisson",
    "PoissonParams",
]
