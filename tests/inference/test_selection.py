import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import emkit
from emkit import GaussianMixture, Rows
from emkit.families import Poisson
from emkit.families.gaussian.structures import NAMES
from emkit.inference import screening, select
from emkit.inference.glance import Glance, Slowed, splits
from emkit.inference.units import units_of
from emkit.starts.moves import Groups
from emkit.starts.single import points_of
from examples import peppered_moth
from tests.reference import FAITHFUL, cases, matrix

WAITING = FAITHFUL[:, 1]
QUICK = {"start": emkit.starts.KMeans(), "rng": 0}


def test_bic_and_icl_choose_as_mclust_does_on_waiting_times():
    expected = cases("model_selection")["waiting_best_bic"]
    models = [GaussianMixture(k, c) for c in ("tied", "full") for k in (1, 2, 3)]
    for criterion in ("bic", "icl"):
        best = select(models, WAITING, criterion=criterion, **QUICK).best
        assert best.model == GaussianMixture(2, "tied")
        assert getattr(best, criterion) == pytest.approx(-expected[criterion], abs=1e-3)


def test_fourteen_structures_lead_to_mclusts_choice_and_only_losers_are_screened():
    case = cases("model_selection")["iris_best_bic"]
    models = [GaussianMixture(k, name) for name in NAMES for k in (2, 3)]
    chosen = select(models, matrix(case["data"], *case["columns"]), rng=0)
    assert chosen.best.model == GaussianMixture(case["k"], case["covariance_model"])
    assert chosen.best.bic == pytest.approx(-case["bic"], abs=1e-5)
    behind = [c.value - chosen.best.bic for c in chosen if c.screened]
    assert len(behind) > 14
    assert min(behind) > 10
    assert {(c.status, c.fit.converged) for c in chosen if c.screened} == {("screened", False)}


def test_a_candidate_that_a_quick_look_misjudges_still_wins(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=90) + 20 * np.repeat([0, 1, 2], 30)

    class Blind:  # it puts two of three components in one cluster
        def propose(self, problem):
            means = [[-1], [1], [30]] if problem.model.k == 3 else [[-1], [1], [20], [40]]
            yield problem.model.admit(
                problem.data, {"means": means, "covariances": [1] * len(means)}
            )

    monkeypatch.setattr(screening, "Glance", lambda smaller: Blind())
    assert select([GaussianMixture(k, "E") for k in (3, 4)], x, rng=0).best.model.k == 3


def test_a_quick_look_splits_the_smaller_fits_merged_clusters():
    x = np.random.default_rng(0).normal(size=90) + np.repeat([0, 20, 200], 30)
    smaller = emkit.fit(GaussianMixture(2), x, start=emkit.starts.Partition(x > 100))
    problem = smaller.problem()
    resp = splits(Groups.of(points_of(problem), smaller.predict_proba().T))
    np.testing.assert_allclose(resp.sum(1), 1)
    assert np.array_equal(resp[0].argmax(0), np.repeat([2, 0, 1], 30))


def test_a_quick_look_finds_a_far_group_that_its_sample_lacks():
    rng = np.random.default_rng(0)
    centres = np.repeat([0, 6, 60], [30_000, 29_992, 8])
    x = rng.normal(size=(60_000, 2)) * [1, 0.3] + centres[:, None]
    looks = (
        emkit.fit(GaussianMixture(3), x, start=Glance(None), tol=Slowed(), rng=s) for s in range(3)
    )
    assert [look.params.weights[2] * len(x) for look in looks] == pytest.approx([8] * 3)


def test_structures_that_are_equal_in_one_column_are_fitted_once():
    models = [GaussianMixture(2, c) for c in ("full", "tied", "diag", "EEE")]
    full, tied, diag, eee = chosen = select(models, WAITING, **QUICK)
    assert (diag.fit.params, eee.fit.params) == (full.fit.params, tied.fit.params)  # the same ones
    assert [c.fit.model for c in chosen] == models
    assert diag.value == emkit.fit(models[2], WAITING, **QUICK).bic != tied.value


def test_a_candidate_is_the_fit_that_the_same_seed_gives_alone():
    chosen = select([GaussianMixture(1), GaussianMixture(2)], FAITHFUL, screen=False, rng=3)
    alone = emkit.fit(GaussianMixture(2), FAITHFUL, rng=3)
    assert chosen.best.loglik == alone.loglik
    assert np.array_equal(chosen.best.predict(), alone.predict())


class Broken(emkit.Mixture):
    def m_step(self, stats, params):
        raise KeyError("<b>oops</b>")


