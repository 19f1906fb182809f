"""Priors and fixed values."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import emkit
from emkit import GaussianMixture, starts
from emkit.families.gaussian import NormalInverseWishart
from emkit.families.gaussian.structures import NAMES
from tests import reference
from tests.families.gaussian.cases import (
    AIR,
    BY_SPECIES,
    IRIS,
    assert_batch_is_its_members,
    steps,
)
from tests.reference import FAITHFUL

FREE = [np.nan, np.nan]


@pytest.mark.parametrize(
    ("id", "loglik"), [("iris_k3_VVV", -192.695283865), ("galaxies_k4_V", -203.415248719)]
)
def test_default_prior_matches_mclust(id, loglik):
    """The figures are from mclust 6.1.3's `me` with `priorControl()`, from the same partitions."""
    case = reference.cases("gaussian_mixtures")[id]
    model = GaussianMixture(case["k"], case["covariance_model"], prior=True)
    x, start = reference.matrix(case["data"], *case["columns"]), reference.partition(case)
    # The objective is flat at its maximum but the likelihood is not, so run to the end.
    assert steps(model, x, 150, starts.Partition(start)).loglik == pytest.approx(loglik, abs=1e-5)


@pytest.mark.parametrize("name", ["VVV", "VVI"])
def test_objective_is_the_likelihood_plus_scipys_prior_density(name):
    mean, scale = IRIS[0], np.cov(IRIS.T)
    prior = NormalInverseWishart(mean=mean, shrinkage=2, dof=7, scale=scale)
    fit = steps(GaussianMixture(3, name, prior=prior), IRIS, 2)
    expected, params = fit.loglik, fit.params.components
    for m, c in zip(params.means, params.covariances, strict=True):
        expected += stats.multivariate_normal(mean, c / 2).logpdf(m)
        if name == "VVV":
            expected += stats.invwishart(7, scale).logpdf(c)
        else:
            expected += stats.invgamma(7 / 2, scale=np.diag(scale) / 2).logpdf(np.diag(c)).sum()
    assert fit.trace.objective[-1] == pytest.approx(expected)


@pytest.mark.parametrize("prior", [None, NormalInverseWishart(shrinkage=5)])
@pytest.mark.parametrize("name", NAMES)
def test_a_fit_with_a_fixed_mean_is_stationary_in_all_that_is_free(name, prior):
    model = GaussianMixture(2, name, prior=prior, fixed={"means": [[2.5, 50], FREE]})
    fit = emkit.fit(model, FAITHFUL, start=starts.Partition(FAITHFUL[:, 0] > 3), tol=1e-11)
    problem, best = fit.problem(), fit.params.components
    assert_array_equal(best.means[0], [2.5, 50])

    def objective(shift, scale):
        means, covariances = best.means + np.array([[0], [shift]]), best.covariances * np.exp(scale)
        components = attrs.evolve(best, means=means, covariances=covariances)
        return problem.e_step(attrs.evolve(fit.params, components=components)).objective

    for h in 1e-5 * np.eye(2):
        assert abs(objective(*h) - objective(*-h)) / 2e-5 < 1e-3


def test_fixed_variances_give_the_maximum_that_scipy_finds():
    x = FAITHFUL[:, 1]

    def cost(v):
        first, second = stats.norm(v[1], 4).pdf(x), stats.norm(v[2], np.exp(v[3])).pdf(x)
        return -np.log(v[0] * first + (1 - v[0]) * second).sum()

    bounds = [(0.1, 0.9), (40, 70), (70, 90), (1, 3)]
    best = optimize.minimize(cost, [0.4, 55, 80, 2], bounds=bounds, tol=1e-13)
    model = GaussianMixture(2, fixed={"covariances": [16, np.nan]})
    fit = emkit.fit(model, x, start=starts.Partition(x > 68))
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert fit.params.components.covariances[0, 0, 0] == 16


