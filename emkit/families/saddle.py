"""The Poisson density in a form that does not cancel.

At a count n, the terms of the usual formula are of size n log n and their sum is of size log n.
Binomial, multinomial and gamma densities cancel alike, and each is a ratio of Poisson densities.
"""

from typing import Any

import numpy as np
lazy from scipy.special import gammaln, xlogy

LARGE = 1e6  # the count at which the usual formula starts to lose more than 1e-9


def log_poisson(count: Any, mean: Any) -> Any:
    """log(mean^count exp(-mean) / count!), for any real count from 0 up."""
    n, mean = np.maximum(count, 1e3), mean + 1e-300
    excess = (mean - n) / n
    log_ratio = np.where(excess > -0.5, np.log1p(np.maximum(excess, -0.5)), np.log(mean / n))
    stirling = np.log(2 * np.pi * n) / 2 + (1 - 1 / (30 * n * n)) / (12 * n)
    usual = xlogy(count, mean) - mean - gammaln(count + 1)
    return np.where(count < 1e3, usual, n * (log_ratio - excess) - stirling)
