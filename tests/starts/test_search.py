import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import emkit
from emkit import GaussianMixture
from emkit.starts import Partition, Search
from tests.plugins import Normals
from tests.reference import FAITHFUL, cases, matrix

GALAXIES = matrix("galaxies.csv", "velocity")[:, 0]


@pytest.mark.parametrize("seed", range(8))
def test_three_far_galaxies_are_a_real_component(seed):
    fit = emkit.fit(GaussianMixture(3), GALAXIES, rng=seed)
    assert (fit.converged, fit.message) == (True, "")
    assert fit.loglik == pytest.approx(-203.179, abs=1e-3)


def test_a_thin_line_through_five_rows_inside_a_cluster_loses():
    rng = np.random.default_rng(0)
    line = np.linspace(-1, 1, 5)[:, None] * [1, 0.5] + 1e-3 * rng.normal(size=(5, 2))
    x = np.concatenate([rng.normal(size=(100, 2)), line])
    sliver = emkit.fit(GaussianMixture(2), x, start=Partition(np.arange(105) >= 100))
    fit = emkit.fit(GaussianMixture(2), x, rng=0)
    assert "spurious" in sliver.message
    assert sliver.loglik > fit.loglik
    assert fit.params.weights.min() * 105 > 5.5


@pytest.mark.parametrize("name", ["faithful_k3_VVV", "iris_k3_VVV"])
def test_the_default_reaches_the_best_of_200_starts(name):
    case = cases("gaussian_mixtures")[name]
    fit = emkit.fit(GaussianMixture(case["k"]), matrix(case["data"], *case["columns"]), rng=0)
    assert fit.loglik > case["best_non_degenerate_of_200_starts"]["loglik"] - 1e-6


def test_every_planted_cluster_is_found():
    rng = np.random.default_rng(0)
    centres = 12.0 * np.indices((4, 4)).reshape(2, -1).T
    truth = np.repeat(np.arange(16), np.geomspace(15, 200, 16).astype(int))
    x = centres[truth] + rng.normal(size=(len(truth), 2)) * rng.uniform(0.3, 1.4, (16, 2))[truth]
    labels = emkit.fit(GaussianMixture(16), x, rng=0).predict()
    assert len(set(labels)) == len(set(zip(truth, labels, strict=True))) == 16


def test_large_data_is_searched_on_a_subsample_and_finished_on_all_rows():
    truth = np.repeat([0, 1, 2], [150_000, 49_000, 1000])
    x = np.random.default_rng(0).normal(size=len(truth)) + 8 * truth
    fit = emkit.fit(GaussianMixture(3), x, rng=0)
    assert fit.loglik == pytest.approx(
        emkit.fit(fit.model, x, start=Partition(truth)).loglik, abs=1e-6
    )


def test_a_four_method_model_races_its_own_inits():
    def hits(start):
        fits = (emkit.fit(Normals(3), GALAXIES, start=start, rng=seed) for seed in range(6))
        return sum(abs(fit.loglik + 203.179) < 1e-3 for fit in fits)

    assert hits(Search(effort=0)) < hits(None) == 6


def test_a_family_that_does_not_broadcast_gets_the_moves_too():
    class UnitNormal:
        def features(self, rows):
            return np.array([np.ones(len(rows)), rows.x[:, 0]])

        def log_base(self, rows):
            return norm.logpdf(rows.x[:, 0])

        def natural(self, means):
            return np.column_stack([-(means**2) / 2, means])

        def m_step(self, stats, means):
            return stats[:, 1] / stats[:, 0]

    centres = 8.0 * np.arange(8)
    x = np.random.default_rng(0).normal(np.repeat(centres, [400, 8] * 4))
    assert_allclose(
        emkit.fit(emkit.Mixture(UnitNormal(), 8), x, rng=0).params.components, centres, atol=1
    )


def test_effort_sets_the_number_of_passes():
    one, usual, more = (
        emkit.fit(GaussianMixture(3), FAITHFUL, start=Search(effort), rng=0) for effort in (0, 1, 3)
    )
    assert len(one.optima) == 1
    assert 5 * one.n_passes < usual.n_passes < more.n_passes / 2


