"""Fits of state-space models."""

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import norm

import emkit
from emkit import DataError, LinearStateSpace, Sequences, tree
from tests import reference
from tests.models.state_space.joint import Joint, random_params

NILE = reference.matrix("nile.csv", "flow")
CASE = reference.cases("state_space")["nile_fixed_prior"]
LEVEL = {"transition": 1, "observation": 1}
PRIOR = {"initial_mean": 0, "initial_covariance": 1e7}
UNIT = {"initial_mean": 0, "initial_covariance": 1}
TREND = {"transition": [[1, 1], [0, 1]], "observation": [1, 0]}
ONCE = emkit.starts.Search(effort=0)


def simulate(k, d, n, seed, missing=0.0):
    rng = np.random.default_rng(seed)
    truth = random_params(k, d, rng)
    y = LinearStateSpace(k).sample(truth, n, rng)[0]
    return np.where(rng.random(y.shape) < missing, np.nan, y), truth


@pytest.mark.parametrize("algorithm", [None, emkit.Anderson()])
def test_the_local_level_of_the_nile_matches_statsmodels(algorithm):
    fit = emkit.fit(LinearStateSpace(1, fixed=LEVEL | PRIOR), NILE, algorithm=algorithm, rng=0)
    assert (fit.status, fit.n_params, fit.message) == ("converged", 2, "")
    assert fit.loglik == pytest.approx(CASE["loglik"], abs=1e-6)
    assert_allclose(fit.params.observation_covariance, CASE["params"]["observation_variance"], 1e-4)
    assert_allclose(fit.params.transition_covariance, CASE["params"]["level_variance"], 1e-3)
    assert_allclose(fit.predict()[:, 0], CASE["smoothed_level"], 1e-5)


@pytest.mark.parametrize(
    ("fixed", "noise", "pieces", "count"),
    [
        ({}, "full", 1, 20),
        ({}, "diag", 6, 20),
        ({"transition_covariance": 1}, "diag", 1, 17),
        ({"transition": [[0.5, 0], [0.1, 0.8]], "offset": 2}, "full", 1, 15),
        ({"observation": [[1, 0], [0, 1], [1, 1]], "drift": np.nan}, "full", 6, 20),
        ({"transition": 0.9, "transition_covariance": [0, np.nan], **UNIT}, "diag", 1, 13),
    ],
)
def test_the_laws_hold_and_fixed_values_stay(fixed, noise, pieces, count):
    model = LinearStateSpace(2, noise, fixed=fixed)
    data = Sequences(np.split(simulate(2, 3, 60, 0, 0.15)[0], pieces))
    emkit.check_model(model, data)
    fit = emkit.fit(model, data, start=ONCE, tol=0, max_iter=4)
    assert fit.n_params == count
    assert fit.loglik == pytest.approx(sum(Joint(rows.x, fit.params).loglik for rows in data))
    for name, value in model._known(3).items():
        held = ~np.isnan(value)
        assert (getattr(fit.params, name)[held] == value[held]).all()


@pytest.mark.parametrize(
    "fixed", [{}, {"transition_covariance": 1}, {"offset": 0}, {"initial_covariance": 1}]
)
@pytest.mark.parametrize(("d", "pieces"), [(3, 1), (1, 8)])
def test_n_params_is_the_number_of_ways_to_change_the_distribution(fixed, d, pieces):
    model = LinearStateSpace(2, "diag", fixed=fixed)
    y = Sequences(np.split(simulate(2, d, 40, 1)[0], pieces))
    fit = emkit.fit(model, y, start=ONCE, tol=0, max_iter=3)
    chart, blank = model.chart(model.e_step(y, fit.params)[0], fit.params), np.full((5, d), np.nan)

    def moments(u):
        joint = Joint(blank, chart.params(u))
        return np.concatenate([joint.mean[10:], joint.covariance[10:, 10:]], None)

    jacobian = [moments(u) - moments(-u) for u in 1e-5 * np.eye(chart.size)]
    assert np.linalg.matrix_rank(jacobian, rtol=1e-8) == fit.n_params


@pytest.mark.parametrize("pieces", [1, 20])
def test_the_first_start_beats_the_truth_and_finds_its_dynamics(pieces):
    y, truth = simulate(2, 4, 400, 2, 0.1)
    data, model = Sequences(np.split(y, pieces)), LinearStateSpace(2)
    fit = emkit.fit(model, data, start=ONCE, tol=1e-2)
    assert fit.converged
    assert fit.loglik > model.e_step(data, truth)[1]
    assert_allclose(np.poly(fit.params.transition), np.poly(truth.transition), atol=0.1)
    assert not fit.params.drift.any()
    assert fit.score() == pytest.approx(fit.loglik, abs=1e-9)


