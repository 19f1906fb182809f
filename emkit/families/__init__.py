"""Component families, for `Mixture` and every other model with components."""

from emkit.families.categorical import Categorical, CategoricalParams
from emkit.families.cellwise import Cellwise
from emkit.families.counts import Bernoulli, Binomial, BinomialParams, Poisson, PoissonParams
from emkit.families.gaussian import Gaussian, GaussianParams, NormalInverseWishart
from emkit.families.known import PointMass, Uniform
from emkit.families.multinomial import Multinomial, MultinomialParams
from emkit.families.positive import Exponential, ExponentialParams, Gamma, GammaParams
from emkit.families.priors import Beta, Dirichlet, GammaPrior, NormalInverseGamma
from emkit.families.product import Product, ProductParams
from emkit.families.regression import LinearRegression, RegressionParams
from emkit.families.student_t import StudentT, StudentTParams
from emkit.families.unlike import Unlike

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "BinomialParams",
    "Categorical",
    "CategoricalParams",
    "Cellwise",
    "Dirichlet",
    "Exponential",
    "ExponentialParams",
    "Gamma",
    "GammaParams",
    "GammaPrior",
    "Gaussian",
    "GaussianParams",
    "LinearRegression",
    "Multinomial",
    "MultinomialParams",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "PointMass",
    "Poisson",
    "PoissonParams",
    "Product",
    "ProductParams",
    "RegressionParams",
    "StudentT",
    "StudentTParams",
    "Uniform",
    "Unlike",
]
