"""Models as a user would write them: four methods, and nothing from emkit."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm, poisson

from tests.reference import table


class Normals:
    """k normals in one dimension. Parameters are a dict, and statistics a (3, k) array."""

    def __init__(self, k=2):
        self.k = k

    def init(self, x, rng):
        return {
            "weights": np.full(self.k, 1 / self.k),
            "means": rng.choice(np.unique(x), self.k, replace=False),
            "variances": np.full(self.k, x.var()),
        }

    def e_step(self, x, params):
        scale = np.sqrt(params["variances"])
        log_joint = np.log(params["weights"]) + norm.logpdf(x[:, None], params["means"], scale)
        totals = np.logaddexp.reduce(log_joint, 1, keepdims=True)
        return np.array([np.ones(len(x)), x, x * x]) @ np.exp(log_joint - totals), totals.sum()

    def m_step(self, stats, params):
        counts, sums, squares = stats
        means = sums / counts
        variances = squares / counts - means**2
        return {"weights": counts / counts.sum(), "means": means, "variances": variances}

    def complete_loglik(self, stats, params):
        counts, sums, squares = stats
        weights, means, variances = (params[key] for key in ("weights", "means", "variances"))
        residuals = squares - 2 * means * sums + counts * means**2
        return counts @ np.log(weights / np.sqrt(variances)) - (residuals / variances).sum() / 2


class Poissons:
    """Two Poissons, on a table of (values, frequencies). Parameters are (weights, rates)."""

    def init(self, data, rng):
        return rng.dirichlet([5, 5]), rng.uniform(0.5, 5, 2)

    def e_step(self, data, params):
        (values, frequencies), (weights, rates) = data, params
        log_joint = np.log(weights) + poisson.logpmf(values[:, None], rates)
        totals = logsumexp(log_joint, 1)
        resp = np.exp(log_joint - totals[:, None]) * frequencies[:, None]
        return (resp.sum(0), values @ resp), frequencies @ totals

    def m_step(self, stats, params):
        return stats[0] / stats[0].sum(), stats[1] / stats[0]

    def complete_loglik(self, stats, params):
        return stats[0] @ (np.log(params[0]) - params[1]) + stats[1] @ np.log(params[1])


DEATHS = tuple(table("death_notices.csv").values())


def overlapping(seed, n=500, gap=1.5):
    """Unit normals in the proportions 3 to 1."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=n) + gap * (rng.random(n) < 0.25)
