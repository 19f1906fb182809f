"""Invariances and awkward inputs, under default settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import emkit
from emkit import EM, GaussianMixture, Rows, tree
from emkit.models import components
from emkit.starts import Partition
from tests.reference import FAITHFUL

seeds = st.integers(0, 10_000)
structures = st.sampled_from(["full", "tied", "diag", "spherical"])


def sample(seed, n=600, d=3):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 3
    return rng.normal(size=(n, d)) + 2 * rng.normal(size=(3, d))[labels], labels


def steps(covariance, data, labels):
    model, start = GaussianMixture(3, covariance), Partition(labels)
    return emkit.fit(model, data, algorithm=EM(), start=start, tol=0, max_iter=5)


def log_joint(params, x):
    parts = zip(params.weights, params.components.means, params.components.covariances, strict=True)
    return np.array([np.log(w) + multivariate_normal(m, c).logpdf(x) for w, m, c in parts])


@given(seeds, structures, st.sampled_from([1, 2, 7, 40]))
def test_em_ascends_and_agrees_with_scipy(seed, covariance, d):
    x, labels = sample(seed, d=d)
    fit = steps(covariance, x, labels)
    assert np.diff(fit.trace.loglik).min() > -1e-9
    joint = log_joint(fit.params, x)
    assert fit.loglik == pytest.approx(logsumexp(joint, 0).sum(), rel=1e-12)
    assert_allclose(fit.predict_proba(x), softmax(joint, 0).T, atol=1e-10)
    assert_array_equal(fit.predict(x), joint.argmax(0))


@given(seeds, structures)
def test_row_order_and_chunks_do_not_matter(seed, covariance):
    x, labels = sample(seed)
    whole, order = steps(covariance, x, labels), np.random.default_rng(seed).permutation(len(x))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(components, "CHUNK_CELLS", 100)
        parts = steps(covariance, x[order], labels[order])
        assert len(parts.problem().chunks()) == 4
    assert_allclose(tree.flatten(parts.params), tree.flatten(whole.params), atol=1e-10)


@given(seeds, structures, st.integers(-12, 12), st.sampled_from([0, 1e3, -1e6]))
def test_parameters_follow_a_shift_and_a_scale(seed, covariance, power, shift):
    (x, labels), scale = sample(seed), 10.0**power
    plain, moved = (steps(covariance, y, labels) for y in (x, scale * (x + shift)))
    ours, theirs = plain.params.components, moved.params.components
    assert_allclose(theirs.means / scale - shift, ours.means, atol=1e-7)
    assert_allclose(theirs.covariances / scale**2, ours.covariances, atol=1e-7)
    assert moved.loglik + x.size * np.log(scale) == pytest.approx(plain.loglik, abs=1e-6)


@given(seeds, structures)
def test_weights_equal_repeated_rows(seed, covariance):
    x, labels = sample(seed, 150)
    weights = np.random.default_rng(seed).integers(4, size=len(x))
    weighted = steps(covariance, Rows(x, weights=weights), labels)
    repeated = steps(covariance, x.repeat(weights, 0), labels.repeat(weights))
    assert_allclose(tree.flatten(weighted.params), tree.flatten(repeated.params), atol=1e-10)
    assert weighted.bic == pytest.approx(repeated.bic)


def test_some_labels_make_the_fit_semi_supervised():
    x, labels = sample(0)
    known = np.where(np.arange(len(x)) < 30, labels, -1)
    fit = emkit.fit(GaussianMixture(3), Rows(x, labels=known), rng=0)
    joint = log_joint(fit.params, x)
    expected = joint[labels[:30], np.arange(30)].sum() + logsumexp(joint[:, 30:], 0).sum()
    assert fit.loglik == pytest.approx(expected)
    assert np.mean(fit.predict(x) == labels) > 0.9


@pytest.mark.parametrize(
    "x",
    [FAITHFUL * 1e-5, FAITHFUL + 1e9, FAITHFUL * [60e3, 1], (FAITHFUL + 1e4).astype(np.float32)],
    ids=["small", "far", "other units", "float32"],
)
def test_the_default_fit_finds_the_same_clusters_in_any_units(x):
    plain, fit = (emkit.fit(GaussianMixture(2), y, rng=0) for y in (FAITHFUL, x))
    assert fit.converged
    assert_allclose(fit.predict_proba(), plain.predict_proba(), atol=1e-2)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    ("centres", "spreads"),
    [([0, 1e7], [1, 1]), ([0, 20, 40], [1, 1e-3, 1]), ([0, 15, 1e7], [1, 1, 1])],
    ids=["far apart", "one tight", "two scales"],
)
def test_each_variance_is_right_whatever_the_others(centres, spreads, d):
    noise = np.random.default_rng(0).normal(size=(len(centres), 200, d))
    groups = [c + s * z for c, s, z in zip(centres, spreads, noise, strict=True)]
    fit = emkit.fit(GaussianMixture(len(groups)), np.concatenate(groups), rng=0)
    assert (fit.converged, fit.message) == (True, "")
    variances = fit.params.components.covariances.diagonal(0, 1, 2)
    assert_allclose(variances, [group.var(0) for group in groups], rtol=1e-6)


def test_two_clear_modes_are_found_on_every_seed():
    for seed in range(100):
        x = np.random.default_rng(seed).normal(size=200) + 6 * (np.arange(200) >= 60)
        fit = emkit.fit(GaussianMixture(2), x, rng=seed)
        assert_allclose(fit.params.components.means[:, 0], [0, 6], atol=0.6)


@pytest.mark.parametrize(("x", "counts"), [([1, 2, 3] * 50, "6.* 3 distinct"), ([1, 2], "6.* 2")])
def test_too_few_distinct_rows_are_refused_with_both_counts(x, counts):
    with pytest.raises(emkit.DataError, match=counts):
        emkit.fit(GaussianMixture(6), x)


@pytest.mark.parametrize("k", [2, 3, 5])
def test_ties_and_an_outlier_give_a_finite_and_truthful_fit(k):
    x = np.append(np.random.default_rng(0).normal(10, 2, 39).round(), 60)
    fit = emkit.fit(GaussianMixture(k), x, rng=0, warn=False)
    assert np.isfinite(fit.loglik)
    on_one_value = fit.params.components.covariances.min() < 1e-3
    assert fit.status == ("degenerate" if on_one_value else "converged")


def test_samples_follow_the_fit():
    fit = emkit.fit(GaussianMixture(2), FAITHFUL, rng=0)
    x, labels = fit.sample(40_000, rng=0)
    assert_allclose(np.bincount(labels) / len(x), fit.params.weights, atol=0.01)
    assert_allclose(np.cov(x[labels == 1].T), fit.params.components.covariances[1], rtol=0.05)


def test_a_diagonal_mixture_counts_its_parameters():
    x, labels = sample(0, d=4)
    fit = steps("diag", x, labels)
    assert fit.n_params == 26
    assert (fit.aic, fit.bic) == pytest.approx(np.array([2, np.log(600)]) * 26 - 2 * fit.loglik)
