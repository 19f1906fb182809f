"""A regression in which each group has its own intercept (Laird and Ware, 1982).

    y = x @ coefs + b[group] + noise,  b ~ N(0, group_variance),  noise ~ N(0, noise_variance)

The intercepts b are latent. Given them, the M-step is least squares of y - b[group] on x.

Data: reaction times of 18 people over 10 days of little sleep (Belenky et al., 2003).
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import emkit


class Grouped(NamedTuple):
    y: np.ndarray  # (n,)
    x: np.ndarray  # (n, p), with a column of ones
    group: np.ndarray  # (n,), numbered from 0


class Params(NamedTuple):
    coefs: np.ndarray
    group_variance: float
    noise_variance: float


class Stats(NamedTuple):
    """Expected sums, with u = y - b[group]."""

    n_rows: float
    n_groups: float
    xx: np.ndarray
    xu: np.ndarray
    uu: float
    bb: float

    def squared_error(self, coefs):
        return self.uu - 2 * coefs @ self.xu + coefs @ self.xx @ coefs


def intercepts(data, params):
    """The posterior mean and variance of each group's b."""
    variance = 1 / (np.bincount(data.group) / params.noise_variance + 1 / params.group_variance)
    totals = np.bincount(data.group, data.y - data.x @ params.coefs)
    return variance * totals / params.noise_variance, variance


class RandomIntercept:
    def init(self, data, rng):
        coefs = np.linalg.lstsq(data.x, data.y)[0]
        total, share = np.var(data.y - data.x @ coefs), rng.uniform(0.1, 0.9)
        return Params(coefs, share * total, (1 - share) * total)

    def e_step(self, data, params):
        y, x, group = data
        b, variance = intercepts(data, params)
        u = y - b[group]
        uu, bb = u @ u + variance[group].sum(), b @ b + variance.sum()
        # p(y) = p(y | b) p(b) / p(b | y) at any b, and so at its posterior mean.
        deviance = (
            np.sum((u - x @ params.coefs) ** 2) / params.noise_variance
            + len(y) * np.log(2 * np.pi * params.noise_variance)
            + np.sum(b**2 / params.group_variance + np.log(params.group_variance / variance))
        )
        return Stats(len(y), len(b), x.T @ x, x.T @ u, uu, bb), -deviance / 2

    def m_step(self, stats, params):
        coefs = np.linalg.solve(stats.xx, stats.xu)
        return Params(coefs, stats.bb / stats.n_groups, stats.squared_error(coefs) / stats.n_rows)

    def complete_loglik(self, stats, params):
        coefs, between, within = params
        groups = stats.n_groups * np.log(between) + stats.bb / between
        rows = stats.n_rows * np.log(within) + stats.squared_error(coefs) / within
        return -(groups + rows) / 2


def load():
    path = Path(__file__).parent / "data" / "sleepstudy.csv"
    table = np.genfromtxt(path, delimiter=",", names=True)
    x = np.column_stack([np.ones(len(table)), table["days"]])
    return Grouped(table["reaction"], x, np.unique(table["subject"], return_inverse=True)[1])


if __name__ == "__main__":
    sleep = load()
    emkit.check_model(RandomIntercept(), sleep)
    fit = emkit.fit(RandomIntercept(), sleep, rng=0)
    print(fit)
    print("\nEach person's own intercept, in ms:", intercepts(sleep, fit.params)[0].round(1))
