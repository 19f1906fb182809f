import numpy as np
import pytest
from numpy.testing import assert_allclose

import emkit
from emkit import tree

RNG = np.random.default_rng(0)
NOISE, SIDE = RNG.normal(size=(600, 2)), (np.arange(600) % 2)[:, None]
TABLES = {
    "ordinary": NOISE + 3 * SIDE,
    "in tiny units": (NOISE + 3 * SIDE) * [1e-60, 1e60],
    "one tight cluster": NOISE * (1 - 0.999 * SIDE) + 3 * SIDE,
    "far apart": NOISE + 1e7 * SIDE,
    "a wild value": np.r_[NOISE + 3 * SIDE, [[1e30, 0]]],
}


@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("x", TABLES.values(), ids=TABLES)
def test_single_precision_ranks_a_batch_to_a_hundredth_of_a_nat(x, covariance):
    model = emkit.GaussianMixture(2, covariance)
    problem = emkit.Problem(model, emkit.Rows(x, weights=1 + np.arange(len(x)) % 3), RNG)
    start = model.from_resp(problem.data, np.arange(len(x)) % 2 == np.arange(2)[:, None])
    with np.errstate(all="ignore"):
        alone = problem.e_step(start)
        batch = problem.e_step(tree.stack([start, start]), batch=2)
        moved = tree.take(problem.m_step(batch.stats, batch.params), 1)
    assert_allclose(batch.loglik, alone.loglik, rtol=0, atol=0.01)
    assert_allclose(moved.weights, problem.m_step(alone.stats, start).weights, rtol=1e-5)


def test_one_sharp_component_keeps_the_route_of_its_batch():
    x = RNG.normal(size=(400, 20))
    x[:100] = 0.01 * x[:100] + 5
    model, groups = emkit.GaussianMixture(4), np.arange(400) // 100
    problem = emkit.Problem(model, x, RNG)
    start = model.from_resp(problem.data, groups == np.arange(4)[:, None])
    batch = problem.e_step(tree.stack([start]), batch=1)
    assert_allclose(batch.loglik, problem.e_step(start).loglik, rtol=0, atol=0.01)
