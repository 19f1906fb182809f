"""Posteriors that models can return: see `emkit.protocols.Posterior`."""

from emkit.posteriors.independent import Independent
from emkit.posteriors.markov import Markov, Visits

__all__ = ["Independent", "Markov", "Visits"]
