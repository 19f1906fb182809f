"""Every kind of model gives on batches what it gives in memory."""

import numpy as np
import pandas as pd
import pytest

import emkit
from emkit import Batches, DataError, GaussianMixture, Mixture, Rows, starts, tree
from emkit import families as f
from emkit.data import blocks
from tests.execution.helpers import START, STEPS, assert_same_fit, clusters, mapped

rng = np.random.default_rng(0)
X = clusters(5000, shuffled=False)
COUNTS = rng.poisson(np.exp(X / 3))
LATE_BLANKS = np.where((rng.random(X.shape) < 0.2) & (np.arange(5000) > 4000)[:, None], np.nan, X)
WIDE = X @ rng.normal(size=(2, 5)) + rng.normal(size=(5000, 5))
MIXED = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 3, "high", "low"), "c": COUNTS[:, 0]})
RARE = np.column_stack([X[:, 0], np.arange(5000) == 4322])
CASES = {
    "VVE": (GaussianMixture(3, "VVE"), X),
    "prior": (GaussianMixture(3, prior=f.NormalInverseWishart()), X),
    "blanks": (GaussianMixture(3), LATE_BLANKS),
    "t": (Mixture(f.StudentT(), 2), X),
    "Poisson": (Mixture(f.Poisson(), 2), COUNTS),
    "multinomial": (Mixture(f.Multinomial(), 2), COUNTS),
    "gamma": (Mixture(f.Gamma(), 2), np.exp(X / 3)),
    "regression": (Mixture(f.LinearRegression(), 2), Rows(X[:, 1], covariates=RARE)),
    "noise": (Mixture(f.Unlike([f.Uniform(), f.Gaussian()]), 3), X),
    "product": (
        Mixture(f.Product({"a": f.Gaussian(), "b": f.Categorical(), "c": f.Poisson()}), 2),
        MIXED,
    ),
    "factors": (emkit.FactorAnalysis(2), WIDE),
}


def in_batches(data):
    return Batches([blocks.take(data, slice(*ends)) for ends in ((0, 1), (1, 3500), (3500, 5000))])


@pytest.mark.parametrize(("model", "data"), CASES.values(), ids=CASES)
def test_batches_equal_memory(model, data):
    options = STEPS | {"warn": False}
    options["start"] = emkit.fit(model, data, start=starts.Init(), **options)
    assert_same_fit(*(emkit.fit(model, x, **options) for x in (in_batches(data), data)), rel=1e-9)


def test_a_few_rows_in_batches_get_the_default_prior_that_they_get_in_memory():
    model, x = CASES["prior"][0], X[::10]
    data = Batches([x[:9], x[9:]]), x
    assert_same_fit(*(emkit.fit(model, each, start=START, **STEPS) for each in data))


def test_standard_errors_need_no_rows_in_memory():
    model = GaussianMixture(3)
    fits = [emkit.fit(model, x, start=START) for x in (in_batches(X), X)]
    np.testing.assert_allclose(*(tree.flatten(emkit.standard_errors(fit)) for fit in fits), 1e-4)
    with pytest.raises(DataError, match="in memory"):
        emkit.bootstrap(fits[0])


def test_a_mapped_chain_is_not_cut(tmp_path):
    model, options = emkit.HiddenMarkov(f.Gaussian(), 2), STEPS | {"start": starts.Init()}
    fits = [emkit.fit(model, x, **options) for x in (mapped(X, tmp_path), X)]
    assert_same_fit(*fits)
    assert fits[0].score() == pytest.approx(fits[1].loglik, rel=1e-12)
