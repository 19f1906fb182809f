"""Values outside a support, collapse, and scales at which sums cancel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import emkit
from emkit import DataError, Mixture, Rows, families
from tests.families.table import COVARIATES, TABLE, Z

REGRESSION = families.LinearRegression()
ONE = emkit.starts.Partition(Z)
Y = TABLE["regression"].x[:, 0]


@pytest.mark.parametrize(
    ("family", "bad"),
    [
        (families.Poisson(), -1),
        (families.Poisson(), 1.5),
        (families.Bernoulli(), 2),
        (families.Bernoulli(), 0.5),
        (families.Binomial(), 3),
        (families.Categorical(), 0.5),
        (families.Multinomial(), -1),
        (families.Multinomial(), np.nan),
        (families.Exponential(), -1),
        (families.Gamma(), 0),
        (families.Product({"a": families.Gaussian(), "b": families.Poisson()}), -1),
        (families.Unlike([families.PointMass(0), families.Poisson()]), -1),
    ],
)
def test_a_value_outside_the_support_is_named(family, bad):
    trials = 2 if isinstance(family, families.Binomial) else None
    data = Rows({"a": [1, 1, 1, 1], "b": [1, np.nan if trials else 1, bad, bad]}, trials=trials)
    with pytest.raises(DataError, match=f"column 'b', row 2 is {bad}"):
        emkit.fit(Mixture(family, 2), data)


@pytest.mark.parametrize(
    ("family", "data", "message"),
    [
        (families.Binomial(), [1, 2], "needs its trials"),
        (families.Multinomial(), [1, 2], "two or more"),
        (families.Multinomial(), Rows([[1, 2], [2, 2]], trials=3), "row 1.*add up"),
        (REGRESSION, [1, 2], "covariates="),
        (REGRESSION, Rows(Y, covariates={"a": Y**2, "one": 0 * Y + 1}), "'one' is a linear"),
        (REGRESSION, Rows(Y, covariates=COVARIATES @ [[1, 0, 1], [0, 1, 2]]), "2 is a linear"),
        (families.Product({0: families.Poisson()}), [[1, 2], [2, 1]], "column 1 has no family"),
        (families.Product({"a": families.Poisson()}), [1, 2], "lacks column 'a'"),
        (families.Product({(0, 0): families.Poisson()}), [1, 2], "twice"),
        (families.Unlike([families.Poisson()] * 3), [1, 2], "need 3 components"),
        (families.Unlike([families.Gamma(), families.Gaussian()]), [-1, -2], "No row"),
        (families.Uniform(), [1, 2], "Unlike"),
        (TABLE["zero_inflated"].family, Rows([0, 2], labels=[1, 0]), "row 1 is 2.*its label"),
        (families.Categorical(), np.arange(6000)[:, None] * np.eye(10)[3], "3 has 6000 categories"),
    ],
)
def test_data_that_does_not_suit_the_family_is_refused(family, data, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(Mixture(family, 2), data)


@pytest.mark.parametrize("level", [0.0, 7.3])
@pytest.mark.parametrize("algorithm", [emkit.EM(), None])
def test_a_regime_with_a_constant_response_is_finite_and_degenerate(level, algorithm):
    data = Rows(np.where(Z, Y, level), covariates=COVARIATES)
    with pytest.warns(emkit.ConvergenceWarning, match="fits its rows exactly"):
        fit = emkit.fit(Mixture(REGRESSION, 2), data, start=ONE, algorithm=algorithm)
    assert fit.status == "degenerate"
    assert np.isfinite(fit.loglik)
    np.testing.assert_allclose(fit.params.components.coefs[0], [level, 0, 0], atol=1e-8)
    np.testing.assert_array_equal(fit.predict(), Z)
    cured = emkit.fit(Mixture(families.LinearRegression(prior=(2, 0.1)), 2), data, rng=0)
    assert cured.converged


@pytest.mark.parametrize(
    ("family", "tie"), [(families.Exponential(), 0.0), (families.Gamma(), 2.5)]
)
def test_a_component_on_one_value_is_finite_and_degenerate(family, tie):
    x = np.where(Z, TABLE["gamma"].x[:, 0], tie)
    with pytest.warns(emkit.ConvergenceWarning, match="Component 0: collapsed"):
        fit = emkit.fit(Mixture(family, 2), x, start=ONE)
    assert np.isfinite([fit.loglik, *emkit.tree.flatten(fit.params)]).all()


@pytest.mark.parametrize(
    ("scale", "y_offset", "x_offset"), [(1e-5, 0, 0), (1, 1e9, 0), (1, 0, 1e9)]
)
def test_a_regression_follows_the_units(scale, y_offset, x_offset):
    plain = emkit.fit(Mixture(REGRESSION, 2), TABLE["regression"].rows(), rng=0)
    data = Rows(Y * scale + y_offset, covariates=COVARIATES * [1, 1 / scale] + x_offset)
    fit = emkit.fit(Mixture(REGRESSION, 2), data, rng=0)
    assert fit.converged
    assert fit.loglik + len(Y) * np.log(scale) == pytest.approx(plain.loglik, abs=1e-4)


@pytest.mark.parametrize("p", [2, 12])
@pytest.mark.parametrize(("apart", "tight"), [(1e7, 1), (100, 1e-3)])
def test_far_or_tight_lines_are_each_their_own_least_squares_fit(p, apart, tight):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(len(Z), p))
    y = x.sum(1) + apart * Z + np.where(Z, tight, 1) * rng.normal(size=len(Z))
    fit = emkit.fit(Mixture(REGRESSION, 2), Rows(y, covariates=x), rng=0)
    assert fit.converged
    for j in range(2):
        coefs, squares, _, _ = np.linalg.lstsq(np.insert(x[j == Z], 0, 1, 1), y[j == Z] - apart * j)
        assert fit.params.components.sds[j] ** 2 == pytest.approx(squares[0] / sum(j == Z), 1e-6)
        np.testing.assert_allclose(fit.params.components.coefs[j, 1:], coefs[1:], 1e-6)


@pytest.mark.parametrize("p", [1, 2])
def test_a_wild_covariate_leaves_the_other_line_free(p):
    x = COVARIATES[:, :p].copy()
    x[np.argmin(Z), 0] = 1e9
    y = (6 * Z - 3) * x[:, 0] + np.random.default_rng(0).normal(0, 0.3, len(Z))
    fit = emkit.fit(Mixture(REGRESSION, 2), Rows(y, covariates=x), rng=0)
    assert fit.converged
    np.testing.assert_allclose(np.sort(fit.params.components.coefs[:, 1]), [-3, 3], 0.03)


def test_a_covariate_that_is_constant_within_a_component_does_no_harm():
    data = Rows(Y + 50 * Z, covariates=np.column_stack([COVARIATES, Z * (COVARIATES[:, 0] > 0)]))
    fit = emkit.fit(Mixture(REGRESSION, 2), data, start=ONE)
    assert fit.converged
    np.testing.assert_allclose(fit.params.components.sds, 0.5, 0.15)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(shape=st.floats(-1.3, 5), scale=st.floats(-30, 30))
def test_one_gamma_is_scipys_fit_at_any_shape_and_scale(shape, scale):
    x = np.random.default_rng(0).gamma(10**shape, size=100)
    fit = emkit.fit(Mixture(families.Gamma(), 1), x * 10**scale, start=emkit.starts.Init())
    assert fit.params.components.shapes[0] == pytest.approx(stats.gamma.fit(x, floc=0)[0], 1e-6)


def test_huge_counts_raise_no_false_alarm():
    x = np.random.default_rng(0).poisson(1e9 + 1e5 * Z)
    fit = emkit.fit(Mixture(families.Poisson(), 2), x, algorithm=emkit.EM(), rng=0)
    np.testing.assert_allclose(fit.params.components.rates, [1e9, 1e9 + 1e5], atol=1e4)


@pytest.mark.parametrize("n", [1e7, 1e11, 1e15])
def test_a_huge_count_has_stirlings_likelihood(n):
    fit = emkit.fit(Mixture(families.Poisson(), 1), [n], rng=0)
    assert fit.loglik == pytest.approx(-np.log(2 * np.pi * n) / 2 - 1 / (12 * n), abs=1e-11)


def test_a_start_below_the_regressions_guard_is_no_fall():
    data = Rows(np.where(Z, Y, 0), covariates=COVARIATES)
    start = {"coefs": np.zeros((2, 3)), "sds": [1e-11, 1]}
    assert emkit.fit(Mixture(REGRESSION, 2), data, start=start, warn=False).status == "degenerate"


@pytest.mark.parametrize("budget", [0, 2000])
@pytest.mark.parametrize("scale", [1, 100])
def test_counts_give_one_likelihood_whether_kept_as_bytes_or_not(monkeypatch, budget, scale):
    monkeypatch.setattr("emkit.data.rows.MEMO_BYTES", budget)
    monkeypatch.setattr("emkit.models.mixture.collapse", lambda rows: rows)
    row = TABLE["poisson_columns"]
    for x in scale * row.x, scale * row.with_blanks():
        fit = emkit.fit(row.model, x, start=ONE)
        assert fit.loglik == pytest.approx(row.loglik(fit.params, x), rel=1e-12)


def test_many_categories_take_the_sparse_route_to_the_same_fit(monkeypatch):
    row = TABLE["categorical"]
    dense = emkit.fit(row.model, row.with_blanks(), rng=0)
    monkeypatch.setattr("emkit.families.categorical.DENSE", 1)
    assert emkit.fit(row.model, row.with_blanks(), rng=0).loglik == pytest.approx(dense.loglik)


def test_noise_takes_the_outliers_and_new_ones_beyond_its_box():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [8, 0], [0, 8]])
    x = np.vstack([rng.normal(np.repeat(centres, 100, 0)), rng.uniform(-20, 20, (40, 2))])
    family = families.Unlike([families.Uniform(), families.Gaussian()])
    fit = emkit.fit(Mixture(family, 4), x, rng=0)
    assert sorted(fit.params.components[1].means.round().tolist()) == sorted(centres.tolist())
    assert fit.params.weights[0] == pytest.approx(40 / 340, abs=0.02)
    assert fit.predict([[500, 500]]) == 0


@pytest.mark.parametrize("seed", range(4))
def test_a_single_start_does_not_hand_the_noise_a_cluster(seed):
    rng = np.random.default_rng(5)
    centres = rng.uniform(-10, 10, (3, 8))
    x = np.vstack([rng.normal(np.repeat(centres, 100, 0)), rng.uniform(-20, 20, (30, 8))])
    model = Mixture(families.Unlike([families.Uniform(), families.Gaussian()]), 4)
    fit = emkit.fit(model, x, start=emkit.starts.KMeans(), rng=seed)
    np.testing.assert_array_equal(fit.predict() == 0, np.arange(330) >= 300)


def test_counts_without_excess_zeros_get_no_inflation():
    x = np.arange(1, 9)
    fit = emkit.fit(TABLE["zero_inflated"].model, x, rng=0)
    assert fit.converged
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(x, 4.5).sum())


def test_a_product_leaves_out_a_constant_gaussian_column():
    x, counts = TABLE["gamma"].x[:, 0], TABLE["poisson"].x[:, 0]
    parts = {"x": families.Gaussian(), 2: families.Poisson()}
    table = {"one": 0 * x + 1, "x": x, "n": counts}
    fit = emkit.fit(
        Mixture(families.Product(parts | {"one": families.Gaussian()}), 2), table, rng=0
    )
    rest = families.Product({0: families.Gaussian(), 1: families.Poisson()})
    assert fit.loglik == pytest.approx(emkit.fit(Mixture(rest, 2), np.c_[x, counts], rng=0).loglik)
    assert "'one' is constant" in fit.notes[0]
    assert fit.score({"n": counts, "x": x}) == pytest.approx(fit.loglik)


def test_a_product_draws_each_part_with_its_own_trials():
    words, heads = TABLE["multinomial"], TABLE["binomial"].x[:, :1]
    trials = np.column_stack([np.tile(words.given["trials"], (4, 1)).T, np.full(len(Z), 50)])
    family = families.Product({4: families.Binomial(), (0, 1, 2, 3): families.Multinomial()})
    fit = emkit.fit(Mixture(family, 2), Rows(np.c_[words.x, heads], trials=trials), start=ONE)
    x, _ = fit.sample(len(Z), rng=0, **family.given(fit.problem().data))
    np.testing.assert_array_equal(x[:, :4].sum(1), words.x.sum(1))
    assert x[:, 4].mean() == pytest.approx(heads.mean(), rel=0.15)
    assert fit.layout.axis_labels("components.parts.0, 1, 2, 3.probs", "column") == (0, 1, 2, 3)


@pytest.mark.parametrize("name", ["poisson_columns", "binomial", "zero_inflated", "multinomial"])
def test_an_imputed_count_is_its_mean_over_every_value_that_it_could_have(name):
    row = TABLE[name]
    fit, x = emkit.fit(row.model, row.rows(), start=ONE), row.x.copy()
    x[:, : 1 + (name == "multinomial")] = np.nan
    odds = []
    for value in range(45):
        filled = row.x.copy()
        filled[:, 0] = value
        if name == "multinomial":
            filled[:, 1] = row.x[:, :2].sum(1) - value
        odds.append(np.exp(row.log_joint(fit.params, filled)).sum(0))
    expected = np.arange(45) @ odds / np.sum(odds, 0)
    np.testing.assert_allclose(fit.impute(row.rows(x))[:, 0], expected, 1e-9, 1e-12)


def test_a_gaussian_beside_a_point_mass_gets_none_of_its_rows():
    family = families.Unlike([families.PointMass(0), families.Gaussian()])
    fit = emkit.fit(Mixture(family, 2), Y * Z, start=ONE)
    assert fit.params.weights[1] == pytest.approx(Z.mean())
    assert fit.params.components[1].covariances.item() == pytest.approx(Y[Z == 1].var())


@pytest.mark.parametrize("form", ["successes", "failures", "multinomial"])
def test_rare_events_in_a_billion_trials_are_told_apart(form):
    rng, n = np.random.default_rng(0), 10**9
    events = rng.poisson(10 + 20 * rng.integers(0, 2, 200))
    family, x = {
        "successes": (families.Binomial(), events),
        "failures": (families.Binomial(), n - events),
        "multinomial": (families.Multinomial(), np.c_[events, n - events]),
    }[form]
    limit = emkit.fit(Mixture(families.Poisson(), 2), events, start={"rates": [10, 30]})
    fit = emkit.fit(Mixture(family, 2), Rows(x, trials=n), start=emkit.starts.KMeans(), rng=0)
    assert fit.converged
    assert fit.loglik == pytest.approx(limit.loglik, abs=0.01)


def test_a_tiny_probability_keeps_its_digits_in_the_log_of_a_failure():
    model = Mixture(families.Binomial(fixed={"probs": 1e-14}), 1)
    fit = emkit.fit(model, Rows([0], trials=10**14), rng=0)
    assert fit.loglik == pytest.approx(-1, abs=1e-9)


@pytest.mark.parametrize("blank", [0, 0.1])
def test_a_wild_value_takes_no_t_component(blank):
    rng = np.random.default_rng(0)
    groups = np.arange(120) % 2
    x = rng.normal(size=(120, 2)) + 8 * groups[:, None]
    x[rng.random(120) < blank, 1] = np.nan
    model, start = Mixture(families.StudentT(), 2), emkit.starts.KMeans()
    fit = emkit.fit(model, np.r_[x, [[999_999_999, 0]]], start=start, rng=0)
    assert fit.converged
    assert (fit.predict(x) == groups).all()


@pytest.mark.parametrize("wild", [999_999_999, 10.0 ** np.arange(3, 9)])
def test_wild_values_do_not_set_the_scale_of_a_ts_prior(wild):
    x = np.append(np.random.default_rng(0).normal(size=200), wild)
    fit = emkit.fit(Mixture(families.StudentT(df=4, prior=True), 1), x, rng=0)
    assert 0.4 < fit.params.components.scale_matrices.item() < 1


def test_codes_that_floats_would_merge_are_refused():
    with pytest.raises(DataError, match=r"row 1 .* as text"):
        emkit.fit(Mixture(families.Categorical(), 1), [5, 2**53, 2**53 + 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "poisson", r"families\.Poisson\(\)"),
        (lambda: [families.Poisson(), families.Gamma()], "Unlike"),
        (lambda: families.PointMass("a"), "must be a number"),
        (lambda: families.Poisson(fixed={"rates": "a"}), "fixed: rates must be a number"),
        (lambda: families.Poisson(prior=("a", 1)), "must be a number"),
        (lambda: families.StudentT(fixed={"locations": [1, 2, 3]}), "fixed: locations has shape"),
        (lambda: families.StudentT(fixed={"scale_matrices": -1}), "scale_matrices must be sym"),
    ],
)
def test_a_slip_in_a_family_is_named_in_its_own_words(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        emkit.fit(Mixture(make(), 2), Y)


def test_models_with_free_entries_in_fixed_compare_by_value():
    a, b, c = (emkit.BinomialMixture(2, fixed={"probs": [p, np.nan]}) for p in (0.5, 0.5, 0.4))
    assert a == b != c
    assert hash(a) == hash(b)


@pytest.mark.parametrize("apart", [100, 1e7])
@pytest.mark.parametrize("family", [families.Gaussian, families.StudentT])
def test_the_default_prior_does_not_widen_far_apart_clusters(family, apart):
    model = Mixture(family(prior=True), 2)
    fit = emkit.fit(model, COVARIATES + apart * Z[:, None], rng=0)
    for j, covariance in enumerate(emkit.tree.leaves(fit.params.components)[1]):
        np.testing.assert_allclose(covariance, np.cov(COVARIATES[j == Z].T), 0.2, 0.05)


@pytest.mark.parametrize(("k", "apart"), [(10, 30), (10, 100), (30, 1000)])
def test_the_default_prior_does_not_widen_clusters_that_overlap_in_single_columns(k, apart):
    rng, groups = np.random.default_rng(0), np.arange(k).repeat(20)
    x = rng.normal(apart * rng.normal(size=(k, 2))[groups])
    fit = emkit.fit(emkit.GaussianMixture(k, prior=True), x, start=emkit.starts.Partition(groups))
    assert np.median(fit.params.components.covariances[:, 0, 0]) < 1.5


def test_a_priors_dof_is_one_number():
    with pytest.raises(ValueError, match="one number"):
        families.NormalInverseWishart(dof=[3, 2])


def test_the_parts_of_an_unlike_print_with_their_own_labels():
    family = families.Unlike([REGRESSION, families.Gaussian()])
    data = Rows({"y": Y}, covariates={"dose": COVARIATES[:, 0]})
    assert "dose" in str(emkit.fit(Mixture(family, 2), data, start=ONE))


@pytest.mark.parametrize("new", [-1, 1, 6, 3])
def test_a_number_that_was_never_a_category_is_refused(new):
    fit = emkit.fit(Mixture(families.Categorical(), 1), [[0, 0], [1, 2], [2, 5]], rng=0)
    with pytest.raises(DataError, match=f"column 1, row 1 is {new}.*never saw"):
        fit.predict([[np.nan, np.nan], [1, new]])


@pytest.mark.parametrize("apart", [1e5, 1e7])
def test_lines_over_far_apart_covariates_are_each_their_own_least_squares_fit(apart):
    y = (6 * Z - 3) * COVARIATES.sum(1) + np.random.default_rng(0).normal(0, 0.3, len(Z))
    data = Rows(y, covariates=COVARIATES + np.outer(Z, [apart, 0]))
    fit = emkit.fit(Mixture(REGRESSION, 2), data, start=emkit.starts.KMeans(), rng=0)
    assert fit.converged
    squares = [
        np.linalg.lstsq(np.insert(COVARIATES[j == Z], 0, 1, 1), y[j == Z])[1] for j in (0, 1)
    ]
    expected = np.ravel(squares) / np.bincount(Z)
    np.testing.assert_allclose(np.sort(fit.params.components.sds**2), np.sort(expected), 1e-6)
