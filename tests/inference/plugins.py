"""Four-method models as users write them, each with its own kind of tree and its own shortcuts."""

import dataclasses
from typing import NamedTuple

import attrs
import numpy as np
from scipy.special import logsumexp, xlogy
from scipy.stats import multivariate_normal, poisson


class Linkage:
    """A plain float, and a table of counts with no rows."""

    def init(self, y, rng):
        return rng.uniform(0.1, 0.9)

    def e_step(self, y, t):
        cells = np.array([2 + t, 1 - t, 1 - t, t]) / 4
        return (y[0] * t / (2 + t) + y[3], int(y[1] + y[2])), float(y @ np.log(cells))

    def m_step(self, stats, t):
        return stats[0] / (stats[0] + stats[1])

    def complete_loglik(self, stats, t):
        return stats[0] * np.log(t) + stats[1] * np.log(1 - t)

    def sample(self, t, n, rng):
        return rng.multinomial(n, np.array([2 + t, 1 - t, 1 - t, t]) / 4), None

    def n_units(self, y):
        return sum(y)


class ThreeCoins:
    """A tuple of floats, of which the data identifies one combination."""

    def init(self, y, rng):
        return tuple(rng.uniform(0.2, 0.8, 3))

    def e_step(self, y, params):
        pi, p, q = params
        first, second = pi * np.where(y, p, 1 - p), (1 - pi) * np.where(y, q, 1 - q)
        mu = first / (first + second)
        stats = np.array([[r @ y, r @ (1 - y)] for r in (mu, 1 - mu)])
        return stats, np.log(first + second).sum()

    def m_step(self, stats, params):
        return stats[0].sum() / stats.sum(), *(stats[:, 0] / stats.sum(1))

    def complete_loglik(self, stats, params):
        pi, p, q = params
        return xlogy(stats, [[pi * p, pi * (1 - p)], [(1 - pi) * q, (1 - pi) * (1 - q)]]).sum()


class Poissons:
    """Dicts. It divides by a stored n, so one count alone takes the weights off the simplex."""

    def init(self, x, rng):
        return {"weights": np.full(2, 0.5), "rates": x.mean() * np.sort(rng.uniform(0.3, 2, 2))}

    def e_step(self, x, params):
        joint = params["weights"] * poisson.pmf(x[:, None], params["rates"])
        resp = joint / joint.sum(1, keepdims=True)
        return {"n": len(x), "counts": resp.sum(0), "sums": x @ resp}, np.log(joint.sum(1)).sum()

    def m_step(self, stats, params):
        return {"weights": stats["counts"] / stats["n"], "rates": stats["sums"] / stats["counts"]}

    def complete_loglik(self, stats, params):
        weights, rates = params["weights"], params["rates"]
        return stats["counts"] @ (np.log(weights) - rates) + stats["sums"] @ np.log(rates)


class HalfSteps(Poissons):
    """A generalised M-step, which goes half of the way to Q's maximum."""

    def m_step(self, stats, params):
        return {
            key: (params[key] + best) / 2 for key, best in super().m_step(stats, params).items()
        }


class KeepsRows(Poissons):
    """No finite statistics: the responsibilities and the data go to the M-step whole."""

    def e_step(self, x, params):
        joint = params["weights"] * poisson.pmf(x[:, None], params["rates"])
        return (joint / joint.sum(1, keepdims=True), x), np.log(joint.sum(1)).sum()

    def sums(self, resp, x):
        return {"n": resp.sum(), "counts": resp.sum(0), "sums": x @ resp}

    def m_step(self, stats, params):
        return super().m_step(self.sums(*stats), params)

    def complete_loglik(self, stats, params):
        return super().complete_loglik(self.sums(*stats), params)


@attrs.frozen(eq=False)
class Blobs:
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


@dataclasses.dataclass
class Sums:
    counts: np.ndarray
    first: np.ndarray
    second: np.ndarray


