import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import emkit
from emkit import GaussianMixture, Rows
from emkit.families import Gaussian, StudentT
from emkit.families.gaussian import gaps
from emkit.families.gaussian.structures import NAMES
from tests import reference
from tests.families.gaussian.cases import (
    AIR,
    IRIS,
    assert_batch_is_its_members,
    blanked,
    steps,
    textbook_step,
)


def assert_step_is_the_textbooks(x, means, covariances, name="VVV", tolerance=1e-9):
    k, d = means.shape
    start = {"weights": np.full(k, 1 / k), "means": means, "covariances": covariances}
    model = GaussianMixture(k, name)
    loglik, means, scatter, imputed = textbook_step(x, *start.values())
    fit = steps(model, x, 1, start)
    assert fit.trace.loglik[0] == pytest.approx(loglik, rel=tolerance)
    assert_allclose(fit.params.components.means, means, 1e-14, tolerance)
    expected = scatter * np.eye(d) if name == "VVI" else scatter
    assert_allclose(fit.params.components.covariances, expected, 0, tolerance)
    assert_allclose(steps(model, x, 0, start).impute(), imputed, 1e-14, tolerance)


def random_case(seed, n, d, name="VVV"):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(2, d, d)) / np.sqrt(d)
    covariances = (roots @ roots.mT + np.eye(d)) * (np.eye(d) if name == "VVI" else 1)
    return rng.normal(size=(n, d)), rng.normal(size=(2, d)) / d, covariances


def test_airquality_matches_the_reference():
    case = reference.cases("missing_data")["airquality"]
    fit = emkit.fit(GaussianMixture(1), AIR, rng=0)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert fit.n_params == case["n_params"]
    assert_allclose(fit.params.components.means[0], case["params"]["mean"], 1e-5)
    assert_allclose(fit.params.components.covariances[0], case["params"]["covariance"], 1e-4)


@given(
    st.integers(0, 2**32), st.integers(1, 9), st.floats(0.02, 0.6), st.sampled_from(["VVV", "VVI"])
)
def test_a_step_equals_the_row_by_row_formulas(seed, d, share, name):
    x, *params = random_case(seed, 40, d, name)
    x = blanked(x, share, seed)
    x[0] = np.nan
    assert_step_is_the_textbooks(x, *params, name)


def test_many_columns_and_a_frequent_pattern_take_other_routes_to_the_same_step():
    x, *params = random_case(0, 160, 30)
    x[:40] = blanked(x[:40], 0.45)
    x[40:90, 5:20] = np.nan
    assert any(
        g.blocks.shape[2] == 1 and len(g.patterns) == 50 for g in gaps.find(np.isnan(x)).groups
    )
    assert_step_is_the_textbooks(x, *params)


@pytest.mark.parametrize("name", ["VVV", "VVI"])
def test_clusters_far_apart_keep_their_digits(name):
    x, means, covariances = random_case(0, 60, 4, name)
    x[:, 1:] = blanked(x[:, 1:], 0.3)
    x[40:] += 1e7
    means[1] += 1e7
    assert_step_is_the_textbooks(x, means, covariances, name, 1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_every_structure_ends_at_a_fixed_point_of_the_true_likelihood(name):
    x = blanked(IRIS[::2], 0.15)
    fit = emkit.fit(GaussianMixture(2, name), x, start=emkit.starts.Partition(np.arange(75) > 24))
    params = fit.params.components
    loglik, means, _, _ = textbook_step(x, fit.params.weights, params.means, params.covariances)
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik)
    assert_allclose(params.means, means, atol=1e-4)


@pytest.mark.parametrize("name", ["VVV", "VEI"])
def test_obeys_the_laws_alone_and_in_a_batch(name):
    model = GaussianMixture(2, name)
    emkit.check_model(model, np.vstack([AIR, np.nan_to_num(AIR, nan=50), np.nan_to_num(AIR) + 1]))
    assert_batch_is_its_members(model, AIR)


def test_a_blank_row_adds_nothing_and_gets_the_mixing_weights():
    fit = steps(GaussianMixture(3), IRIS, 2)
    blank = np.full((1, 4), np.nan)
    assert fit.score(blank) == pytest.approx(0, abs=1e-10)
    assert_allclose(fit.predict_proba(blank)[0], fit.params.weights)
    assert_allclose(fit.impute(blank)[0], IRIS.mean(0))


def test_weights_equal_repeated_rows():
    x, weights = blanked(IRIS, 0.2), np.arange(150) % 3
    start = steps(GaussianMixture(3), IRIS, 0)
    weighted = steps(start.model, Rows(x, weights=weights), 3, start)
    assert weighted.loglik == pytest.approx(
        steps(start.model, x.repeat(weights, 0), 3, start).loglik
    )


@pytest.mark.parametrize("share", [0.02, 0.2], ids=["complete rows", "no complete row"])
def test_a_sum_of_columns_is_left_out(share):
    x = np.random.default_rng(0).normal(size=(200, 30))
    x = blanked(np.column_stack([x, x[:, 3] + x[:, 7]]), share)
    fit = steps(GaussianMixture(1), x, 0, emkit.starts.Init())
    assert [note[:21] for note in fit.notes] == ["Column 30 is a linear"]


def test_columns_that_agree_only_in_the_complete_rows_are_kept():
    x = np.column_stack([IRIS, IRIS[:, 0]])
    x[::2, 4], x[::2, 1] = IRIS[::-2, 0], np.nan
    assert not steps(GaussianMixture(3), x, 0).notes


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_nearly_collinear_columns_converge_to_their_true_likelihood(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 4))
    x = blanked(np.column_stack([x, x[:, 0] + x[:, 1] + noise * rng.normal(size=120)]), 0.2)
    fit = emkit.fit(GaussianMixture(1), x, rng=0)
    params = fit.params.components
    assert fit.converged
    expected = textbook_step(x, [1], params.means, params.covariances)[0]
    assert fit.loglik == pytest.approx(expected, abs=1e-13 / noise**2)


@pytest.mark.parametrize("family", [Gaussian(), Gaussian("diag"), StudentT(df=5)], ids=repr)
def test_a_partition_keeps_its_groups_beside_a_distant_one(family):
    x, labels = blanked(np.vstack([IRIS, IRIS + 1e7]), 0.1), np.repeat([0, 1, 2], [50, 100, 150])
    fit = steps(emkit.Mixture(family, 3), x, 0, emkit.starts.Partition(labels))
    assert (fit.predict() == labels).mean() > 0.98
