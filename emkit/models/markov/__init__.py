"""Hidden Markov models."""

from emkit.models.markov.model import HiddenMarkov, HiddenMarkovParams

__all__ = ["HiddenMarkov", "HiddenMarkovParams"]
