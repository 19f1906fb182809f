"""The theorems of EM, on every model."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emkit
from emkit import theory, tree
from tests.theory.models import MODELS

every_model = pytest.mark.parametrize("name", MODELS)
quickly = settings(max_examples=4)
N_ANCHORS = 4
shares = st.floats(0, 1)
points = st.tuples(st.integers(0, N_ANCHORS - 1), st.integers(0, N_ANCHORS - 1), shares)


@functools.cache
def anchors(name):
    """E-steps at several random starts."""
    model, data = MODELS[name]
    return [theory.e_step(model, data, emkit.starts.Init(), rng=seed) for seed in range(N_ANCHORS)]


def towards(step, other, share):
    """Valid parameters, whatever the model's constraints: the M-step of blended statistics."""
    return step.problem.m_step(tree.blend(step.stats, other.stats, share), step.params)


def step_at(name, point):
    first, offset, share = point
    step, other = anchors(name)[first], anchors(name)[(first + offset + 1) % N_ANCHORS]
    return step.e_step(towards(step, other, share))


def rounding(step):
    return 1e-12 * (1 + abs(step.loglik) + abs(step.Q(step.params)))


def with_prior(step, params):
    return step.bound(params) + step.problem.log_prior(params)


@every_model
@quickly
@given(here=points, there=points)
def test_the_bound_never_exceeds_the_likelihood(name, here, there):
    step, other = step_at(name, here), step_at(name, there)
    for rival in (other, anchors(name)[there[1]]):
        assert step.bound(rival.params) <= rival.loglik + rounding(step) + rounding(rival)


@every_model
@quickly
@given(here=points)
def test_the_bound_touches_at_the_current_parameters(name, here):
    step = step_at(name, here)
    assert abs(step.bound(step.params) - step.loglik) <= rounding(step)
    # Touching, not crossing: a tenth of the way out, the gap is about a hundredth as wide.
    base, other = anchors(name)[here[0]], anchors(name)[here[0] - 1]
    step, near, far = (base.e_step(towards(base, other, 0.5 + h)) for h in (0, 1e-3, 1e-2))
    gaps = [rival.loglik - step.bound(rival.params) for rival in (near, far)]
    assert abs(gaps[0]) <= gaps[1] / 50 + rounding(step)


@every_model
@quickly
@given(here=points)
def test_the_m_step_never_lowers_the_bound_plus_the_log_prior(name, here):
    step = step_at(name, here)
    assert with_prior(step, step.m_step()) >= with_prior(step, step.params) - rounding(step)


@every_model
@quickly
@given(here=points, there=points)
def test_an_exact_m_step_maximises_the_bound_plus_the_log_prior(name, here, there):
    step, other = step_at(name, here), step_at(name, there)
    peak = with_prior(step, step.m_step())
    for rival in (other.params, towards(step, other, 1e-3), towards(step, other, -1e-3)):
        assert with_prior(step, rival) <= peak + rounding(step)


@every_model
@quickly
@given(here=points)
def test_a_step_gains_at_least_what_q_gains(name, here):
    step = step_at(name, here)
    after = step.e_step(step.m_step())
    q_gain = step.Q(after.params) - step.Q(step.params)
    assert after.loglik - step.loglik >= q_gain - rounding(step)


@functools.cache
def fixed_point(name):
    model, data = MODELS[name]
    fit = emkit.fit(model, data, start=anchors(name)[0].params, tol=1e-12)
    assert fit.converged
    return anchors(name)[0].e_step(fit.params)


@every_model
@quickly
@given(direction=points)
def test_an_interior_fixed_point_is_stationary_in_the_free_parameters(name, direction):
    step, other = fixed_point(name), step_at(name, direction)

    def objective(share):
        params = towards(step, other, share)
        return step.e_step(params).loglik + step.problem.log_prior(params)

    low, middle, high = map(objective, (-3e-3, 0, 3e-3))
    # With any slope, the first difference would dwarf the second.
    assert abs(high - low) <= 0.2 * abs(high - 2 * middle + low) + rounding(step)


@given(seed=st.integers(0, 2**32), k=st.integers(2, 4), d=st.integers(1, 3))
def test_cem_with_equal_weights_and_equal_spherical_covariances_is_k_means(seed, k, d):
    x = np.random.default_rng(seed).normal(size=(80, d))
    model = emkit.GaussianMixture(k, "EII", fixed={"weights": np.full(k, 1 / k)})
    options = {"tol": 0, "max_iter": 6, "trace_params": True}
    fit = emkit.fit(model, x, algorithm=emkit.CEM(), start={"means": x[:k]}, **options)
    means = x[:k]
    for params in fit.trace.params:
        np.testing.assert_allclose(params.components.means, means, atol=1e-12)
        nearest = ((x[:, None] - means) ** 2).sum(2).argmin(1)
        means = np.array([x[nearest == j].mean(0) for j in range(k)])
