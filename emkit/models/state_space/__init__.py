"""Linear Gaussian state-space models."""

from emkit.models.state_space.model import LinearStateSpace
from emkit.models.state_space.params import StateSpaceParams

__all__ = ["LinearStateSpace", "StateSpaceParams"]
