"""Every model, each with data on which its maximum is interior."""

import numpy as np

import emkit
from emkit import families
from emkit.families.gaussian.structures import STRUCTURES
from examples import censored, peppered_moth, random_intercept

rng = np.random.default_rng(0)
N = 120
Z = np.repeat(rng.permutation(np.arange(N // 6) % 2), 6)  # in runs, so that chains can use it
NOISE = rng.normal(size=(N, 2)) @ [[1, 0.5], [0, 1.5]]
POINTS = NOISE * (1 + Z[:, None] / 2) + 3 * Z[:, None]
BLANKS = np.where(rng.random((N, 2)) < 0.1, np.nan, POINTS)
HEAVY = NOISE / np.sqrt(rng.chisquare(3, (N, 1)) / 3) + 6 * Z[:, None]
COUNTS = rng.poisson(2 + 4 * Z)
CHANCES = np.tile(0.25 + 0.5 * Z, (6, 1)).T
PREDICTOR = rng.normal(size=N)
FACTORS = PREDICTOR[:, None] + rng.normal(size=(N, 4))
HOLES = np.where(rng.random((N, 4)) < 0.1, np.nan, FACTORS)
SERIES = 2 * np.sin(np.arange(N) / 5)[:, None] + NOISE


def mixture(family, data):
    return emkit.Mixture(family, 2), data


MODELS = {
    **{
        name: mixture(families.Gaussian(name), POINTS)
        for name in STRUCTURES
        if len(name) == 3 and name.isupper()
    },
    "one column": mixture(families.Gaussian(), POINTS[:, 0]),
    "missing cells": mixture(families.Gaussian(), BLANKS),
    "gaussian prior": mixture(families.Gaussian(prior=True), POINTS),
    "fixed values": (
        emkit.GaussianMixture(2, fixed={"weights": [0.4, 0.6], "covariances": 2}),
        POINTS,
    ),
    "some labels": mixture(
        families.Gaussian(), emkit.Rows(POINTS, labels=np.where(np.arange(N) % 9, -1, Z))
    ),
    "student t": mixture(families.StudentT(), HEAVY),
    "poisson": mixture(families.Poisson(), COUNTS),
    "binomial": mixture(families.Binomial(), emkit.Rows(rng.binomial(8, CHANCES[:, 0]), trials=8)),
    "bernoulli": mixture(families.Bernoulli(), rng.binomial(1, CHANCES)),
    "categorical": mixture(families.Categorical(), rng.binomial(2, 0.15 + 0.7 * CHANCES)),
    "multinomial": mixture(families.Multinomial(), rng.poisson(np.c_[1 + 3 * Z, 4 - 3 * Z, Z**0])),
    "exponential": mixture(families.Exponential(), rng.exponential(1 + 9 * Z)),
    "gamma": mixture(families.Gamma(), rng.gamma(8, 1 + 2 * Z)),
    "regression": mixture(
        families.LinearRegression(),
        emkit.Rows(POINTS[:, 0] + 2 * Z * PREDICTOR, covariates=PREDICTOR),
    ),
    "product": mixture(
        families.Product({0: families.Gaussian(), 1: families.Poisson()}),
        np.c_[POINTS[:, 0], COUNTS],
    ),
    "zero-inflated": mixture(
        families.Unlike([families.PointMass(0), families.Poisson()]), COUNTS * Z
    ),
    "gaussian chain": (emkit.HiddenMarkov(families.Gaussian(), 2), POINTS),
    "poisson chains": (
        emkit.HiddenMarkov(families.Poisson(), 2),
        emkit.Sequences(COUNTS, lengths=[20] * 6),
    ),
    "factors": (emkit.FactorAnalysis(1), FACTORS),
    "principal components": (emkit.FactorAnalysis(2, "spherical"), HOLES),
    "state space": (emkit.LinearStateSpace(1), SERIES),
    "local level": (
        emkit.LinearStateSpace(1, fixed={"transition": 1, "observation": 1}),
        SERIES[:, 0],
    ),
    "censored": (censored.CensoredNormal(), censored.load()),
    "moths": (peppered_moth.GeneCounting(), peppered_moth.load()),
    "random intercept": (random_intercept.RandomIntercept(), random_intercept.load()),
}