def test_units_and_origins_do_not_matter():
    y, scale = simulate(2, 3, 150, 3, 0.1)[0], np.array([1e-7, 1, 1e7])
    plain = emkit.fit(LinearStateSpace(2), y, start=ONCE)
    moved = emkit.fit(LinearStateSpace(2), y * scale + [0, 1e7, 0], start=ONCE)
    jacobian = (~np.isnan(y)).sum(0) @ np.log(scale)
    assert moved.loglik + jacobian == pytest.approx(plain.loglik, abs=1e-6)
    level = LinearStateSpace(1, fixed=LEVEL)
    near, far = (emkit.fit(level, NILE + shift, start=ONCE) for shift in (0, 1e9))
    assert_allclose(far.predict() - 1e9, near.predict(), 1e-5)


def test_a_level_that_never_moves_is_reached_and_reported():
    y = np.tile([1.0, -1.0], 50)
    fit = emkit.fit(LinearStateSpace(1, fixed=LEVEL), y, rng=0)
    assert fit.converged
    assert fit.loglik == pytest.approx(-50 * np.log(2 * np.pi * np.e), abs=1e-7)
    assert "transition_covariance is singular" in fit.message
    moving = emkit.fit(fit.model, NILE / 100 - 9, start=fit)
    assert moving.loglik == pytest.approx(emkit.fit(fit.model, moving.data, rng=0).loglik, abs=1e-7)


def test_a_random_walk_with_drift_has_its_closed_form():
    y = np.cumsum(0.3 + np.random.default_rng(4).normal(size=200))
    fixed = LEVEL | PRIOR | {"drift": np.nan, "observation_covariance": 1e-12}
    params = emkit.fit(LinearStateSpace(1, fixed=fixed), y, start=ONCE).params
    assert_allclose(params.drift, np.diff(y).mean(), 1e-5)
    assert_allclose(params.transition_covariance, np.diff(y).var(), 1e-5)


@pytest.mark.parametrize("pieces", [1, 2])
def test_an_autoregression_seen_without_noise_does_not_collapse(pieces):
    shocks = np.random.default_rng(5).normal(size=200)
    y = lfilter([1], [1, -1.2, 0.6], shocks)
    fit = emkit.fit(LinearStateSpace(2), Sequences(np.split(y, pieces)), start=ONCE)
    assert fit.converged
    assert fit.loglik == pytest.approx(norm.logpdf(shocks).sum() + 5, abs=5)


@pytest.mark.parametrize("seed", range(4))
def test_states_that_no_output_shows_do_not_run_away(seed):
    # Three states with the same dynamics act as one, so the likelihood is flat in the other two.
    rng = np.random.default_rng(seed)
    y = lfilter([1], [1, -0.9], rng.normal(size=64)) + 0.3 * rng.normal(size=64)
    model = LinearStateSpace(3, fixed={"transition": 0.9})
    fit = emkit.fit(model, y, start=emkit.starts.Init(), rng=seed)
    assert fit.converged
    assert fit.params.transition_covariance.max() < 1000
    assert fit.loglik == pytest.approx(Joint(y[:, None], fit.params).loglik, abs=1e-9)


def test_a_trend_is_followed_in_few_steps():
    y = np.arange(80.0) + np.random.default_rng(6).normal(size=80)
    fit = emkit.fit(LinearStateSpace(1), y, start=ONCE, max_iter=200)
    assert fit.converged
    assert_allclose(fit.forecast(3).means[:, 0], [80, 81, 82], atol=1)


def test_the_likelihood_is_exact_to_rounding_beside_nearly_exact_outputs():
    # Both noises vanish along one direction, where joining steps in pairs loses the most.
    y, params = simulate(3, 2, 25, 7)
    kick, error = np.array([1.0, -0.5, 0.3]), np.array([0.6, 0.8])
    params = attrs.evolve(
        params,
        transition_covariance=np.outer(kick, kick) + 1e-13 * np.eye(3),
        observation_covariance=np.outer(error, error) + 1e-10 * np.eye(2),
    )
    y = LinearStateSpace(3).sample(params, 25, np.random.default_rng(0))[0]
    assert LinearStateSpace(3).e_step(y, params)[1] == pytest.approx(
        Joint(y, params).loglik, abs=1e-9
    )


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearStateSpace(1, fixed=LEVEL), np.ones(30)),
        (LinearStateSpace(1), NILE[:, [0, 0]]),
        (LinearStateSpace(2), np.arange(50)),
    ],
    ids=["constant", "twice", "line"],
)
def test_outputs_that_are_predicted_exactly_are_degenerate(model, y):
    with pytest.warns(emkit.ConvergenceWarning, match="predicted exactly"):
        fit = emkit.fit(model, y, start=emkit.starts.Search(0.2), rng=0)
    assert np.isfinite(tree.flatten(fit.params)).all()


