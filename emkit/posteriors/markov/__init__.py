"""The posterior of a hidden Markov chain.

Read `textbook` first: it states the three recursions one step at a time. `posterior` is the class
that models use, and the other modules compute the same things without a Python loop over steps.
"""

from emkit.posteriors.markov.posterior import Markov, Visits

__all__ = ["Markov", "Visits"]
