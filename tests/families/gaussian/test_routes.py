"""Each route of the E-step against SciPy and the textbook's M-step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import emkit
from emkit import GaussianMixture, Mixture
from emkit.families import StudentT
from emkit.starts import Partition


def clusters(d, gap=1.0, n=900):
    rng = np.random.default_rng(d)
    truth = rng.integers(3, size=n)
    return rng.normal(size=(n, d)) + gap * rng.normal(size=(3, d))[truth] / d**0.5 + 50, truth


@pytest.mark.parametrize("gap", [2, 1e6])
@pytest.mark.parametrize("d", [3, 9, 40])
@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_a_step_and_a_prediction_are_the_textbooks(covariance, d, gap):
    x, truth = clusters(d, gap)
    weights = 1.0 + np.arange(len(x)) % 3
    plain = {"algorithm": emkit.EM(), "tol": 0, "max_iter": 1, "trace_params": True}
    rows = emkit.Rows(x, weights=weights)
    fit = emkit.fit(GaussianMixture(3, covariance), rows, start=Partition(truth), **plain)
    before, after = fit.trace.params

    def log_joint(params):
        parts = zip(params.components.means, params.components.covariances, strict=True)
        return np.log(params.weights) + np.transpose(
            [multivariate_normal.logpdf(x, *p) for p in parts]
        )

    mass = softmax(log_joint(before), 1).T * weights
    expected = np.array([np.cov(x.T, aweights=m, ddof=0) for m in mass])
    if covariance == "tied":
        expected[:] = np.average(expected, 0, mass.sum(1))
    assert_allclose(after.components.covariances, expected, atol=1e-8)
    assert_allclose([fit.loglik, fit.score()], logsumexp(log_joint(after), 1) @ weights, 1e-10)
    assert_allclose(fit.predict_proba(x), softmax(log_joint(after), 1), atol=1e-9)


@pytest.mark.parametrize("blank", [0, 0.05])
@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(3, "tied"),
        GaussianMixture(3, "tied", prior=True),
        GaussianMixture(3, "tied", fixed={"covariances": [1, np.nan, np.nan]}),
        Mixture(StudentT("tied"), 3),
    ],
    ids=repr,
)
def test_tied_covariances_in_many_columns_obey_the_laws(model, blank):
    x, _ = clusters(9, 4, 600)
    x[:300][np.random.default_rng(0).random((300, 9)) < blank] = np.nan
    emkit.check_model(model, x)
