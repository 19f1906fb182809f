import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import multivariate_normal, norm, poisson

import emkit
from emkit import GaussianMixture, Mixture, Rows, standard_errors, summary, tree
from emkit.families import LinearRegression, Poisson
from examples import random_intercept
from tests.inference import plugins, zoo
from tests.reference import FAITHFUL, cases, matrix

EXPECTED = {
    name: np.array(case["se"]["standard_errors"]) for name, case in cases("standard_errors").items()
}
WAITING = FAITHFUL[:, 1]
DEATHS, DAYS = matrix("death_notices.csv", "deaths", "days").T
LINKAGE = np.array([125, 18, 20, 34])
TOSSES = np.array([1, 1, 0, 1, 0, 0, 1, 0, 1, 1])


def fitted(model, data, **options):
    return emkit.fit(model, data, **{"rng": 0, "start": emkit.starts.Init(), **options})


def covariance_by_brute_force(loglik, point, steps):
    """The inverse of minus a Hessian from central differences of the log-likelihood itself."""
    moves, hessian = np.diag(steps), np.empty((len(point), len(point)))
    for i, j in itertools.combinations_with_replacement(range(len(point)), 2):
        signs = itertools.product((1, -1), repeat=2)
        total = sum(a * b * loglik(point + a * moves[i] + b * moves[j]) for a, b in signs)
        hessian[i, j] = hessian[j, i] = total / 4
    return moves @ np.linalg.inv(-hessian) @ moves


def test_linkage_has_its_textbook_error_and_rate():
    fit = fitted(plugins.Linkage(), LINKAGE)
    assert isinstance(standard_errors(fit), float)
    assert standard_errors(fit) == pytest.approx(0.051467, rel=1e-5)
    result = summary(fit)
    assert result.rate == pytest.approx(0.1328, abs=1e-4)
    assert result.missing_information == pytest.approx(result.rate)


@settings(max_examples=8)
@given(st.integers(-60, 60), st.sampled_from([0, 1e3, 1e9]))
def test_errors_match_numderiv_in_any_units(power, shift):
    scale = 10.0**power
    errors = tree.flatten(standard_errors(fitted(GaussianMixture(2), (WAITING + shift) * scale)))
    units = scale ** np.array([0, 1, 1, 2, 2])
    np.testing.assert_allclose(errors[1:] / units, EXPECTED["waiting_k2_V"], rtol=1e-4)


@pytest.mark.parametrize("gap", [50, 200, 1e4])
def test_far_apart_clusters_have_the_errors_of_separate_samples(gap):
    labels = np.arange(80) % 2
    x = np.random.default_rng(0).standard_t(4, (80, 3)) + gap * labels[:, None]
    result = summary(fitted(GaussianMixture(2), x, start=emkit.starts.Partition(labels)))
    assert result.rank == 19
    expected = [x[labels == j].std(0) / np.sqrt(40) for j in (0, 1)]
    np.testing.assert_allclose(result.standard_errors.components.means, expected, rtol=1e-4)


@pytest.mark.parametrize("gap", [200, 500])
def test_far_apart_lines_have_the_errors_of_least_squares(gap):
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    y, t = rng.normal(size=80) + gap * labels, rng.normal(size=80)
    model = Mixture(LinearRegression(equal_variance=True), 2)
    fit = fitted(model, Rows(y, covariates=t), start=emkit.starts.Partition(labels))
    for j, errors in enumerate(standard_errors(fit).components.coefs):
        design = np.vander(t[labels == j], 2, increasing=True)
        expected = fit.params.components.sds[j] * np.diag(np.linalg.inv(design.T @ design)) ** 0.5
        np.testing.assert_allclose(errors, expected, rtol=1e-4)


def test_a_likelihood_lost_in_rounding_is_refused_and_not_put_on_a_boundary():
    x = np.random.default_rng(0).poisson(np.repeat([1e13, 3e13], 20))
    with pytest.raises(emkit.DegenerateError, match="too uneven"):
        summary(fitted(Mixture(Poisson(), 2), x))


def test_tied_variances_share_one_error():
    result = summary(fitted(GaussianMixture(2, "tied"), WAITING))
    errors = tree.flatten(result.standard_errors)
    np.testing.assert_allclose(errors, EXPECTED["waiting_k2_E"][[0, 0, 1, 2, 3, 3]], rtol=1e-5)
    assert result.rank == 4