def test_the_result_lists_other_optima():
    fit = emkit.fit(GaussianMixture(3), FAITHFUL, rng=0)
    logliks = [optimum.loglik for optimum in fit.optima]
    assert len(logliks) > 1
    assert logliks[0] == fit.loglik == max(logliks)
    assert fit.optima[0].hits > 1


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_far_group_too_rare_for_the_subsample_is_found(in_batches):
    truth = np.repeat([0, 1, 2], [50_000, 50_000, 12])
    x = np.random.default_rng(0).normal(size=(len(truth), 2))
    x += np.array([[0, 0], [6, 6], [60, -60]])[truth]
    data = emkit.Batches(np.array_split(x, 3)) if in_batches else x
    fit = emkit.fit(GaussianMixture(3), data, rng=0)
    assert_allclose(fit.params.weights * len(x), np.bincount(truth), atol=1)


def test_a_copy_of_a_component_neither_wins_nor_counts_as_converged():
    fit = emkit.fit(GaussianMixture(2), [1, 2, 10, 11], rng=0)
    assert_allclose(fit.params.components.means[:, 0], [1.5, 10.5])
    assert (
        emkit.fit(GaussianMixture(2), [0] * 60 + [1] * 40, rng=0, warn=False).status == "degenerate"
    )
    with pytest.warns(emkit.ConvergenceWarning, match="the same as another"):
        emkit.fit(GaussianMixture(2), FAITHFUL, start={"means": [[3, 70]] * 2})


def test_a_family_with_no_guard_survives_the_collapse_of_a_candidate():
    class Unguarded:
        def features(self, rows):
            return rows.x.T ** np.arange(3)[:, None]

        def natural(self, params):
            means, variances = params
            constant = means**2 / variances + np.log(2 * np.pi * variances)
            return np.column_stack([-constant / 2, means / variances, -0.5 / variances])

        def m_step(self, stats, params):
            means = stats[:, 1] / stats[:, 0]
            return means, stats[:, 2] / stats[:, 0] - means**2

    x = np.append(np.random.default_rng(0).normal([0, 5] * 50), 12)
    for seed in range(3):
        fit = emkit.fit(emkit.Mixture(Unguarded(), 3), x, rng=seed, warn=False)
        assert np.isfinite(fit.loglik)
        assert fit.converged == (fit.params.components[1].min() > 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_candidates_on_their_way_to_collapse_do_not_drive_out_the_sound_ones(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 3))
    x[:, 0] = rng.lognormal(0, 2, 300) * (rng.random(300) > 0.12)  # the zeros attract a component
    assert emkit.fit(GaussianMixture(4), x, rng=0).converged


def blobs(centres, sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(0).normal(size=(len(truth), 2)) + np.array(centres)[truth], truth


def test_evident_clusters_end_the_search_at_the_optimum_of_a_long_one():
    x, _ = blobs([[0, 0], [12, 0], [0, 12]], [300, 100, 200])
    quick, long = (emkit.fit(GaussianMixture(3), x, start=Search(e), rng=0) for e in (1, 2))
    assert quick.loglik == pytest.approx(long.loglik, abs=1e-6)
    assert 10 * quick.n_passes < long.n_passes


@pytest.mark.parametrize("covariance", ["full", "diag", "tied", "spherical"])
def test_touching_clusters_that_several_starts_agree_on_end_the_search(covariance):
    x, _ = blobs([[0, 0], [4, 0], [0, 4]], [300, 200, 250])
    model = GaussianMixture(3, covariance)
    quick, long = (emkit.fit(model, x, start=Search(e), rng=0) for e in (1, 2))
    assert quick.loglik == pytest.approx(long.loglik, abs=1e-6)
    assert 10 * quick.n_passes < long.n_passes


def test_separate_normal_clusters_are_not_evident_if_the_structure_fits_one_badly():
    x, truth = blobs([[0, 0], [6, 0], [0, 0]], [60, 60, 900])
    x[truth == 2] = x[truth == 2] @ [[3, 3], [-0.1, 0.1]] + [30, 0]
    model = GaussianMixture(3, "diag")
    planted = emkit.fit(model, x, start=Partition(truth))
    assert emkit.fit(model, x, rng=0).loglik > planted.loglik + 100


def test_separate_groups_are_not_evident_while_one_holds_two_clusters():
    # Distance pairs the two large clusters, but the likelihood gains more by parting them.
    x, truth = blobs([[0, 0], [7, 0], [100, 100], [130, 130]], [1000, 1000, 30, 30])
    labels = emkit.fit(GaussianMixture(3), x, rng=0).predict(x)
    assert np.bincount(labels[truth == 0]).argmax() != np.bincount(labels[truth == 1]).argmax()
