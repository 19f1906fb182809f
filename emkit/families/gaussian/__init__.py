"""The Gaussian family: `family.py` is the model, and the other files are its machinery."""

from emkit.families.gaussian.family import Gaussian
from emkit.families.gaussian.moments import GaussianParams
from emkit.families.gaussian.prior import NormalInverseWishart

__all__ = ["Gaussian", "GaussianParams", "NormalInverseWishart"]
