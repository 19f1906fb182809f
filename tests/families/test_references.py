"""Fits by flexmix, poLCA and mixtools, and the two coins of Do and Batzoglou (2008)."""

import numpy as np
import pytest

import emkit
from emkit import families
from tests.reference import cases, matrix, table

CASES = cases("discrete_mixtures") | cases("regression_mixtures")


def problem(case):
    x = matrix(case["data"], *case["columns"])
    weights = table(case["data"]).get(case.get("frequency_column"))
    if case["family"] == "binomial_mixture":
        family, data = families.Binomial(), emkit.Rows(x[:, 0], trials=x[:, 1], weights=weights)
    elif case["family"] == "regression_mixture":
        family = families.LinearRegression(equal_variance=case["equal_variance"])
        data = emkit.Rows(x[:, 0], covariates=x[:, 1:] ** np.arange(1, case["degree"] + 1))
    else:
        family, data = families.Bernoulli() if x.shape[1] > 1 else families.Poisson(), x
    return emkit.Mixture(family, case["k"]), data


@pytest.mark.parametrize("name", [name for name in CASES if "start" in CASES[name]])
@pytest.mark.parametrize("algorithm", [emkit.EM(), None])
def test_matches_the_reference_from_its_start(name, algorithm):
    case = CASES[name]
    fit = emkit.fit(*problem(case), start=case["start"], algorithm=algorithm)
    assert fit.converged
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert fit.n_params == case["n_params"]
    for field, expected in case["params"].items():
        owner = fit.params if field == "weights" else fit.params.components
        np.testing.assert_allclose(getattr(owner, field), expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_default_fit_is_no_worse(name):
    fit = emkit.fit(*problem(CASES[name]), rng=0)
    assert fit.converged
    assert fit.loglik > CASES[name]["loglik"] - 1e-6


@pytest.mark.parametrize("name", ["carcinoma_k2", "carcinoma_k3", "values_k2"])
def test_latent_classes_match_from_ones_and_zeros_and_from_text(name):
    case = CASES[name]
    model, x = problem(case)
    words = emkit.fit(
        emkit.Mixture(families.Categorical(), case["k"]), np.where(x, "yes", "no"), rng=0
    )
    bits = emkit.fit(model, x, rng=0)
    expected = np.sort(case["params"]["probs"], 0)
    for fit, probs in (
        (bits, bits.params.components.probs),
        (words, words.params.components.probs[..., 1]),
    ):
        assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
        assert fit.n_params == case["n_params"]
        np.testing.assert_allclose(np.sort(probs, 0), expected, atol=1e-3)


def test_two_coins_follow_the_published_iterates():
    case = cases("textbook")["two_coins"]
    model, data = emkit.BinomialMixture(2, fixed={"weights": [0.5, 0.5]}), problem(case)[1]
    fit = emkit.fit(model, data, start=case["start"], algorithm=emkit.EM(), trace_params=True)
    for i, iterate in enumerate(case["iterates"]):
        np.testing.assert_allclose(fit.trace.params[i].components.probs, iterate["probs"], 1e-12)
        assert fit.trace.params[i].weights.tolist() == [0.5, 0.5]
        assert fit.trace.loglik[i] == pytest.approx(iterate["loglik"], abs=1e-9)
    first = model.predict_proba(data, fit.trace.params[0])
    np.testing.assert_allclose(first, case["first_responsibilities"], 1e-12)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert fit.n_params == 2


def test_no_start_is_trapped_at_a_rate_of_zero():
    days = matrix("death_notices.csv", *table("death_notices.csv"))
    model, data = emkit.Mixture(families.Poisson(), 2), emkit.Rows(days[:, 0], weights=days[:, 1])
    for seed in range(8):
        fit = emkit.fit(model, data, start=emkit.starts.RandomPoints(), rng=seed)
        assert fit.loglik == pytest.approx(-1989.945860, abs=1e-5)
