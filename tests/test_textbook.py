"""Published examples, iterate by iterate, and the heights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emkit
from emkit import EM, BinomialMixture, GaussianMixture, Rows, tree
from examples.linkage import COUNTS, Linkage
from tests.reference import cases, matrix, partition

TEXTBOOK, HEIGHTS = cases("textbook"), cases("heights")


def assert_params(params, expected, rtol):
    leaves = {path.split(".")[-1] or "theta": x for path, x in tree.named_leaves(params).items()}
    for name, leaf in leaves.items():
        assert_allclose(leaf, expected[name], rtol, err_msg=name)


@pytest.mark.parametrize("name", ["linkage", "three_coins_a", "three_coins_b", "watermelon"])
def test_em_follows_the_textbook_step_by_step(name):
    case = TEXTBOOK[name]
    x, start = matrix(case["data"], *case["columns"]), case["start"]
    if name == "linkage":
        model, data, start = Linkage(), COUNTS, start["theta"]
    elif name == "watermelon":
        model, data = GaussianMixture(3), x
    else:
        model, data = BinomialMixture(2), Rows(x, trials=1)
    last = case["iterates"][-1]["iteration"]
    fit = emkit.fit(
        model, data, algorithm=EM(), start=start, tol=0, max_iter=last, trace_params=True
    )
    for iterate in case["iterates"]:
        assert fit.trace.loglik[iterate["iteration"]] == pytest.approx(iterate["loglik"], abs=1e-9)
        assert_params(fit.trace.params[iterate["iteration"]], iterate, 1e-9)
    assert emkit.fit(model, data, start=start).loglik == pytest.approx(case["loglik"], abs=1e-7)


@pytest.mark.parametrize("name", HEIGHTS)
def test_heights_match_mclust(name):
    case = HEIGHTS[name]
    x = matrix(case["data"], *case["columns"])
    model = GaussianMixture(2, case["covariance_model"])
    if "label_column" in case:
        fit = emkit.fit(model, Rows(x, labels=partition(case)))
        assert_params(fit.params, case["params"], 1e-10)
        assert fit.n_passes < 5
    else:
        fit = emkit.fit(model, x, start=emkit.starts.Partition(partition(case)))
        assert fit.trace.loglik[0] == pytest.approx(case["loglik_after_first_m_step"], abs=1e-7)
        assert (fit.bic, fit.icl) == pytest.approx((-case["bic"], -case["icl"]), rel=1e-4)
    assert fit.converged
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-7)
    assert fit.n_params == case["n_params"]


@pytest.mark.parametrize("seed", range(5))
def test_the_default_fit_finds_galtons_women_and_men(seed):
    fit = emkit.fit(GaussianMixture(2), matrix("galton.csv", "height"), rng=seed)
    assert fit.loglik == pytest.approx(HEIGHTS["galton_hidden_V"]["loglik"], abs=1e-7)
    assert_allclose(fit.params.components.means[:, 0], [64.27, 69.65], atol=0.005)


def test_one_production_line_gives_defects_over_inspected():
    defects, inspected = np.array([3, 0, 11, 4]), np.array([50, 20, 200, 75])
    fit = emkit.fit(BinomialMixture(1), Rows(defects, trials=inspected))
    assert fit.params.components.probs[0] == 18 / 345
