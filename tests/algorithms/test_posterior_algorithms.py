"""CEM, SEM, SAEM and annealing: one call apart for any model that exposes its posterior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import emkit
from emkit import CEM, SAEM, SEM, Annealed, GaussianMixture, Rows
from emkit.starts import KMeans
from tests.plugins import DEATHS
from tests.reference import FAITHFUL, cases

MODEL = GaussianMixture(2)
BEST = cases("gaussian_mixtures")["faithful_k2_VVV"]["loglik"]


def log_joint(params):
    parts = zip(params.weights, params.components.means, params.components.covariances, strict=True)
    return np.array([np.log(w) + multivariate_normal(m, c).logpdf(FAITHFUL) for w, m, c in parts])


def run(algorithm, model=MODEL, **options):
    return emkit.fit(
        model, FAITHFUL, algorithm=algorithm, **{"start": KMeans(), "rng": 0} | options
    )


def test_cem_climbs_the_classification_likelihood_to_a_stable_partition():
    fit = run(CEM(), GaussianMixture(3), trace_params=True)
    expected = [log_joint(params).max(0).sum() for params in fit.trace.params]
    assert_allclose(fit.trace.objective, expected)
    assert fit.loglik == pytest.approx(logsumexp(log_joint(fit.params), 0).sum())
    assert fit.converged
    groups = [FAITHFUL[fit.predict() == j].mean(0) for j in range(3)]
    assert_allclose(fit.params.components.means, groups)


def test_sem_gives_its_chain_its_mean_and_its_best_point():
    fit = run(SEM(n_iter=100, burn_in=20), GaussianMixture(3))
    chain = fit.chain
    assert (len(chain.params), chain.burn_in, fit.n_iter, fit.converged) == (100, 20, 100, False)
    logliks = [logsumexp(log_joint(params), 0).sum() for params in chain.params]
    assert_allclose(logliks, fit.trace.loglik[:-1])
    assert np.diff(logliks).min() < -0.1
    assert_allclose(chain.best.weights, chain.params[np.argmax(logliks)].weights)
    assert_allclose(fit.params.weights, chain.mean.weights)
    assert_allclose(
        chain.mean.weights, np.mean([p.weights for p in chain.params[20:]], 0), atol=0.01
    )


def test_a_row_of_weight_w_is_drawn_as_w_units():
    model, rows = emkit.Mixture(emkit.families.Poisson(), 2), Rows(DEATHS[0], weights=DEATHS[1])
    start = {"weights": [0.36, 0.64], "rates": [1.26, 2.66]}
    chain = emkit.fit(model, rows, algorithm=SEM(20), start=start, rng=0).chain
    assert 0.005 < np.diff([params.weights[0] for params in chain.params]).std() < 0.03


def test_sem_refuses_fractional_weights():
    with pytest.raises(emkit.DataError, match="fractional weight"):
        emkit.fit(MODEL, Rows(FAITHFUL, weights=np.full(272, 0.5)), algorithm=SEM(), rng=0)


def test_saem_settles_on_the_maximum():
    fit = run(SAEM(400, burn_in=100, decay=1))
    wandering = BEST - fit.trace.loglik[20:100].mean()
    assert 0 < BEST - fit.loglik < wandering / 10


def test_annealing_climbs_the_tempered_likelihood_and_ends_at_the_maximum():
    fit = run(Annealed(beta=0.6, stages=3, n_iter=5), trace_params=True)
    tempered = [logsumexp(0.6 * log_joint(params), 0).sum() / 0.6 for params in fit.trace.params]
    assert_allclose(fit.trace.objective[:5], tempered[:5])
    assert fit.converged
    assert fit.loglik == pytest.approx(BEST, abs=1e-7)


@pytest.mark.parametrize(
    "algorithm", [None, emkit.EM(), CEM(), SEM(20), SAEM(20), Annealed()], ids=repr
)
def test_a_component_far_from_all_data_gives_no_nan_and_is_reseeded_or_reported(algorithm):
    start = {"means": [[2, 55], [4, 80], [1e3, 1e4]], "covariances": [np.diag([1.0, 100])] * 3}
    fit = run(algorithm, GaussianMixture(3), start=start, warn=False)
    assert np.isfinite(emkit.tree.flatten(fit.params)).all()
    if fit.params.weights.min() < 1e-4:
        assert fit.status == "degenerate"
        assert "empty" in fit.message
