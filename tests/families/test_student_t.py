import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import emkit
from emkit import Mixture, starts
from emkit.families import degrees
from emkit.families.student_t import StudentT
from tests import reference
from tests.families.gaussian.cases import (
    AIR,
    IRIS,
    assert_batch_is_its_members,
    blanked,
    steps,
    textbook_step,
)
from tests.reference import FAITHFUL

CASES = reference.cases("student_t")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_matches_the_reference_and_the_default_fit_is_no_worse(case):
    df = case["start"]["df"] if case["df_mode"] == "fixed" else case["df_mode"]
    model, x = Mixture(StudentT(df=df), case["k"]), reference.matrix(case["data"], *case["columns"])
    labels = reference.partition(case) if case["k"] > 1 else np.zeros(len(x), int)
    fit, best = (
        emkit.fit(model, x, start=starts.Partition(labels)),
        case.get("not_a_local_maximum", case),
    )
    assert fit.converged
    assert fit.loglik == pytest.approx(best["loglik"], abs=1e-6)
    assert fit.n_params == case["n_params"]
    assert_allclose(fit.params.components.dfs, best["params"]["dfs"], 1e-2)
    assert emkit.fit(model, x, rng=0).loglik >= best["loglik"] - 1e-6


@pytest.mark.parametrize("share", [0, 0.25])
@pytest.mark.parametrize("name", ["VVV", "VVI"])
def test_a_step_equals_the_row_by_row_formulas(name, share):
    x, model = blanked(IRIS, share), Mixture(StudentT(name, df=3), 3)
    start = steps(model, x, 0)
    old, new = start.params.components, steps(model, x, 1, start).params.components
    expected = textbook_step(x, start.params.weights, old.locations, old.scale_matrices, 3)
    assert start.loglik == pytest.approx(expected[0])
    assert_allclose(new.locations, expected[1])
    assert_allclose(new.scale_matrices, expected[2] * (np.eye(4) if name == "VVI" else 1))
    assert_allclose(start.impute(), expected[3])


def test_df_with_missing_cells_maximises_the_likelihood():
    x = blanked(stats.multivariate_t([0, 0, 0], df=3, seed=0).rvs(80), 0.3)
    fit = emkit.fit(Mixture(StudentT(), 1), x, rng=0)
    params = fit.params.components

    def loglik(df):
        return textbook_step(x, [1], params.locations, params.scale_matrices, df)[0]

    df = params.dfs[0]
    assert loglik(df) == pytest.approx(fit.loglik)
    assert max(loglik(0.999 * df), loglik(1.001 * df)) < fit.loglik


@given(st.integers(0, 2**32), st.floats(-6, 3), st.floats(0.1, 200))
def test_newton_finds_the_best_df_from_anywhere(seed, power, start):
    counts, unevenness = np.random.default_rng(seed).dirichlet(np.ones(5)), np.array(10**power)

    def cost(log_df):
        return -degrees.complete_loglik(counts, unevenness, np.exp(log_df))

    best = optimize.minimize_scalar(cost, bounds=np.log([degrees.FEWEST, degrees.MOST]))
    assert cost(np.log(degrees.estimate(counts, unevenness, np.array(start)))) <= best.fun + 1e-12


@pytest.mark.parametrize(
    ("family", "x"),
    [
        (StudentT(), AIR),
        (StudentT("VEI", df="shared"), IRIS),
        (StudentT("tied", df=[3, 9], prior=True), IRIS),
        (StudentT("diag", fixed={"locations": AIR[:2]}), AIR),
    ],
    ids=["free", "shared", "prior", "fixed"],
)
def test_obeys_the_laws_alone_and_in_a_batch(family, x):
    emkit.check_model(Mixture(family, 2), x)
    assert_batch_is_its_members(Mixture(family, 2), x)


@pytest.mark.parametrize("outlier", [1e3, 1e9])
def test_one_outlier_hardly_moves_the_fit(outlier):
    model = Mixture(StudentT(df=4), 1)
    clean, spoiled = (emkit.fit(model, x, rng=0) for x in (IRIS, [*IRIS, [outlier, 3, 4, 1]]))
    assert spoiled.converged
    assert_allclose(spoiled.params.components.locations, clean.params.components.locations, 0.02)


def test_light_tails_converge_at_the_largest_df():
    fit = emkit.fit(Mixture(StudentT(), 1), np.linspace(0, 1, 200), rng=0)
    assert fit.converged
    assert_array_equal(fit.params.components.dfs, [200])


def test_constant_and_collinear_columns_are_left_out():
    model, x = Mixture(StudentT(df=4), 3), np.column_stack([IRIS, np.ones(150), IRIS.sum(1)])
    fit = steps(model, x, 2)
    assert fit.loglik == pytest.approx(steps(model, IRIS, 2).loglik)
    assert len(fit.notes) == 2


def test_a_t_on_mostly_tied_values_is_degenerate():
    with pytest.warns(emkit.ConvergenceWarning, match="collapsed"):
        fit = emkit.fit(Mixture(StudentT(df=1), 1), [0] * 30 + [1, 2, -3, 5], rng=0)
    assert np.isfinite(fit.loglik)


def test_samples_follow_the_fitted_t():
    fit = emkit.fit(Mixture(StudentT(df=3), 1), FAITHFUL, rng=0)
    params, x = fit.params.components, fit.sample(4000, rng=0)[0]
    margin = stats.t(3, params.locations[0, 1], params.scale_matrices[0, 1, 1] ** 0.5)
    assert stats.kstest(x[:, 1], margin.cdf).pvalue > 0.01


@pytest.mark.parametrize("df", [0, -1, np.inf, np.nan, "tied", None, True])
def test_unusable_df_is_refused(df):
    with pytest.raises(ValueError, match="df must be"):
        StudentT(df=df)
