"""Cases of the stress run that once went wrong. `python -m benchmarks.stress N` replays one."""

import numpy as np
import pytest

import emkit
from benchmarks.stress import judge
from benchmarks.stress_cases import Case

FACTS = {
    "a tight line among far covariates keeps its likelihood's digits": (103261, "converged"),
    "a vanished factor on a saddle is not converged": (19190, "degenerate"),
    "a line on too few rows is degenerate under a shared variance": (21613, "degenerate"),
    "a gamma on one value keeps its likelihood's digits": (720, "degenerate"),
    "a binomial with very many trials keeps its digits": (1027, "converged"),
    "a multinomial with very many trials does not stop in its own noise": (139, "converged"),
    "a flat Gaussian with missing cells keeps its digits": (971, "degenerate"),
    "a shared shape leaves no covariance singular": (2925, "converged"),
    "data that fixed zeros rule out is refused": (1876, "refused"),
    "weights that add up to almost nothing are refused": (747, "refused"),
    "a small second gain beside a saddle is no stop": (2881, "converged"),
    "a start beyond the exponential's guard is no fall": (3688, "degenerate"),
    "a weight of 1e12 on a certain row is no fall": (4315, "degenerate"),
    "a steep line through one row has collapsed": (4909, "degenerate"),
    "a singular scatter in mixed units is no fall": (20535, "converged"),
    "a singular scatter keeps its axes": (6300, "converged"),
    "components that merge at a maximum have converged": (7315, "converged"),
    "a starved component that copies another is at a saddle": (14292, "degenerate"),
    "so are two that are nearly equal, where huge weights hide the gain": (4415, "degenerate"),
    "a jump to a negative weight and a negative rate is rejected": (566, "converged"),
    "dependent columns keep a factor model's digits": (9188, "degenerate"),
    "a random start leaves no factor dead": (4871, "converged"),
    "a tied state-space fit is a summit as a start too": (6370, "converged"),
}


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="the formulas need long doubles")
@pytest.mark.parametrize(("number", "ending"), FACTS.values(), ids=FACTS)
def test_a_case_ends_truthfully(number, ending):
    assert judge(Case(number)) == ending


@pytest.mark.parametrize("seed", range(2))
def test_a_flat_fit_is_a_valid_start_for_its_own_structure(seed):
    case = Case(12900)
    fit = emkit.fit(case.model, case.data, start=emkit.starts.Init(), rng=seed)
    again = emkit.fit(case.model, case.data, start=fit, tol=0, max_iter=0)
    assert again.loglik == pytest.approx(fit.loglik, rel=1e-5)
