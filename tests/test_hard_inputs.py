"""Inputs that break other EM libraries, on every model and algorithm that they can reach."""

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import emkit
from emkit import DataError, HiddenMarkov, Mixture, Rows, starts, tree
from emkit.families import Gamma, Gaussian, LinearRegression, Poisson, StudentT
from tests.families.table import COVARIATES, TABLE, Z
from tests.plugins import overlapping

ASCENTS = [emkit.EM(), emkit.Anderson(), emkit.Squarem(), emkit.Annealed(stages=2, n_iter=3)]
ALGORITHMS = [*ASCENTS, emkit.CEM(), emkit.SEM(12), emkit.SAEM(12)]
MODELS = {
    "mixture": Mixture(Gaussian(), 2),
    "t": Mixture(StudentT(df=5), 2),
    "chain": HiddenMarkov(Gaussian(), 2),
    "factors": emkit.FactorAnalysis(1),
    "states": emkit.LinearStateSpace(1, noise="diag"),
}
GROUPS = np.arange(60) // 10 % 2
X = (np.random.default_rng(0).normal(size=(60, 3)) + 6 * GROUPS[:, None]).round(2)
FRAME = pd.DataFrame(X, columns=[*"abc"])


def each(argument, values):
    names = [getattr(value, "__name__", type(value).__name__) for value in values]
    return pytest.mark.parametrize(argument, values, ids=names)


kinds, algorithms = each("kind", [Mixture, HiddenMarkov]), each("algorithm", ALGORITHMS)
models = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def quick(model, data, **options):
    options = {"start": starts.Search(effort=0), "rng": 0, "warn": False} | options
    return emkit.fit(model, data, **options)


def is_finite(fit):
    return np.isfinite([fit.loglik, *tree.flatten(fit.params)]).all()


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [(name, a) for name in ("mixture", "t", "chain") for a in ALGORITHMS]
    + [(name, a) for name in ("factors", "states") for a in (None, emkit.Anderson())]
    + [("mixture", emkit.OnlineEM())],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_units_origin_and_precision_change_only_the_jacobian(name, algorithm):
    plain = quick(MODELS[name], X, algorithm=algorithm, tol=1e-5)
    for x, scale in [
        (X * 1e-5, 1e-15),
        (X + 1e9, 1),
        (X * [6e4, 1, 1], 6e4),
        (np.float32(X + 1e4), 1),
    ]:
        fit = quick(MODELS[name], x, algorithm=algorithm, tol=1e-5)
        assert fit.status == plain.status
        tolerance = 0.05 if x.dtype == np.float32 else 1e-3
        assert fit.loglik + len(X) * np.log(scale) == pytest.approx(plain.loglik, abs=tolerance)


@kinds
@algorithms
@pytest.mark.parametrize(("apart", "tight"), [(1e7, 1), (30, 1e-3)])
def test_far_and_tight_clusters_keep_their_variances(kind, algorithm, apart, tight):
    x = np.random.default_rng(0).normal(apart * GROUPS, np.where(GROUPS, tight, 1))
    fit = quick(kind(Gaussian(), 2), x, start=starts.KMeans(), algorithm=algorithm)
    expected = [x[j == GROUPS].var() for j in range(2)]
    assert_allclose(fit.params.components.covariances.ravel(), expected, 1e-6)


@kinds
@each("algorithm", ASCENTS)
def test_heavy_overlap_gives_no_early_stop(kind, algorithm):
    model, x = kind(Gaussian(), 2), overlapping(1)
    fit = quick(model, x, algorithm=algorithm, max_iter=400)
    further = quick(model, x, start=fit, tol=0, max_iter=60)
    assert fit.converged == (further.loglik - fit.loglik < 1e-6) or fit.n_iter == 400