def test_covariances_stay_positive_definite_with_70_outputs():
    y, truth = simulate(3, 70, 1000, 8)
    options = {"algorithm": emkit.EM(), "tol": 0, "max_iter": 200, "trace_params": True}
    fit = emkit.fit(LinearStateSpace(3), y, start=truth, **options)
    assert fit.n_iter == 200
    for params in fit.trace.params:
        for name in ("transition", "observation", "initial"):
            covariance = getattr(params, f"{name}_covariance")
            assert (covariance == covariance.T).all()
            assert np.linalg.cholesky(covariance)[-1, -1] > 0
    assert np.linalg.eigvalsh(fit.smooth().covariances).min() > 0


def test_sequences_in_several_chunks_add_up():
    y, truth = simulate(1, 2, 20_000, 9, 0.1)
    model, parts = LinearStateSpace(1), np.split(y, [5000, 9000, 9001, 17_000])
    assert len(model.split(Sequences(parts))) == 3
    separately = sum(model.e_step(part, truth)[1] for part in parts)
    assert model.e_step(Sequences(parts), truth)[1] == pytest.approx(separately, abs=1e-8)


def test_samples_have_the_joint_distribution():
    rng = np.random.default_rng(10)
    params = attrs.evolve(random_params(2, 1, rng), drift=[1, -1])
    draws = np.array(
        [
            np.concatenate(LinearStateSpace(2).sample(params, 3, rng)[::-1], None)
            for _ in range(2000)
        ]
    )
    joint = Joint(np.full((3, 1), np.nan), params)
    white = np.linalg.solve(np.linalg.cholesky(joint.covariance), (draws - joint.mean).T)
    assert_allclose(white.mean(1), 0, atol=0.1)
    assert_allclose(np.cov(white), np.eye(9), atol=0.12)


def test_a_frame_comes_back_filled_and_is_matched_by_name():
    frame = pd.DataFrame(simulate(1, 2, 40, 11, 0.1)[0], columns=["a", "b"], index=range(5, 45))
    fit = emkit.fit(LinearStateSpace(1), frame, start=ONCE)
    filled = fit.impute(frame[["b", "a"]])
    assert filled.index.equals(frame.index)
    assert_allclose(filled[["a", "b"]], fit.impute(frame.to_numpy()))


@pytest.mark.parametrize(
    ("fixed", "data", "start", "message"),
    [
        ({"observation": [[1, 0], [0, 1]]}, NILE, None, r"must be \(1, 2\)"),
        ({"transition": [[1, np.nan], [0, 1]]}, NILE, None, "all NaN"),
        ({"observation_covariance": 0}, NILE, None, "positive definite"),
        ({"transition_covariance": [[1, 2], [2, 1]]}, NILE, None, "semi-definite"),
        ({"transition_covariance": [[np.nan, 1], [1, 2]]}, NILE, None, "zeros beside it"),
        ({"transition_covariance": [1, 0]}, NILE, None, "Fix transition too"),
        ({}, NILE * [1, np.nan], None, "column 1 is all missing"),
        ({}, Sequences([NILE, [1, np.inf]]), None, "Sequence 1: x, column 0, row 1 is inf"),
        ({}, NILE, {"initial_covariance": np.ones((2, 2))}, "positive definite"),
        (TREND, NILE, {"offset": 3}, "offset is zero"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(fixed, data, start, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(LinearStateSpace(2, fixed=fixed), data, start=start)


def test_an_unknown_name_in_fixed_is_refused_at_once():
    with pytest.raises(ValueError, match="'transitions', but takes only transition,"):
        LinearStateSpace(1, fixed={"transitions": 1})


def test_a_tied_fit_of_several_sequences_stays_tied_as_a_start():
    y = np.random.default_rng(0).normal(size=(30, 2))
    start = emkit.fit(LinearStateSpace(1), y, start=emkit.starts.Search(0)).params
    fit = emkit.fit(
        LinearStateSpace(1),
        emkit.Sequences(y, lengths=[15, 15]),
        start=start,
        max_iter=1,
        warn=False,
    )
    assert start.tied
    assert fit.params.tied
