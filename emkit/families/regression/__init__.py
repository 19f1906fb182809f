"""Linear regression components."""

from emkit.families.regression.family import LinearRegression, RegressionParams

__all__ = ["LinearRegression", "RegressionParams"]
