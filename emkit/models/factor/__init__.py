"""Factor analysis and probabilistic PCA."""

from emkit.models.factor.model import FactorAnalysis
from emkit.models.factor.posterior import FactorParams

__all__ = ["FactorAnalysis", "FactorParams"]
