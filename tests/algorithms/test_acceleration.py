import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import minimize

import emkit
from emkit import EM, Anderson, GaussianMixture, Squarem
from emkit.starts import Init
from tests.plugins import DEATHS, Normals, Poissons, overlapping
from tests.reference import FAITHFUL, cases

CASE = cases("hasselblad")["death_notices_k2"]
STARTS = [run["start"] for run in CASE["acceleration"]["runs"]]
both = pytest.mark.parametrize("algorithm", [Anderson(), Squarem()], ids=repr)


def passes_to_the_maximum(algorithm, start):
    class Counted(Poissons):
        def e_step(self, data, params):
            stats, loglik = super().e_step(data, params)
            logliks.append(loglik)
            return stats, loglik

    logliks = []
    params = np.array([start[0], 1 - start[0]]), np.array(start[1:], float)
    fit = emkit.fit(Counted(), DEATHS, algorithm=algorithm, start=params)
    assert fit.converged
    assert fit.loglik == pytest.approx(CASE["loglik"], abs=2e-8)
    assert fit.n_passes == len(logliks)
    return 1 + np.argmax(np.array(logliks) > CASE["loglik"] - 1e-6)


@pytest.mark.parametrize(("algorithm", "most"), [(None, 30), (Squarem(), 100)], ids=repr)
def test_the_death_notices_take_few_passes_with_no_help_from_the_model(algorithm, most):
    assert np.median([passes_to_the_maximum(algorithm, start) for start in STARTS]) <= most


def test_a_slow_problem_takes_a_tenth_of_the_passes():
    x = overlapping(1)
    plain, fast = (
        emkit.fit(GaussianMixture(2), x, algorithm=a, start=Init(), rng=0) for a in (EM(), None)
    )
    assert fast.loglik == pytest.approx(plain.loglik, abs=1e-7)
    assert 10 * fast.n_passes < plain.n_passes


@both
def test_an_easy_problem_gets_plain_em(algorithm):
    plain, fast = (
        emkit.fit(GaussianMixture(2), FAITHFUL, algorithm=a, start=Init(), rng=0)
        for a in (EM(), algorithm)
    )
    assert_array_equal(fast.trace.loglik, plain.trace.loglik)


@both
@given(seed=st.integers(0, 10_000), k=st.integers(2, 4), scale=st.sampled_from([1e-6, 1, 1e6]))
def test_the_objective_never_falls(algorithm, seed, k, scale):
    x = scale * overlapping(seed, 200)
    options = {"start": Init(), "rng": seed, "max_iter": 40, "warn": False}
    objective = emkit.fit(GaussianMixture(k), x, algorithm=algorithm, **options).trace.objective
    assert np.diff(objective).min() > -1e-10


@pytest.mark.parametrize("seed", range(8))
def test_converged_means_that_an_optimiser_gains_nothing_more(seed):
    x = overlapping(seed)
    fit = emkit.fit(GaussianMixture(2), x, start=Init(), rng=seed)
    weights, components = fit.params.weights, fit.params.components

    def loss(u):
        shares = np.exp(u[:2]) / np.exp(u[:2]).sum()
        params = {"weights": shares, "means": u[2:4], "variances": np.exp(u[4:])}
        return -Normals().e_step(x, params)[1]

    u = np.concatenate([np.log(weights), components.means, np.log(components.covariances)], None)
    assert fit.converged
    assert -minimize(loss, u, options={"gtol": 1e-7}).fun - fit.loglik < 1e-7


@both
def test_the_path_does_not_depend_on_the_units(algorithm):
    x = overlapping(2)
    options = {"algorithm": algorithm, "start": Init(), "rng": 0, "tol": 0, "max_iter": 14}
    one, other = (emkit.fit(GaussianMixture(2), s * x, **options).trace.loglik for s in (1, 1e-6))
    plain = emkit.fit(GaussianMixture(2), x, **options | {"algorithm": EM()})
    assert one[-1] > plain.loglik + 1e-3
    np.testing.assert_allclose(other + len(x) * np.log(1e-6), one, atol=1e-5)


@both
def test_a_plain_step_that_falls_still_raises_among_jumps(algorithm):
    class BreaksLate(Poissons):
        calls = 0

        def m_step(self, stats, params):
            self.calls += 1
            weights, rates = super().m_step(stats, params)
            return weights, rates * (1.5 if self.calls > 12 else 1)

    start = np.array([0.3, 0.7]), np.array([1, 2.5])
    with pytest.raises(emkit.MonotonicityError, match="lowered Q"):
        emkit.fit(BreaksLate(), DEATHS, algorithm=algorithm, start=start)
