"""One row for each family: data from it, and its density and mean written with SciPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

import emkit
from emkit import families

N = 240
rng = np.random.default_rng(0)
Z = (rng.random(N) < 0.6).astype(int)
TRIALS = rng.integers(8, 20, N)
COVARIATES = rng.normal(size=(N, 2))
WORDS = np.array(["no", "perhaps", "yes"], dtype=object)


class Row(NamedTuple):
    family: Any
    x: np.ndarray  # (n, d)
    log_density: Callable  # (component parameters, x) -> (k, n); a blank is integrated out
    n_params: int
    given: dict = {}  # noqa: RUF012

    @property
    def model(self):
        return emkit.Mixture(self.family, 2)

    def rows(self, x=None, **extras):
        return emkit.Rows(self.x if x is None else x, **self.given, **extras)

    def log_joint(self, params, x=None):
        log_density = self.log_density(params.components, self.x if x is None else x)
        return np.log(params.weights)[:, None] + log_density

    def loglik(self, params, x=None):
        return logsumexp(self.log_joint(params, x), 0).sum()

    def with_blanks(self):
        """A tenth of the cells blank, and all of the first row."""
        blank = np.random.default_rng(1).random(self.x.shape) < 0.1
        blank[0] = True
        return np.where(blank, np.nan, self.x)


def by_group(first, second):
    return np.array([first, second], dtype=float).reshape(2, -1)[Z]


def cells(logpdf, *fields):
    """Independent columns, from a SciPy function of x and the named parameters."""

    def log_density(params, x):
        values = [getattr(params, name) for name in fields]
        return np.nansum(logpdf(x, *(v.reshape(len(v), 1, -1) for v in values)), -1)

    return log_density


poisson = cells(stats.poisson.logpmf, "rates")
binomial = cells(lambda x, p: stats.binom.logpmf(x, TRIALS[:, None], p), "probs")
exponential = cells(lambda x, rate: stats.expon.logpdf(x, scale=1 / rate), "rates")
gamma = cells(lambda x, a, rate: stats.gamma.logpdf(x, a, scale=1 / rate), "shapes", "rates")


def normal(params, x):
    sds = np.sqrt(params.covariances.diagonal(0, 1, 2))
    return np.nansum(stats.norm.logpdf(x, params.means[:, None], sds[:, None]), -1)


def categorical(params, x):
    total = np.zeros((2, len(x)))
    for (i, j), cell in np.ndenumerate(x):
        if cell == cell:
            total[:, i] += np.log(params.probs[:, j, params.categories[j].index(cell)])
    return total


def multinomial(params, x):
    counts = np.column_stack([np.nan_to_num(x), TRIALS - np.nansum(x, 1)])
    merged = [np.column_stack([p * ~np.isnan(x), np.isnan(x) @ p]) for p in params.probs]
    return np.array([stats.multinomial.logpmf(counts, TRIALS, p) for p in merged])


def regression(params, y):
    means = params.coefs[:, :-2].sum(1, keepdims=True) + params.coefs[:, -2:] @ COVARIATES.T
    return np.nan_to_num(stats.norm.logpdf(y.T, means, params.sds[:, None]))


def product(params, x):
    numbers = x[:, [0, 3, 2]].astype(float)
    return (
        normal(params[3, 0], numbers[:, [1, 0]])
        + poisson(params[2], numbers[:, 2:])
        + categorical(params[1, 4], x[:, [1, 4]])
    )


def with_zeros(other, continuous):
    def log_density(params, x):
        rest = np.where(continuous & (x.T == 0), -np.inf, other(params[1], x))
        return np.vstack([np.where(x.T > 0, -np.inf, 0), rest])

    return log_density


def with_noise(params, x):
    return np.vstack([np.nansum(stats.uniform.logpdf(x, -20, 40), 1), normal(params[1], x)])


def answers(d):
    return rng.binomial(2, by_group([0.25] * d, [0.75] * d))


counts = rng.poisson(by_group([2, 9, 1], [8, 3, 4])).astype(float)
ragged = np.column_stack([WORDS[answers(3)], 5 * rng.binomial(1, by_group(0.2, 0.7))])
amounts = rng.gamma(by_group([4, 9], [30, 3]))
lines = by_group([1, 2, 0], [-1, -2, 1])
response = rng.normal(lines[:, :1] + (lines[:, 1:] * COVARIATES).sum(1, keepdims=True), 0.5)
mixed = np.column_stack([amounts[:, 0], ragged[:, 0], counts[:, 0], amounts[:, 1], ragged[:, 3]])
noisy = np.where(Z[:, None], rng.normal(size=(N, 2)), rng.uniform(-20, 20, (N, 2)))
predictors = {"covariates": COVARIATES}

TABLE = {
    "poisson": Row(families.Poisson(), counts[:, :1], poisson, 3),
    "poisson_columns": Row(families.Poisson(), counts, poisson, 7),
    "bernoulli": Row(
        families.Bernoulli(),
        1.0 * rng.binomial(1, by_group([0.2, 0.2, 0.8, 0.3, 0.2], [0.8, 0.7, 0.2, 0.8, 0.8])),
        cells(stats.bernoulli.logpmf, "probs"),
        11,
    ),
    "binomial": Row(
        families.Binomial(),
        1.0 * rng.binomial(TRIALS[:, None], by_group([0.2, 0.5], [0.6, 0.3])),
        binomial,
        5,
        {"trials": TRIALS},
    ),
    "categorical": Row(families.Categorical(), ragged, categorical, 15),
    "multinomial": Row(
        families.Multinomial(),
        1.0 * rng.multinomial(TRIALS, by_group([0.1, 0.2, 0.3, 0.4], [0.5, 0.2, 0.2, 0.1])),
        multinomial,
        7,
        {"trials": TRIALS},
    ),
    "exponential": Row(families.Exponential(), rng.exponential(by_group(1, 30)), exponential, 3),
    "gamma": Row(families.Gamma(), amounts, gamma, 9),
    "regression": Row(families.LinearRegression(), response, regression, 9, predictors),
    "regression_tied_through_zero": Row(
        families.LinearRegression(intercept=False, equal_variance=True),
        response,
        regression,
        6,
        predictors,
    ),
    "product": Row(
        families.Product(
            {
                (3, 0): families.Gaussian("diag"),
                2: families.Poisson(),
                (1, 4): families.Categorical(),
            }
        ),
        mixed,
        product,
        17,
    ),
    "zero_inflated": Row(
        families.Unlike([families.PointMass(0), families.Poisson()]),
        1.0 * rng.poisson(by_group(0, 3)),
        with_zeros(poisson, False),
        2,
    ),
    "hurdle": Row(
        families.Unlike([families.PointMass(0), families.Gamma()]),
        amounts[:, :1] * Z[:, None],
        with_zeros(gamma, True),
        3,
    ),
    "noise": Row(
        families.Unlike([families.Uniform(-20, 20), families.Gaussian("diag")]),
        noisy,
        with_noise,
        5,
    ),
}