def test_failed_and_degenerate_candidates_are_marked_and_never_win():
    x = np.repeat([1.0, 2.0, 4.0], 10)
    models = [GaussianMixture(k) for k in (6, 3, 1)] + [Broken(emkit.families.Gaussian(), 1)]
    chosen = select(models, x, **QUICK)
    assert [c.status for c in chosen] == ["failed", "degenerate", "converged", "failed"]
    assert "only 3 distinct" in chosen.candidates[0].reason
    assert chosen.candidates[1].fit.bic < chosen.best.bic
    assert chosen.best.model.k == 1
    assert "KeyError: '<b>oops</b>'" in repr(chosen)
    assert "<b>" not in chosen._repr_html_()
    frame = chosen.to_frame()
    assert list(frame.k) == [1, 3, 6, 1]
    assert frame.bic.isna().tolist() == [False, True, True, True]
    with pytest.raises(emkit.DegenerateError, match="No candidate"):
        _ = select(models[:2], x, **QUICK).best


def test_sizes_that_the_rows_cannot_support_are_marked_and_the_sweep_goes_on():
    x = np.random.default_rng(0).normal(size=(30, 4))
    chosen = select([GaussianMixture(k) for k in (40, 8, 7, 1)], x, rng=0)
    assert [c.status for c in chosen] == ["failed", "degenerate", "degenerate", "converged"]
    assert [c.screened for c in chosen] == [False, True, False, False]
    assert all("fewer components" in c.reason for c in chosen.candidates[:3])


def test_a_fault_that_stops_every_candidate_is_raised():
    with pytest.raises(emkit.DataError, match="row 1 is inf"):
        select([GaussianMixture(1), GaussianMixture(2)], [1.0, np.inf, 2.0])
    with pytest.raises(emkit.MissingMethodError, match="BIC needs"):
        select([peppered_moth.GeneCounting()], peppered_moth.load())
    with pytest.raises(TypeError, match="critrion"):
        select([GaussianMixture(1)], WAITING, critrion="aic")
    with pytest.raises(ValueError, match="criterion must be"):
        select([GaussianMixture(1)], WAITING, criterion="dic")
    with pytest.raises(ValueError, match="list of models"):
        select(GaussianMixture(1), WAITING)
    with pytest.raises(ValueError, match="list of models"):
        select(range(1, 4), WAITING)
    with pytest.raises(TypeError, match="executor must be"):
        select([GaussianMixture(1)], WAITING, executor=ProcessPoolExecutor)


@pytest.mark.parametrize("criterion", ["bic", "cv"])
@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x, columns=list("cabs"))])
def test_all_candidates_are_scored_on_the_same_columns(form, criterion):
    wide = form(np.column_stack([np.full(len(FAITHFUL), 7.0), FAITHFUL, FAITHFUL.sum(1)]))
    models = [GaussianMixture(2, c) for c in ("spherical", "diag", "full")]
    got, expected = (select(models, x, criterion=criterion, **QUICK) for x in (wide, FAITHFUL))
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.value == pytest.approx(theirs.value, abs=1e-5)
        assert ours.fit.score(wide) == pytest.approx(theirs.fit.loglik)
        assert len(ours.fit.notes) == 2


def test_leave_one_out_matches_the_closed_form():
    x = WAITING[:12]
    rest = [np.delete(x, i) for i in range(len(x))]
    expected = sum(norm.logpdf(x[i], r.mean(), r.std()) for i, r in enumerate(rest))
    chosen = select({"one": GaussianMixture(1)}, x, criterion="cv", folds=len(x), **QUICK)
    assert chosen.to_dict()["model"] == ["one"]
    assert chosen.candidates[0].value == pytest.approx(-2 * expected)


def test_folds_divide_the_units_of_weighted_rows():
    deaths, days = matrix("death_notices.csv", "deaths", "days").T
    data, model = Rows(deaths, weights=days), emkit.Mixture(Poisson(), 1)
    rng = np.random.default_rng(0)
    folds = units_of(emkit.Problem(model, data, rng), data, "").folds(4, rng)
    assert np.array_equal(sum(folds), days)
    assert [fold.sum() for fold in folds] == [274] * 4
    with pytest.raises(emkit.DataError, match="fractional weight"):
        select([model], Rows(deaths, weights=days / 7), criterion="cv")


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))],
)
def test_an_executor_gives_the_same_table(pool):
    models = [GaussianMixture(k) for k in (1, 2, 300)]
    with pool(1 + (pool is ThreadPoolExecutor)) as executor:
        parallel = select(models, FAITHFUL, rng=1, executor=executor)
    serial = select(models, FAITHFUL, rng=1)
    assert parallel.to_frame().equals(serial.to_frame())
    assert parallel.best.data is FAITHFUL


def test_progress_counts_the_candidates(capsys):
    select([GaussianMixture(1), GaussianMixture(2)], WAITING, progress=True, **QUICK)
    assert "/2 " in capsys.readouterr().err
