"""A model with no rows: the genetic linkage of Dempster, Laird and Rubin (1977).

Rao's 197 animals fall in four classes, with probabilities (2 + t, 1 - t, 1 - t, t) / 4. Split the
first class into hidden parts of 1/2 and t/4, and t is a plain binomial proportion.
"""

import numpy as np
from scipy.stats import multinomial

import emkit

COUNTS = np.array([125, 18, 20, 34])


class Linkage:
    def init(self, counts, rng):
        return rng.uniform(0.05, 0.95)

    def e_step(self, counts, t):
        hidden = counts[0] * t / (2 + t)
        stats = hidden + counts[3], counts[1] + counts[2]  # successes and failures
        probabilities = np.array([2 + t, 1 - t, 1 - t, t]) / 4
        return stats, multinomial.logpmf(counts, counts.sum(), probabilities)

    def m_step(self, stats, t):
        successes, failures = stats
        return successes / (successes + failures)

    def complete_loglik(self, stats, t):
        successes, failures = stats
        return successes * np.log(t) + failures * np.log(1 - t)


if __name__ == "__main__":
    emkit.check_model(Linkage(), COUNTS)
    print(emkit.fit(Linkage(), COUNTS, rng=0))