@pytest.mark.parametrize("model", [plugins.Poissons(), plugins.HalfSteps(), plugins.KeepsRows()])
def test_a_users_shortcuts_do_not_change_the_errors(model):
    near = {"weights": np.array([0.36, 0.64]), "rates": np.array([1.256, 2.663])}
    errors = standard_errors(fitted(model, np.repeat(DEATHS, DAYS.astype(int)), start=near))
    got = [errors["weights"][0], *errors["rates"]]
    np.testing.assert_allclose(got, EXPECTED["death_notices_k2"], rtol=1e-4)


def test_covariance_is_the_inverse_information_and_rate_is_that_of_em():
    model, data = Mixture(Poisson(), 2), Rows(DEATHS, weights=DAYS)
    fit = fitted(model, data, start={"rates": [1, 3]})
    result, free = summary(fit), np.ix_([0, 2, 3], [0, 2, 3])
    expected = cases("standard_errors")["death_notices_k2"]["se"]["observed_information"]
    np.testing.assert_allclose(result.covariance[free], np.linalg.inv(expected), rtol=1e-4)
    start = {"weights": fit.params.weights, "rates": fit.params.components.rates + 0.01}
    slow = emkit.fit(model, data, start=start, algorithm=emkit.EM(), tol=0, max_iter=300)
    gains = np.diff(slow.trace.loglik)
    assert 1 - result.rate == pytest.approx(1 - np.sqrt(gains[-1] / gains[-2]), rel=0.02)


@pytest.mark.parametrize("units", [[1, 1], [1e-4, 1e-3]])
def test_raw_moments_that_are_not_made_symmetric_give_the_same_errors(units):
    x = FAITHFUL * units
    ours, theirs = (summary(fitted(m, x)) for m in (GaussianMixture(2), plugins.Gaussians()))
    assert theirs.rank == 11
    np.testing.assert_allclose(*(np.diag(s.covariance) for s in (ours, theirs)), rtol=1e-5)


def test_a_curved_constraint_matches_a_hessian_in_explicit_parameters():
    fit = fitted(GaussianMixture(2, "EVI"), FAITHFUL)  # both variances multiply to one volume
    weights, (means, covariances) = fit.params.weights, tree.leaves(fit.params.components)

    def loglik(v):
        parts = zip([v[0], 1 - v[0]], v[1:5].reshape(2, 2), v[5:7], strict=True)
        each = [w * multivariate_normal.pdf(FAITHFUL, m, [a, v[7] / a]) for w, m, a in parts]
        return np.log(sum(each)).sum()

    point = np.r_[weights[0], means.ravel(), covariances[:, 0, 0], np.linalg.det(covariances[0])]
    expected = np.sqrt(np.diag(covariance_by_brute_force(loglik, point, 1e-4 * point)))
    errors = standard_errors(fit)
    got = np.r_[errors.components.means.ravel(), errors.components.covariances[:, 0, 0]]
    np.testing.assert_allclose(got, expected[1:7], rtol=1e-4)
    assert not errors.components.covariances[:, 0, 1].any()


def test_intervals_respect_each_range():
    data = Rows(DEATHS, weights=DAYS)
    result = summary(fitted(Mixture(Poisson(), 2), data, start={"rates": [1, 3]}))
    (low, high), z = result.interval(0.99), norm.ppf(0.995) * np.array([-1, 1])
    (weight, _, rate, _), errors = tree.flatten(result.fit.params), EXPECTED["death_notices_k2"]
    assert weight + z[0] * errors[0] < 0
    expected = expit(logit(weight) + z * errors[0] / (weight * (1 - weight)))
    np.testing.assert_allclose([low.weights[0], high.weights[0]], expected, rtol=1e-4)
    got = low.components.rates[0], high.components.rates[0]
    np.testing.assert_allclose(got, rate * np.exp(z * errors[1] / rate), rtol=1e-4)
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.interval(95)


