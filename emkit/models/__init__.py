"""The built-in models. They use only what a user's plug-in may use."""

from emkit.models.markov import HiddenMarkov, HiddenMarkovParams
from emkit.models.mixture import BinomialMixture, GaussianMixture, Mixture, MixtureParams

__all__ = [
    "BinomialMixture",
    "GaussianMixture",
    "HiddenMarkov",
    "HiddenMarkovParams",
    "Mixture",
    "MixtureParams",
]
