"""Estimators for scikit-learn. It needs the `sklearn` extra."""

from emkit.sklearn.mixture import GaussianMixture

__all__ = ["GaussianMixture"]