@pytest.mark.parametrize(
    ("model", "data"),
    [(plugins.ThreeCoins(), TOSSES), (emkit.BinomialMixture(2), Rows(TOSSES, trials=1))],
)
def test_three_coins_are_unidentified(model, data):
    fit = fitted(model, data)
    with pytest.warns(RuntimeWarning, match="Unidentified"):
        assert np.isnan(tree.flatten(standard_errors(fit))).all()
    assert summary(fit).rank == 1


def test_a_rate_of_zero_is_on_the_boundary_and_the_rest_hold_it_fixed():
    x = Rows(np.arange(9), weights=[60, 0, 6, 9, 10, 8, 5, 3, 1])
    result = summary(fitted(Mixture(Poisson(), 2), x))
    assert list(result.status) == ["free", "free", "boundary", "free"]

    def loglik(v):
        counts = x.x[:, 0]
        return x.weights @ np.log(v[0] * (counts == 0) + (1 - v[0]) * poisson.pmf(counts, v[1]))

    point = tree.flatten(result.fit.params)[[0, 3]]
    expected = covariance_by_brute_force(loglik, point, 1e-4 * point)
    np.testing.assert_allclose(result.covariance[np.ix_([0, 3], [0, 3])], expected, rtol=1e-4)
    assert np.isnan(result.covariance[2]).all()


def test_a_users_share_that_tends_to_zero_is_on_the_boundary():
    x = np.repeat(np.arange(6), [20, 58, 56, 38, 20, 8])  # fewer zeros than a Poisson has
    result = summary(emkit.fit(plugins.ZeroInflated(), x, rng=0))
    assert list(result.status) == ["boundary", "free"]
    assert result.standard_errors[1] == pytest.approx(np.sqrt(x.mean() / len(x)), rel=1e-5)


@pytest.mark.parametrize("seed", [0, 3, 5, 13, 23, 53])
def test_a_ratio_of_sums_that_reaches_one_is_on_the_boundary(seed):
    rng, model = np.random.default_rng(seed), plugins.Raters()
    ill = rng.random((60, 1)) < 0.3
    x = np.where(ill, rng.random((60, 4)) < 0.9, rng.random((60, 4)) > 0.95).astype(int)
    fit = emkit.fit(model, x, rng=0)
    result, values = summary(fit), tree.flatten(fit.params)
    free = values < 1 - 1e-6
    assert not free.all()
    assert list(result.status) == list(np.where(free, "free", "boundary"))

    def loglik(v):
        entries = values.copy()
        entries[free] = v
        return model.e_step(x, tree.unflatten(fit.params, entries))[1]

    expected = covariance_by_brute_force(loglik, values[free], np.full(free.sum(), 1e-4))
    errors = tree.flatten(result.standard_errors)[free]
    np.testing.assert_allclose(errors, np.sqrt(expected.diagonal()), rtol=1e-4)


def test_a_chain_whose_first_state_is_certain_has_errors_for_the_rest():
    rng = np.random.default_rng(1)
    states = np.repeat(rng.integers(3, size=20), 10)
    x = rng.normal(size=(200, 2)) + np.outer(states, [8, -4])
    fit = emkit.fit(emkit.HiddenMarkov(emkit.families.Gaussian(), 3), x, rng=0)
    assert fit.params.initial.min() < 1e-200
    result = summary(fit)
    assert set(result.status[:3]) == {"boundary"}
    errors = result.standard_errors.components.means
    known = [x[states == j].std(0) / np.sqrt(np.sum(states == j)) for j in range(3)]
    np.testing.assert_allclose(errors, known, rtol=0.05)


def test_a_level_that_never_moves_has_its_variance_on_the_boundary():
    x = np.random.default_rng(1).normal(size=50)
    model = emkit.LinearStateSpace(1, fixed={"transition": 1, "observation": 1})
    result = summary(emkit.fit(model, x, rng=0))
    assert result.status[result.names.index("transition_covariance[0, 0]")] == "boundary"
    error = result.standard_errors.observation_covariance
    assert error == pytest.approx(x.var() * np.sqrt(2 / 50), rel=1e-4)
    assert result.standard_errors.initial_mean == pytest.approx(x.std() / np.sqrt(50), rel=1e-4)


