"""The smoother and the steps built on it agree with the joint Gaussian."""

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import emkit
from emkit import tree
from emkit.data.sequences import Sequences
from emkit.models.state_space import LinearStateSpace, StateSpaceParams, gains
from tests.models.state_space.joint import Joint, random_params

SEEDS = st.integers(0, 2**32)


def gappy(n, d, share, rng):
    y = rng.normal(size=(n, d))
    y[rng.random((n, d)) < share] = np.nan
    y[rng.random(n) < share / 2] = np.nan
    return y


def at(params, rng):
    """A fit that stands at `params`."""
    k, d = len(params.transition), len(params.offset)
    model = LinearStateSpace(k, fixed=tree.named_leaves(params))
    return emkit.fit(model, rng.normal(size=(3, d)), rng=0)


@given(SEEDS, st.integers(1, 4), st.integers(1, 5), st.booleans(), st.sampled_from([0, 0.2, 0.6]))
def test_states_gaps_forecasts_and_likelihood_are_those_of_the_joint(seed, k, d, diagonal, share):
    rng = np.random.default_rng(seed)
    params = attrs.evolve(random_params(k, d, rng, diagonal), drift=rng.normal(size=k))
    ys = [gappy(n, d, share, rng) for n in rng.integers(1, 14, 3)]
    fit, data = at(params, rng), Sequences(ys)
    joints = [Joint(np.vstack([y, np.full((2, d), np.nan)]), params) for y in ys]
    assert fit.score(data) == pytest.approx(sum(joint.loglik for joint in joints), abs=1e-8)
    results = fit.smooth(data), fit.predict(data), fit.impute(data), fit.forecast(2, data)
    for joint, states, means, filled, ahead in zip(joints, *results, strict=True):
        ours = [*states, means, filled, *ahead]
        expected = [*joint.normals(joint.x[:-2]), joint.mean[joint.x[:-2]]]
        expected += [joint.mean[joint.y[:-2]], *joint.normals(joint.y[-2:])]
        for found, wanted in zip(ours, expected, strict=True):
            assert_allclose(found, wanted, atol=1e-8)


@given(SEEDS, st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_one_step_is_the_textbook_update(seed, k, d, diagonal):
    rng = np.random.default_rng(seed)
    params = attrs.evolve(random_params(k, d, rng, diagonal), offset=np.zeros(d))
    y = np.vstack([gappy(10, d, 0.2, rng), rng.normal(size=(2, d))])
    joint, model = Joint(y, params), LinearStateSpace(k, fixed={"offset": 0})
    step = emkit.fit(model, y, start=params, algorithm=emkit.EM(), tol=0, max_iter=1).params

    def regress(target, source):
        """The matrix, a zero intercept, and the covariance."""
        matrix = joint.products(target, source) @ np.linalg.inv(joint.products(source, source))
        scatter = joint.products(target, target) - matrix @ joint.products(source, target)
        return matrix, np.zeros(len(matrix)), scatter / len(target)

    mean, covariance = joint.normals(joint.x[:1])
    moves, outputs = regress(joint.x[1:], joint.x[:-1]), regress(joint.y, joint.x)
    expected = StateSpaceParams(*moves, *outputs, *mean, *covariance)
    assert_allclose(tree.flatten(step), tree.flatten(expected), atol=1e-8)


@pytest.mark.parametrize(
    "changes",
    [
        {"transition_covariance": np.diag([1.0, 0, 0]), "initial_covariance": np.zeros((3, 3))},
        {"transition_covariance": np.zeros((3, 3))},
        {"observation_covariance": np.diag([1e-10, 1])},
        {"observation_covariance": np.ones((2, 2)) + 1e-9 * np.eye(2)},
    ],
)
def test_singular_noise_costs_no_accuracy(changes):
    rng = np.random.default_rng(1)
    params, y = attrs.evolve(random_params(3, 2, rng), **changes), gappy(20, 2, 0.2, rng)
    fit, joint = at(params, rng), Joint(y, params)
    assert fit.score(y) == pytest.approx(joint.loglik, abs=1e-8)
    for found, wanted in zip(fit.smooth(y), joint.normals(joint.x), strict=True):
        assert_allclose(found, wanted, atol=1e-8)


@pytest.mark.parametrize("noise", [1.0, 1e-3, 0.0], ids=["quickly", "slowly", "never"])
def test_skipping_the_settled_middle_of_long_runs_changes_nothing(noise, monkeypatch):
    rng = np.random.default_rng(3)
    params, y = random_params(2, 3, rng), rng.normal(size=(4000, 3))
    params = attrs.evolve(params, transition=np.eye(2), transition_covariance=noise * np.eye(2))
    y[900:1400, 0], y[2500:2503] = np.nan, np.nan
    model, data = LinearStateSpace(2), Sequences(np.split(y, [3300]))
    quick = model.e_step(data, params), model.smooth(data, params)
    monkeypatch.setattr(gains, "MARGIN", len(y))
    full = model.e_step(data, params), model.smooth(data, params)
    assert_allclose(tree.flatten(quick), tree.flatten(full), 1e-9, 1e-10)


def test_a_wide_prior_on_a_straight_line_gives_least_squares():
    rng = np.random.default_rng(2)
    design = np.column_stack([np.ones(50), np.arange(50)])
    y = design @ [3, 0.5] + rng.normal(size=50)
    line = StateSpaceParams(
        [[1, 1], [0, 1]], [0, 0], np.zeros((2, 2)), [[1, 0]], [0], [[1]], [0, 0], 1e8 * np.eye(2)
    )
    means, covariances = at(line, rng).smooth(y)
    assert_allclose(means[0], np.linalg.lstsq(design, y)[0], 1e-6)
    assert_allclose(covariances[0], np.linalg.inv(design.T @ design), 1e-5)


@given(SEEDS, st.sampled_from(["full", "diag"]), st.integers(1, 2))
def test_the_chart_starts_at_its_parameters_and_has_the_likelihoods_slope(seed, noise, count):
    rng = np.random.default_rng(seed)
    model = LinearStateSpace(2, noise=noise)
    data = Sequences([np.vstack([gappy(12, 3, 0.2, rng), np.eye(3)]) for _ in range(count)])
    params = model.init(data, rng)
    chart = model.chart(model.e_step(data, params)[0], params)
    assert_allclose(
        tree.flatten(chart.params(np.zeros(chart.size))), tree.flatten(params), atol=1e-7
    )
    u, direction = 0.01 * rng.normal(size=(2, chart.size))
    low, high = (model.e_step(data, chart.params(u + h * direction))[1] for h in (-1e-4, 1e-4))
    gradient = chart.gradient(model.e_step(data, chart.params(u))[0], u)
    assert gradient @ direction == pytest.approx((high - low) / 2e-4, rel=1e-4, abs=1e-7)
