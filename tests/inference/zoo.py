"""One small, sound fit of each kind of model, for features that must work on them all."""

import functools

import numpy as np
import pandas as pd

import emkit
from emkit import GaussianMixture, HiddenMarkov, Mixture, Rows, Sequences
from emkit import families as f
from examples import censored, peppered_moth, random_intercept
from tests.inference import plugins
from tests.reference import FAITHFUL

rng = np.random.default_rng(0)
N = 200
Z = rng.random(N) < 0.4
TWO = Z[:, None]
FRAME = pd.DataFrame(FAITHFUL, columns=["eruptions", "waiting"]).assign(constant=1.0)
BLANKS = np.where(rng.random(FAITHFUL.shape) < 0.1, np.nan, FAITHFUL)
COUNTS = rng.poisson(np.where(Z, 9, 2))
ANSWERS = rng.random((N, 4)) < np.where(TWO, 0.8, 0.2)
WORDS = pd.DataFrame(
    np.array(["no", "maybe", "yes"])[rng.binomial(2, np.where(TWO, 0.7, 0.3), (N, 4))]
)
T = rng.normal(size=N)
LINES = Rows(np.where(Z, 4 + T, -T) + rng.normal(0, 0.5, N), covariates=pd.DataFrame({"t": T}))
HEAVY = rng.standard_t(3, (N, 2)) + 9 * TWO
STATES = np.cumsum(rng.random((12, 25)) < 0.2, 1) % 2 ^ (np.arange(12) % 2)[:, None]
FACTORS = rng.normal(size=(N, 2)) @ [[1, 1, 1, 1, 1, 1], [1, 1, 1, -1, -1, 0]] + rng.normal(
    size=(N, 6)
)

BUILT_IN = {
    "frame": (GaussianMixture(2), FRAME),
    "blanks": (GaussianMixture(2), BLANKS),
    "labels": (GaussianMixture(2), Rows(4 * Z + T, labels=np.where(np.arange(N) < 30, Z, -1))),
    "VEV": (GaussianMixture(2, "VEV"), FAITHFUL),
    "prior": (GaussianMixture(2, "diag", prior=True, weight_prior=2), FAITHFUL),
    "fixed": (
        GaussianMixture(2, fixed={"weights": [0.4, 0.6], "means": [[4], [np.nan]]}),
        4 * Z + T,
    ),
    "t": (Mixture(f.StudentT(df="shared"), 2), HEAVY),
    "poisson": (
        Mixture(f.Poisson(), 2),
        Rows(np.arange(COUNTS.max() + 1), weights=np.bincount(COUNTS)),
    ),
    "binomial": (emkit.BinomialMixture(2), Rows(rng.binomial(9, 0.2 + 0.5 * Z), trials=9)),
    "bernoulli": (Mixture(f.Bernoulli(), 2), ANSWERS),
    "categorical": (Mixture(f.Categorical(), 2), WORDS),
    "multinomial": (Mixture(f.Multinomial(), 2), rng.poisson(np.where(TWO, [6, 2, 2], [1, 3, 5]))),
    "gamma": (Mixture(f.Gamma(), 2), rng.gamma(5, 1 + 9 * Z)),
    "regression": (Mixture(f.LinearRegression(), 2), LINES),
    "product": (
        Mixture(
            f.Product({"size": f.Gaussian(), "count": f.Poisson(), "word": f.Categorical()}), 2
        ),
        pd.DataFrame({"size": 3 * Z + T, "count": COUNTS, "word": WORDS[0]}),
    ),
    "inflated": (Mixture(f.Unlike([f.PointMass(0), f.Poisson()]), 2), rng.poisson(2, N) * Z),
    "markov": (
        HiddenMarkov(f.Gaussian(), 2),
        Sequences(list(4 * STATES + rng.normal(size=STATES.shape))),
    ),
    "state space": (
        emkit.LinearStateSpace(
            1, fixed={"observation": 1, "initial_mean": 0, "initial_covariance": 1}
        ),
        Sequences(list(rng.normal(size=(12, 15)).cumsum(1) + rng.normal(size=(12, 15)))),
    ),
    "factors": (emkit.FactorAnalysis(2), FACTORS),
}
USERS = {
    "float": (plugins.Linkage(), np.array([125, 18, 20, 34])),
    "tuple": (plugins.ThreeCoins(), np.array([1, 1, 0, 1, 0, 0, 1, 0, 1, 1])),
    "dict": (plugins.Poissons(), COUNTS),
    "attrs": (plugins.Gaussians(), FAITHFUL),
    "array": (peppered_moth.GeneCounting(), peppered_moth.load()),
    "censored": (censored.CensoredNormal(), censored.load()),
    "mixed": (random_intercept.RandomIntercept(), random_intercept.load()),
    "family": (Mixture(plugins.Geometric(), 2), rng.geometric(np.where(Z, 0.03, 0.5))),
}
ALL = BUILT_IN | USERS


@functools.cache
def fitted(name):
    return emkit.fit(*ALL[name], rng=0, start=emkit.starts.Search(effort=0))