def test_a_state_space_model_with_nothing_free_has_errors_of_zero():
    known = {"transition": 1, "observation": 1, "initial_mean": 0, "initial_covariance": 1}
    known |= {"transition_covariance": 1, "observation_covariance": 1}
    result = summary(emkit.fit(emkit.LinearStateSpace(1, fixed=known), WAITING[:20]))
    assert result.rank == 0
    assert not tree.flatten(result.standard_errors).any()


def test_a_state_whose_scale_is_free_leaves_its_loading_unidentified():
    x = np.random.default_rng(1).normal(size=60) + 9 * 0.9 ** np.arange(60)
    result = summary(emkit.fit(emkit.LinearStateSpace(1, fixed={"transition": 0.9}), x, rng=0))
    status = dict(zip(result.names, result.status, strict=True))
    assert status["observation[0, 0]"] == status["initial_mean[0]"] == "unidentified"
    assert status["offset[0]"] == "free"


@pytest.mark.parametrize("name", ["state space", "factors"])
def test_fishers_identity_and_oakess_give_the_same_information(name, monkeypatch):
    fit = zoo.fitted(name)
    by_fisher = summary(fit)
    monkeypatch.delattr(type(fit.model), "chart")
    by_oakes = summary(fit)
    assert list(by_fisher.status) == list(by_oakes.status)
    assert by_fisher.rate == pytest.approx(by_oakes.rate, abs=1e-4)
    for part in ("standard_errors", "missing_information"):
        pair = (tree.flatten(getattr(result, part)) for result in (by_fisher, by_oakes))
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-6)


def test_what_is_not_a_fit_is_refused_by_name():
    for function in (standard_errors, emkit.bootstrap):
        with pytest.raises(TypeError, match=r"needs a Fit.*not a Mixture"):
            function(GaussianMixture(2), FAITHFUL)


def test_a_variance_that_tends_to_zero_is_on_the_boundary():
    y, x, group = random_intercept.load()
    level = y - (np.bincount(group, y) / np.bincount(group))[group]
    data = random_intercept.Grouped(level, x, group)
    result = summary(fitted(random_intercept.RandomIntercept(), data, max_iter=3000, warn=False))
    assert list(result.status) == ["free", "free", "boundary", "free"]
    least_squares = result.fit.params.noise_variance * np.linalg.inv(x.T @ x)
    np.testing.assert_allclose(result.covariance[:2, :2], least_squares, rtol=1e-3)


def test_a_degenerate_fit_gets_no_numbers():
    fit = fitted(GaussianMixture(3), np.repeat([1.0, 2.0, 4.0], 10), warn=False)
    with pytest.warns(RuntimeWarning, match="collapsed"):
        assert np.isnan(tree.flatten(standard_errors(fit))).all()


def test_an_unfinished_fit_other_data_and_a_huge_model_are_refused():
    model, data = Mixture(Poisson(), 2), Rows(DEATHS, weights=DAYS)
    with pytest.raises(ValueError, match="still climbs"):
        standard_errors(fitted(model, data, tol=0, max_iter=1))
    with pytest.raises(emkit.DataError, match="data that was fitted"):
        standard_errors(fitted(model, data), DEATHS)
    wide = np.random.default_rng(0).normal(size=(200, 64))
    with pytest.raises(ValueError, match="stop at 2000"):
        standard_errors(fitted(GaussianMixture(1), wide))


@pytest.mark.parametrize("name", zoo.BUILT_IN)
def test_errors_predict_the_fall_of_the_objective_in_every_model(name):
    """One standard error along any line of the covariance costs half a nat, to second order."""
    fit = zoo.fitted(name)
    result, problem = summary(fit), fit.problem()
    if "boundary" not in result.status:
        assert result.rank == fit.n_params
    if name == "VEV" or "unidentified" in result.status:  # a line would leave the valid parameters
        return
    centre, covariance = tree.flatten(fit.params), np.nan_to_num(result.covariance)
    for i in np.flatnonzero(result.status == "free")[::3]:
        move = 0.01 * covariance[i] / np.sqrt(covariance[i, i])
        points = (tree.unflatten(fit.params, centre + t * move) for t in (-1, 0, 1))
        low, top, high = (problem.e_step(params).objective for params in points)
        assert (2 * top - low - high) / 0.01**2 == pytest.approx(1, rel=1e-3)