class Gaussians:
    """Record classes. Its raw moments are neither centred nor made symmetric."""

    def init(self, x, rng):
        means = np.sort(rng.choice(x, 2, replace=False), 0)
        return Blobs(np.full(2, 0.5), means, np.array([np.atleast_2d(np.cov(x.T))] * 2))

    def log_joint(self, x, params):
        parts = zip(params.weights, params.means, params.covariances, strict=True)
        return np.array([np.log(w) + multivariate_normal.logpdf(x, m, c) for w, m, c in parts])

    def e_step(self, x, params):
        log_joint = self.log_joint(x, params)
        log_density = logsumexp(log_joint, 0)
        resp = np.exp(log_joint - log_density)
        return Sums(resp.sum(1), resp @ x, (resp[:, None] * x.T) @ x), log_density.sum()

    def m_step(self, stats, params):
        means = stats.first / stats.counts[:, None]
        outer = means[:, :, None] * means[:, None]
        covariances = stats.second / stats.counts[:, None, None] - outer
        return Blobs(stats.counts / stats.counts.sum(), means, covariances)

    def complete_loglik(self, stats, params):
        n, means = stats.counts[:, None, None], params.means[:, :, None]
        cross = means * stats.first[:, None]
        scatter = stats.second - cross - cross.mT + n * means * means.mT
        spread = np.linalg.solve(params.covariances, scatter).trace(0, 1, 2).sum()
        log_dets = np.log(np.linalg.det(params.covariances))
        return stats.counts @ (np.log(params.weights) - log_dets / 2) - spread / 2

    def predict(self, x, params):
        return self.log_joint(x, params).argmax(0)

    def take(self, x, index):
        return x[index]

    def n_units(self, x):
        return len(x)


class Chances(NamedTuple):
    chances: np.ndarray


class Geometric:
    """A family, written the short way."""

    def features(self, rows):
        return np.array([np.ones(len(rows)), rows.x[:, 0] - 1])

    def natural(self, params):
        return np.log([params.chances, 1 - params.chances]).T

    def m_step(self, stats, params):
        return Chances(stats[:, 0] / stats.sum(1))

    def sample(self, params, labels, rng):
        return rng.geometric(params.chances[labels])


class ZeroInflated:
    """Poisson counts with extra zeros. Parameters: (share of those, rate)."""

    def init(self, x, rng):
        return rng.uniform(0.1, 0.9), x.mean()

    def e_step(self, x, params):
        share, rate = params
        chances = share * (x == 0) + (1 - share) * poisson.pmf(x, rate)
        extra = (share * (x == 0) / chances).sum()
        return (extra, len(x) - extra, x.sum()), np.log(chances).sum()

    def m_step(self, stats, params):
        return stats[0] / (stats[0] + stats[1]), stats[2] / stats[1]

    def complete_loglik(self, stats, params):
        (extra, rest, total), (share, rate) = stats, params
        return extra * np.log(share) + rest * (np.log(1 - share) - rate) + total * np.log(rate)


class Raters:
    """Yes-or-no ratings of cases of two kinds. Parameters: (prevalence, chances of being right).

    A chance is a ratio of two sums, which rounding can take past 1.
    """

    def init(self, x, rng):
        return rng.uniform(0.3, 0.7), rng.uniform(0.6, 0.9, (2, x.shape[1]))

    def e_step(self, x, params):
        share, right = params
        ill = share * np.where(x, right[0], 1 - right[0]).prod(1)
        well = (1 - share) * np.where(x, 1 - right[1], right[1]).prod(1)
        resp = np.array([ill, well]) / (ill + well)
        return (resp.sum(1), np.array([resp[0] @ x, resp[1] @ (1 - x)])), np.log(ill + well).sum()

    def m_step(self, stats, params):
        cases, agreed = stats
        return cases[0] / cases.sum(), agreed / cases[:, None]

    def complete_loglik(self, stats, params):
        (cases, agreed), (share, right) = stats, params
        ratings = xlogy(agreed, right) + xlogy(cases[:, None] - agreed, 1 - right)
        return cases @ np.log([share, 1 - share]) + ratings.sum()