@pytest.mark.parametrize("name", ["t", "chain"])
@pytest.mark.parametrize("seed", range(3))
def test_two_clear_modes_are_found(name, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(100) >= 30
    fit = emkit.fit(MODELS[name], rng.normal(8 * groups), rng=seed)
    assert_array_equal(fit.predict(), groups)


@pytest.mark.parametrize("name", TABLE)
def test_too_few_distinct_rows_are_refused_with_both_counts(name):
    rows = TABLE[name].rows().take(np.tile([0, 1, 2], 20))
    with pytest.raises(DataError, match=r"k is 6, but x has only [123] distinct"):
        emkit.fit(Mixture(TABLE[name].family, 6), rows)


@kinds
@algorithms
@each("family", [Gaussian(), StudentT(df=5), Gamma()])
def test_ties_and_an_outlier_are_degenerate_if_a_component_sits_on_one(kind, algorithm, family):
    x = np.append(np.random.default_rng(0).normal(10, 2, 39).round(), 60)
    fit = quick(kind(family, 3), x, algorithm=algorithm, max_iter=60)
    draws = fit.model.family.sample(
        fit.params.components, np.arange(300) % 3, np.random.default_rng(0)
    )
    assert is_finite(fit)
    assert (fit.status == "degenerate") == (draws.reshape(-1, 3).std(0).min() < 0.05)


@pytest.mark.parametrize("name", ["mixture", "t", "chain"])
@algorithms
def test_a_constant_column_and_a_sum_are_named_and_left_out(name, algorithm):
    wider = FRAME.assign(one=1.5, total=FRAME["a"] + FRAME["b"])
    plain, fit = (quick(MODELS[name], x, algorithm=algorithm) for x in (FRAME, wider))
    assert fit.loglik == pytest.approx(plain.loglik)
    assert [note.split()[1] for note in fit.notes] == ["'one'", "'total'"]


@kinds
@algorithms
@pytest.mark.parametrize(
    ("family", "start"),
    [
        (Gaussian(), {"means": [10, 3000], "covariances": [9, 9]}),
        (StudentT(), {"locations": [10, 3000], "scale_matrices": [9, 9]}),
        (Poisson(), {"rates": [10, 1e6]}),
        (Gamma(), {"shapes": [10, 1e6], "rates": [1, 1]}),
    ],
    ids=["Gaussian", "StudentT", "Poisson", "Gamma"],
)
def test_a_component_far_from_all_rows_is_reported_or_put_to_use(kind, algorithm, family, start):
    x = np.random.default_rng(0).poisson(8 + 30 * GROUPS)
    fit = quick(kind(family, 2), x, start=start, algorithm=algorithm, max_iter=60)
    assert is_finite(fit)
    assert fit.status == "degenerate" or fit.predict_proba().sum(0).min() > 0.5


@kinds
@each("algorithm", [*ASCENTS[:3], emkit.CEM()])
def test_a_family_that_spoils_its_fifth_m_step_is_caught(kind, algorithm):
    calls = []

    class Spoiled(Gaussian):
        def m_step(self, stats, params):
            calls.append(params)
            good = super().m_step(stats, params)
            return attrs.evolve(good, means=good.means + 3 * (len(calls) == 5))

    with pytest.raises(emkit.MonotonicityError) as caught:
        quick(
            kind(Spoiled(), 2),
            X[:, 0],
            start={"means": [1, 4]},
            algorithm=algorithm,
            tol=0,
            max_iter=9,
        )
    assert caught.value.iteration == 5
    assert caught.value.after < caught.value.before
    assert_array_equal(caught.value.params.components.means, calls[-1].means)


@kinds
@algorithms
def test_a_regime_with_a_constant_response_is_finite_and_degenerate(kind, algorithm):
    data = Rows(np.where(Z, TABLE["regression"].x[:, 0], 7.3), covariates=COVARIATES)
    fit = quick(kind(LinearRegression(), 2), data, start=starts.Partition(Z), algorithm=algorithm)
    assert is_finite(fit)
    assert fit.status == "degenerate"


@kinds
@pytest.mark.parametrize("name", TABLE)
def test_every_start_takes_blank_cells_and_a_blank_row(kind, name):
    row, strategies = TABLE[name], [starts.ShortRuns, starts.CEMRuns, starts.SEMMean]
    single = [
        starts.Init,
        starts.KMeans,
        starts.Hierarchical,
        starts.RandomPoints,
        starts.RandomPartition,
    ]
    for start in [make() for make in single] + [make(budget=10) for make in strategies]:
        assert is_finite(
            quick(kind(row.family, 2), row.rows(row.with_blanks()), start=start, max_iter=1)
        )


@models
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.assign(b=np.nan), "column 'b' is all missing"),
        (FRAME.assign(b=np.where(GROUPS, np.inf, 0)), "column 'b', row 10 is inf"),
        (FRAME.assign(b=[1.0] * 7 + ["n/a"] * 53), "column 'b', row 7 is the text 'n/a'"),
        (FRAME[:0], "no rows"),
    ],
    ids=["blank", "infinite", "text", "empty"],
)
def test_a_bad_column_is_named(model, data, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(model, data)


@pytest.mark.parametrize("name", ["mixture", "factors"])
@pytest.mark.parametrize("weight", [1e-12, 1e100])
def test_weights_that_cannot_be_frequencies_are_refused(name, weight):
    with pytest.raises(DataError, match="Rescale them"):
        emkit.fit(MODELS[name], Rows(X, weights=np.full(len(X), weight)))


@models
def test_every_form_of_a_table_gives_the_same_fit(model):
    whole = (100 * X).round()
    frozen = whole.copy()
    frozen.flags.writeable = False
    forms = [whole.tolist(), whole.astype(int), np.asfortranarray(whole), whole.repeat(2, 0)[::2]]
    forms += [frozen, np.ma.array(whole), pd.DataFrame(whole, dtype="Int64"), pl.DataFrame(whole)]
    expected = quick(model, whole.copy(), max_iter=2).loglik
    for form in forms:
        assert quick(model, form, max_iter=2).loglik == pytest.approx(expected, rel=1e-12)
        assert_array_equal(np.array(form, float), frozen)


@models
def test_new_columns_are_matched_by_name(model):
    fit = quick(model, FRAME, max_iter=2)
    assert_allclose(fit.predict(FRAME[["c", "a", "b"]]), fit.predict())
    with pytest.raises(DataError, match="lacks column 'b'"):
        fit.predict(FRAME[["a", "c"]])


@each("algorithm", ASCENTS[:3])
def test_a_probability_that_is_leaving_zero_is_no_stop(algorithm):
    x = 8 * GROUPS + np.random.default_rng(0).normal(size=len(GROUPS))
    best = quick(MODELS["chain"], x, start={"means": [0, 8]})
    start = attrs.evolve(best.params, initial=np.array([1e-200, 1]))
    fit = quick(MODELS["chain"], x, start=start, algorithm=algorithm)
    assert fit.converged
    assert fit.loglik == pytest.approx(best.loglik)
