import numpy as np
import pandas as pd
import pytest
from scipy import stats

import emkit
from emkit import theory
from examples import peppered_moth
from tests.reference import FAITHFUL, cases

WAITING = FAITHFUL[:, 1]
MODEL = emkit.GaussianMixture(2)
CURRENT = {"weights": [0.5, 0.5], "means": [60, 70], "covariances": [100, 64]}
OTHER = {"weights": [0.3, 0.7], "means": [50, 85], "covariances": [30, 50]}


def log_joint(params):
    spread = np.sqrt(params["covariances"])
    return np.log(params["weights"]) + stats.norm.logpdf(WAITING[:, None], params["means"], spread)


def posterior(params):
    joint = np.exp(log_joint(params))
    return joint / joint.sum(1, keepdims=True)


def test_q_h_and_the_bound_equal_their_definitions():
    resp, arguments = posterior(CURRENT), (MODEL, WAITING, OTHER, CURRENT)
    q, h = (resp * log_joint(OTHER)).sum(), (resp * np.log(posterior(OTHER))).sum()
    jensen = (resp * (log_joint(OTHER) - np.log(resp))).sum()
    assert theory.Q(*arguments) == pytest.approx(q, rel=1e-12)
    assert theory.H(*arguments) == pytest.approx(h, rel=1e-12)
    assert theory.bound(*arguments) == pytest.approx(jensen, rel=1e-12)


def test_the_bound_keeps_the_constants_that_q_drops():
    heads, old, new = np.array([5, 9, 8, 4, 7]), [0.6, 0.5], [0.9, 0.3]
    joint_old, joint_new = (stats.binom.pmf(heads[:, None], 10, p) / 2 for p in (old, new))
    resp = joint_old / joint_old.sum(1, keepdims=True)
    data = emkit.Rows(heads, trials=10)
    bound = theory.bound(emkit.BinomialMixture(2), data, {"probs": new}, {"probs": old})
    assert bound == pytest.approx((resp * np.log(joint_new / resp)).sum(), rel=1e-12)


def test_an_e_step_shows_responsibilities_and_statistics():
    step = theory.e_step(MODEL, WAITING, CURRENT)
    resp = posterior(CURRENT)
    np.testing.assert_allclose(step.resp, resp, rtol=1e-10)
    np.testing.assert_allclose(step.stats.counts, resp.sum(0))
    np.testing.assert_allclose(step.m_step().components.means[:, 0], WAITING @ resp / resp.sum(0))


def test_steps_are_the_iterations_of_plain_em():
    start = emkit.starts.RandomPoints()
    fit = emkit.fit(MODEL, FAITHFUL, algorithm=emkit.EM(), start=start, rng=3, tol=0, max_iter=5)
    steps = theory.steps(MODEL, FAITHFUL, start, 5, rng=3)
    np.testing.assert_allclose([step.loglik for step in steps], fit.trace.loglik, rtol=1e-13)
    assert theory.e_step(MODEL, FAITHFUL, fit).loglik == pytest.approx(fit.loglik, rel=1e-13)


def test_steps_catch_a_fall():
    class Spoiled(peppered_moth.GeneCounting):
        def m_step(self, stats, params):
            return super().m_step(stats, params)[::-1]

    with pytest.raises(emkit.MonotonicityError):
        list(theory.steps(Spoiled(), peppered_moth.load(), np.array([0.1, 0.2, 0.7])))


def test_bad_requests_name_the_remedy():
    moths = theory.e_step(peppered_moth.GeneCounting(), peppered_moth.load(), np.full(3, 1 / 3))
    with pytest.raises(emkit.MissingMethodError, match="predict_proba"):
        _ = moths.resp
    with pytest.raises(emkit.DataError, match="add up"):
        theory.Q(MODEL, WAITING, {**OTHER, "weights": [0.5, 0.6]}, CURRENT)
    with pytest.raises(ValueError, match="n_iter"):
        theory.steps(MODEL, WAITING, CURRENT, -1)
    with pytest.raises(ValueError, match="trace_params=True"):
        theory.table(emkit.fit(MODEL, WAITING, start=CURRENT))
    with pytest.raises(ValueError, match=r"'weights\[0\]', 'means\[0\]'"):
        theory.table(theory.steps(MODEL, WAITING, CURRENT), "mu")


def test_the_table_is_the_textbooks():
    case = cases("textbook")["three_coins_b"]
    data = emkit.Rows([1, 1, 0, 1, 0, 0, 1, 0, 1, 1], trials=1)
    steps = theory.steps(emkit.BinomialMixture(2), data, case["start"], 1)
    assert theory.table(steps, "weights[0]", "probs", digits=4).splitlines() == [
        "iteration  weights[0]  probs[0]  probs[1]   loglik      gain",
        "0              0.4000    0.6000    0.7000  -6.8083",
        "1              0.4064    0.5368    0.6432  -6.7301  7.82e-02",
    ]


def test_the_table_of_a_fit_names_columns_and_says_what_it_leaves_out():
    frame = pd.DataFrame(FAITHFUL, columns=["eruptions", "waiting"])
    fit = emkit.fit(MODEL, frame, start=emkit.starts.KMeans(), rng=0, trace_params=True)
    header, *rows, note = theory.table(fit).splitlines()
    assert "means[1, waiting]" in header
    assert len(rows) == fit.n_iter + 1
    assert "2 more parameters" in note
    assert theory.table(fit, "means[1,1]") == theory.table(fit, "components.means[1, waiting]")
