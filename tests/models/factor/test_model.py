"""Factor analysis against factanal, scikit-learn, and the normal distribution that it implies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import emkit
from emkit import DataError, FactorAnalysis, FactorParams, Rows, tree
from tests import reference

CASES = reference.cases("factor_models")
NAMES = CASES["mtcars_fa_q2"]["columns"]
CARS = reference.matrix("mtcars.csv", *NAMES)
IRIS = reference.matrix("iris.csv", *CASES["iris_ppca_q1"]["columns"])
SEEDS = st.integers(0, 2**32)


def simulate(n, d, q, rng, missing=0.0, noise=1.0):
    truth = FactorParams(
        rng.normal(size=d), rng.normal(size=(d, q)), noise * rng.uniform(0.5, 2, d)
    )
    x = FactorAnalysis(q).sample(truth, n, rng)[0]
    return np.where(rng.random((n, d)) < missing, np.nan, x), truth


def loglik(x, params):
    covariance, total = params.covariance, 0.0
    for row, seen in zip(x, ~np.isnan(x), strict=True):
        if seen.any():
            normal = multivariate_normal(params.mean[seen], covariance[np.ix_(seen, seen)])
            total += normal.logpdf(row[seen])
    return total


def at(params, x):
    return emkit.fit(
        FactorAnalysis(params.loadings.shape[1]), x, start=params, tol=0, max_iter=0, warn=False
    )


@pytest.mark.parametrize("algorithm", [None, emkit.Anderson()])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_reference_fits_are_reached(case, algorithm):
    model = FactorAnalysis(case["q"], "spherical" if case["family"] == "ppca" else "diag")
    fit = emkit.fit(
        model, reference.matrix(case["data"], *case["columns"]), algorithm=algorithm, rng=0
    )
    expected, loadings = case["params"], np.array(case["params"]["loadings"])
    assert (fit.status, fit.n_params) == ("converged", case["n_params"])
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert_allclose(fit.params.mean, expected["mean"], 1e-6)
    noise = expected.get("noise_variances") or expected["noise_variance"]
    assert_allclose(fit.params.noise_variances, noise, 1e-3)
    scale = np.sqrt(np.diag(fit.params.covariance))[:, None]
    signs = np.sign((fit.params.loadings * loadings / scale**2).sum(0))
    assert_allclose(signs * fit.params.loadings / scale, loadings / scale, atol=1e-3)


@pytest.mark.parametrize("noise", ["diag", "spherical"])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_laws_hold(noise, missing):
    x, _ = simulate(60, 5, 2, np.random.default_rng(0), missing)
    emkit.check_model(FactorAnalysis(2, noise), x)


@given(SEEDS, st.integers(4, 25), st.integers(3, 9), st.sampled_from([0, 0.1, 0.5]), st.booleans())
def test_likelihood_scores_and_gaps_are_those_of_the_implied_normal(seed, n, d, missing, tiny):
    rng = np.random.default_rng(seed)
    complete, params = simulate(n, d, 2, rng)
    params.noise_variances[:2] *= 1e-7 if tiny else 1
    x = np.where(rng.random((n, d)) < missing, np.nan, complete)
    fit, covariance = at(params, complete), params.covariance
    assert fit.score(x) == pytest.approx(loglik(x, params), rel=1e-9)
    for row, mean, spread, filled in zip(x, *fit.smooth(x), fit.impute(x), strict=True):
        seen = ~np.isnan(row)
        inverse = np.linalg.inv(covariance[np.ix_(seen, seen)])
        pull, loadings = inverse @ (row - params.mean)[seen], params.loadings[seen]
        assert_allclose(mean, loadings.T @ pull, 1e-7, 1e-7)
        assert_allclose(spread, np.eye(2) - loadings.T @ inverse @ loadings, atol=1e-7)
        assert_allclose(filled, params.mean + covariance[:, seen] @ pull, 1e-7, 1e-7)


def test_one_step_is_that_of_rubin_and_thayer():
    x, truth = simulate(40, 5, 2, np.random.default_rng(1))
    start = FactorParams(x.mean(0), truth.loadings, truth.noise_variances)
    fit = emkit.fit(FactorAnalysis(2), x, start=start, algorithm=emkit.EM(), tol=0, max_iter=1)
    s, beta = np.cov(x.T, bias=True), start.loadings.T @ np.linalg.inv(start.covariance)
    loadings = s @ beta.T @ np.linalg.inv(np.eye(2) - beta @ start.loadings + beta @ s @ beta.T)
    assert_allclose(fit.params.loadings, loadings)
    assert_allclose(fit.params.noise_variances, np.diag(s - loadings @ beta @ s))


@pytest.mark.parametrize("noise", ["diag", "spherical"])
def test_with_gaps_the_fit_is_level_in_every_direction(noise):
    rng = np.random.default_rng(2)
    x, _ = simulate(80, 6, 1, rng, 0.2)
    x[3] = np.nan
    fit = emkit.fit(FactorAnalysis(1, noise), x, rng=0)
    assert fit.converged
    for direction in rng.normal(size=(3, 18)):
        direction[12:] = direction[12] if noise == "spherical" else direction[12:]
        moved = (tree.flatten(fit.params) + h * direction for h in (-1e-5, 1e-5))
        low, high = (loglik(x, tree.unflatten(fit.params, vector)) for vector in moved)
        assert abs(high - low) / 2e-5 < 1e-3


@pytest.mark.parametrize("n", [7, 100, 50_000])
def test_an_iteration_on_complete_data_visits_only_d_plus_one_rows(n):
    (block,) = FactorAnalysis(2).split(simulate(n, 6, 2, np.random.default_rng(3))[0])
    assert block.x.shape == (7, 6)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_weights_equal_repeated_rows(missing):
    rng = np.random.default_rng(4)
    x, weights = simulate(300, 7, 1, rng, missing)[0], rng.integers(0, 4, 300)
    weighted = emkit.fit(FactorAnalysis(1), Rows(x, weights=weights), rng=0)
    repeated = emkit.fit(FactorAnalysis(1), np.repeat(x, weights, 0), rng=0)
    assert weighted.bic == pytest.approx(repeated.bic, abs=1e-7)
    assert_allclose(weighted.predict(), repeated.predict(x), atol=1e-4)


def test_units_and_origins_change_only_the_units_of_the_fit():
    scale, shift = np.array([1e-8, 1, 1e9, 1, 1, 1e-3]), np.array([0, 1e9, 0, 0, -1e6, 0])
    plain = emkit.fit(FactorAnalysis(2), CARS, rng=0)
    moved = emkit.fit(FactorAnalysis(2), CARS * scale + shift, rng=0)
    assert moved.converged
    assert moved.loglik + 32 * np.log(scale).sum() == pytest.approx(plain.loglik, abs=1e-6)
    assert_allclose(moved.params.noise_variances / scale**2, plain.params.noise_variances, 1e-4)
    assert_allclose(moved.predict(), plain.predict(), atol=1e-4)


def test_a_heywood_case_is_named_and_reaches_the_boundary_in_few_steps():
    frame = pd.DataFrame(IRIS, columns=CASES["iris_ppca_q1"]["columns"])
    with pytest.warns(emkit.ConvergenceWarning, match="Heywood.*column 'petal_length'"):
        fit = emkit.fit(FactorAnalysis(1), frame, rng=0)
    # There the factor is that column, and each other column is regressed on it.
    s = np.cov(IRIS.T, bias=True)
    variances = np.where(np.arange(4) == 2, s[2, 2], np.diag(s) - s[2] ** 2 / s[2, 2])
    assert fit.loglik == pytest.approx(-75 * np.log(2 * np.pi * np.e * variances).sum(), abs=1e-6)
    assert fit.status == "degenerate"
    assert fit.n_iter < 60


def test_a_start_on_the_boundary_leaves_it():
    best = emkit.fit(FactorAnalysis(1), CARS, rng=0)
    noise = best.params.noise_variances * [1, 0, 1, 1, 1, 1]
    fit = emkit.fit(FactorAnalysis(1), CARS, start={"noise_variances": noise})
    assert fit.converged
    assert fit.loglik == pytest.approx(best.loglik, abs=1e-7)


def test_small_noise_is_no_heywood_case():
    x, truth = simulate(2000, 8, 2, np.random.default_rng(5), noise=1e-8)
    fit = emkit.fit(FactorAnalysis(2), x, rng=0)
    assert fit.converged
    assert_allclose(fit.params.noise_variances, truth.noise_variances, 0.3)


@pytest.mark.parametrize("x", [CARS[:, [0, 1, 2, 3, 3]], CARS[2:4]], ids=["twice", "two rows"])
def test_an_unbounded_likelihood_is_degenerate_and_finite(x):
    with pytest.warns(emkit.ConvergenceWarning, match="Heywood"):
        fit = emkit.fit(FactorAnalysis(1), x, start=emkit.starts.Search(0), rng=0)
    assert np.isfinite(tree.flatten(fit.params)).all()


@pytest.mark.parametrize("missing", [0, 0.01])
def test_the_search_finds_the_better_of_two_rival_factors(missing):
    # Ten weak indicators make the first principal axis, but three strong ones explain more.
    rng = np.random.default_rng(6)
    loadings = np.zeros((13, 2))
    loadings[:10, 0], loadings[10:, 1] = 0.7, 0.97
    truth = FactorParams(np.zeros(13), loadings, 1 - (loadings**2).sum(1))
    x = FactorAnalysis(2).sample(truth, 1000, rng)[0]
    x[rng.random(x.shape) < missing] = np.nan
    weak, strong = (
        emkit.fit(FactorAnalysis(1), x, start={"loadings": w[:, None]}) for w in loadings.T
    )
    assert strong.loglik > weak.loglik + 10
    assert_allclose(emkit.fit(FactorAnalysis(1), x, rng=0).loglik, strong.loglik, atol=1e-6)


def test_strong_factors_that_leave_much_unexplained_do_not_end_the_search():
    # The spectral start leads to three factors that stand out, 515 nats below this optimum.
    x = pytest.importorskip("sklearn.datasets").load_breast_cancer().data
    options = {"rng": 0, "warn": False}
    draws = (FactorAnalysis(3).init(x, np.random.default_rng(seed)) for seed in range(10))
    best = max(emkit.fit(FactorAnalysis(3), x, start=s, **options).loglik for s in draws)
    fit = emkit.fit(FactorAnalysis(3), x, **options)
    assert fit.loglik > best - 1e-6 > 10_000
    assert fit.n_passes < 20


def test_many_blanks_in_collinear_columns_do_not_hide_the_best_optimum():
    # A table filled in from a poor fit leads only to an optimum 138 nats lower.
    whole = pytest.importorskip("sklearn.datasets").load_breast_cancer().data[:500]
    x = np.where(np.random.default_rng(1).random(whole.shape) < 0.3, np.nan, whole)
    fit = emkit.fit(FactorAnalysis(2), x, rng=0, warn=False)
    complete = emkit.fit(FactorAnalysis(2), whole, rng=0, warn=False)
    informed = emkit.fit(FactorAnalysis(2), x, start=complete, warn=False)
    assert fit.loglik > informed.loglik - 1e-6 > 4800


def test_spare_factors_on_a_wide_table_need_one_short_run():
    x, _ = simulate(500, 120, 3, np.random.default_rng(7))
    fit = emkit.fit(FactorAnalysis(5), x, rng=0)
    other = emkit.fit(FactorAnalysis(5), x, start=emkit.starts.Init(), rng=0, warn=False)
    assert fit.loglik > other.loglik - 1e-6
    assert fit.n_passes < 60


def test_a_wide_table_matches_scikit_learn():
    from sklearn import decomposition

    x, _ = simulate(40, 300, 3, np.random.default_rng(7))
    theirs = decomposition.FactorAnalysis(3, tol=1e-9, svd_method="lapack").fit(x)
    assert emkit.fit(FactorAnalysis(3), x, rng=0).loglik == pytest.approx(
        40 * theirs.score(x), abs=1e-6
    )


def test_batches_give_the_fit_of_the_whole_table():
    x, _ = simulate(600, 6, 1, np.random.default_rng(8))
    x[:50, 2] = np.nan
    parts = emkit.fit(FactorAnalysis(1), emkit.Batches(np.split(x, 3)), rng=0)
    assert parts.loglik == pytest.approx(emkit.fit(FactorAnalysis(1), x, rng=0).loglik, abs=1e-7)


def test_samples_have_the_fitted_moments():
    fit = emkit.fit(FactorAnalysis(2, "spherical"), IRIS, rng=0)
    x, factors = fit.sample(100_000, rng=0)
    assert_allclose(x.mean(0), fit.params.mean, atol=0.02)
    assert_allclose(np.cov(x.T), fit.params.covariance, atol=0.04)
    assert_allclose(np.cov(x.T, factors.T)[:4, 4:], fit.params.loadings, atol=0.02)


def test_frames_are_matched_by_name_and_a_constant_column_is_left_out():
    frame = pd.DataFrame(CARS, columns=NAMES).assign(wheels=4)
    fit = emkit.fit(FactorAnalysis(2), frame, rng=0)
    assert fit.loglik == pytest.approx(CASES["mtcars_fa_q2"]["loglik"], abs=1e-6)
    assert "'wheels' is constant" in fit.notes[0]
    assert_array_equal(fit.predict(frame.iloc[:, ::-1]), fit.predict())
    assert list(fit.impute(frame.mask(frame == 110)).columns) == list(frame.columns)


def test_too_many_factors_to_identify_are_noted_and_counted_as_a_free_covariance():
    fit = emkit.fit(FactorAnalysis(2), CARS[:, :3], rng=0, warn=False)
    assert fit.n_params == 9
    assert "cannot identify" in fit.notes[0]


@pytest.mark.parametrize(
    ("data", "start", "message"),
    [
        (CARS[:, :2], None, "q is 2, but x has only 2"),
        (CARS * [1, 1, np.nan, 1, 1, 1], None, "column 2 is all missing"),
        (np.where(CARS == 110, np.inf, CARS), None, "column 2, row 0 is inf"),
        (np.ones((5, 4)), None, "constant in every column"),
        ([[1, 2, "a"], [2, 3, 4]], None, "is the text 'a'"),
        (Rows(CARS, covariates=CARS[:, 0]), None, "no use for covariates"),
        (CARS, {"loadings": np.zeros((6, 2))}, "linearly dependent"),
        (CARS, {"loadings": np.ones((6, 3))}, "shape"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(data, start, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(FactorAnalysis(2), data, start=start)


def test_a_random_start_of_pca_keeps_every_factor_beside_one_very_wide_column():
    x = CARS / CARS.std(0) * np.append(1e5, np.ones(CARS.shape[1] - 1))
    model = FactorAnalysis(3, "spherical")
    fit = emkit.fit(model, x, start=emkit.starts.Init(), rng=0)
    assert_allclose(fit.loglik, emkit.fit(model, x).loglik, atol=1e-3)