@pytest.mark.parametrize("means", [[[2, 54], [4.3, 80]], [[4.3, 80], [2, 54]]])
def test_components_with_fixed_means_keep_their_order(means):
    fit = emkit.fit(GaussianMixture(2, fixed={"means": means}), FAITHFUL, rng=0)
    assert_array_equal(fit.params.components.means, means)
    assert fit.loglik > -1133


@pytest.mark.parametrize(
    ("name", "fixed", "count"),
    [
        ("diag", None, 26),
        ("diag", {"means": 0}, 14),
        ("diag", {"covariances": 1}, 14),
        ("tied", {"covariances": [1, np.nan, np.nan]}, 24),
        ("full", {"covariances": np.cov(IRIS.T), "means": IRIS[::50]}, 2),
        ("VEV", {"means": [IRIS[0], [np.nan] * 4, [np.nan] * 4]}, 34),
    ],
)
def test_fixed_values_are_not_counted(name, fixed, count):
    assert steps(GaussianMixture(3, name, fixed=fixed), IRIS, 1).n_params == count


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("VVV", {"prior": True}),
        ("EVI", {"prior": True, "fixed": {"means": AIR[:3]}}),
        ("VEE", {"fixed": {"covariances": [np.nan, np.nan, 900]}}),
    ],
    ids=["prior", "means", "covariances"],
)
def test_options_obey_the_laws_alone_and_in_a_batch(name, options):
    model = GaussianMixture(3, name, **options)
    emkit.check_model(model, AIR)
    assert_batch_is_its_members(model, AIR)


def test_a_start_takes_on_the_fixed_values_and_the_prior():
    plain = steps(GaussianMixture(3), IRIS, 0)
    fit = steps(GaussianMixture(3, prior=True, fixed={"covariances": 2}), IRIS, 0, plain)
    assert_array_equal(fit.params.components.covariances, [2 * np.eye(4)] * 3)
    assert fit.trace.objective[0] < fit.loglik


def test_default_prior_follows_the_units():
    model, scale = GaussianMixture(3, prior=True), np.array([1e-6, 1e6, 1, 1e3])
    moved = steps(model, (IRIS + 100) * scale, 3).predict_proba()
    assert_allclose(moved, steps(model, IRIS, 3).predict_proba(), atol=1e-9)


def test_a_prior_makes_fewer_rows_than_columns_a_sound_fit():
    x = np.random.default_rng(0).normal(size=(12, 20))
    assert emkit.fit(GaussianMixture(2, prior=True), x, start=starts.KMeans(), rng=0).converged


def test_digits_lean_on_the_guard_until_they_get_a_prior():
    x, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    x, start = x[:300], starts.Partition(labels[:300])
    with pytest.warns(emkit.ConvergenceWarning, match="or a prior"):
        guarded = emkit.fit(GaussianMixture(10), x, start=start)
    assert guarded.status == "degenerate"
    assert (guarded.predict() == labels[:300]).mean() > 0.95
    assert emkit.fit(GaussianMixture(10, prior=True), x, start=start).converged


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("full", {"fixed": {"means": [1, 2]}}, r"means has shape \(2,\); it must be \(3, 4\)"),
        ("full", {"fixed": {"means": [1, 2, 3, np.nan]}}, "partly NaN for component 0"),
        ("full", {"fixed": {"covariances": -1}}, "positive definite"),
        ("diag", {"fixed": {"covariances": np.cov(IRIS.T)}}, "must be diagonal"),
        ("full", {"prior": NormalInverseWishart(dof=3)}, "dof is 3, but must be above 3"),
        ("full", {"prior": NormalInverseWishart(scale=np.ones((4, 4)))}, "positive definite"),
        ("full", {"prior": NormalInverseWishart(mean=[1, 2])}, r"mean has shape \(2,\)"),
    ],
)
def test_unusable_options_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        emkit.fit(GaussianMixture(3, name, **options), IRIS, start=BY_SPECIES)
