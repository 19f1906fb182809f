"""The three four-method examples reach the fits of independent software."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emkit
from examples import censored, peppered_moth, random_intercept
from tests import reference


@pytest.mark.parametrize("name", ["lung_normal", "lung_log_time_normal"])
def test_censored_lifetimes_match_survreg(name):
    case, lung = reference.cases("censored")[name], censored.load()
    if case["log_time"]:
        lung = lung._replace(time=np.log(lung.time))
    fit = emkit.fit(censored.CensoredNormal(), lung, rng=0)
    assert fit.converged
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert fit.params._asdict() == pytest.approx(case["params"], rel=1e-4)


def dyestuff():
    table = reference.table("dyestuff.csv")
    batch = np.unique(table["batch"], return_inverse=True)[1]
    return random_intercept.Grouped(table["yield"], np.ones((30, 1)), batch)


@pytest.mark.parametrize(
    ("name", "load"),
    [("dyestuff_intercept", dyestuff), ("sleepstudy_intercept", random_intercept.load)],
)
def test_random_intercepts_match_lme4(name, load):
    case, data = reference.cases("mixed_models")[name], load()
    fit, expected = emkit.fit(random_intercept.RandomIntercept(), data, rng=0), case["params"]
    assert fit.converged
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert_allclose(fit.params.coefs, expected["fixed_effects"], 1e-5)
    assert_allclose(fit.params.group_variance, expected["random_covariance"], 1e-3)
    assert_allclose(fit.params.noise_variance, expected["residual_variance"], 1e-3)
    effects = random_intercept.intercepts(data, fit.params)[0]
    assert_allclose(effects, np.ravel(case["random_effects"]), atol=0.01)


def test_gene_counting_takes_the_textbook_steps_to_the_closed_form():
    case, model = reference.cases("textbook")["peppered_moth"], peppered_moth.GeneCounting()
    counts, start = peppered_moth.load(), np.full(3, 1 / 3)
    plain = emkit.fit(model, counts, algorithm=emkit.EM(), start=start, tol=0, max_iter=8)
    assert_allclose(plain.trace.loglik, [step["loglik"] for step in case["iterates"]], atol=1e-8)
    assert_allclose(emkit.fit(model, counts, rng=0).params, case["closed_form"], atol=1e-5)
