"""The built-in models. They use only what a user's plug-in may use."""

from emkit.models.mixture import BinomialMixture, GaussianMixture, Mixture, MixtureParams
lazy from emkit.models.factor import FactorAnalysis, FactorParams
lazy from emkit.models.markov import HiddenMarkov, HiddenMarkovParams
lazy from emkit.models.state_space import LinearStateSpace, StateSpaceParams

__all__ = [
    "BinomialMixture",
    "FactorAnalysis",
    "FactorParams",
    "GaussianMixture",
    "HiddenMarkov",
    "HiddenMarkovParams",
    "LinearStateSpace",
    "Mixture",
    "MixtureParams",
    "StateSpaceParams",
]
