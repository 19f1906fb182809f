import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import emkit
from emkit import EM, DataError, HiddenMarkov, Rows, Sequences, families, tree
from emkit.families import Gaussian, Poisson
from emkit.families.student_t import StudentT
from emkit.models.markov import emissions
from emkit.posteriors.markov import textbook
from tests import reference

CASES = reference.cases("hmm")
GEYSER = reference.table("geyser.csv")["waiting"]
START = CASES["geyser_2_states"]["start"]
TWO = HiddenMarkov(Gaussian(), 2)
STATES = (np.random.default_rng(0).random(240) < 0.1).cumsum() % 2


def setting(case):
    family = Poisson() if case["family"] == "poisson_hmm" else Gaussian()
    return HiddenMarkov(family, case["k"]), reference.matrix(case["data"], *case["columns"])


def steps(model, data, start=START, n=3, algorithm=None, **options):
    algorithm = algorithm or EM()
    return emkit.fit(model, data, start=start, algorithm=algorithm, tol=0, max_iter=n, **options)


def logs(params, x):
    """The textbook's arguments for a Gaussian chain, by SciPy."""
    parts = params.components
    density = stats.norm.logpdf(x, parts.means, np.sqrt(parts.covariances[:, 0]))
    with np.errstate(divide="ignore"):
        return np.log(params.initial), np.log(params.transition), np.nan_to_num(density)


def assert_same(first, second, rtol=1e-9):
    assert_allclose(first.loglik, second.loglik, rtol=1e-12)
    assert_allclose(tree.flatten(first.params), tree.flatten(second.params), rtol, 1e-12)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_fits_equal_hmmlearns(case):
    model, x = setting(case)
    first = steps(model, x, case["start"]).trace.loglik
    assert_allclose(first, case["loglik_first_iterations"], atol=1e-6, rtol=0)
    for algorithm in EM(), None:
        fit = emkit.fit(model, x, start=case["start"], algorithm=algorithm)
        assert fit.converged
        assert_allclose(fit.loglik, case["loglik"], atol=1e-6, rtol=0)
    assert fit.n_params == case["n_params"]
    for path, values in tree.named_leaves(fit.params).items():
        assert_allclose(values, case["params"][path.split(".")[-1]], rtol=1e-3, atol=1e-4)
    assert "".join(map(str, fit.predict())) == case["viterbi_path"]
    best = model.posterior(x, model.admit(x, case["params"])).mode()[1]
    assert_allclose(best, case["viterbi_log_probability"], atol=1e-6, rtol=0)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_default_fit_is_no_worse_than_the_reference(case):
    fit = emkit.fit(*setting(case), rng=0)
    assert fit.converged
    assert fit.loglik > case["loglik"] - 1e-6
    assert (np.diff(tree.leaves(fit.params.components)[0].ravel()) > 0).all()
    assert_allclose(fit.score(), fit.loglik, rtol=1e-13)  # the transitions were reordered too


class Waiting:
    """A user's exponential family, with the three required methods alone."""

    def features(self, rows):
        return np.vstack([np.ones(len(rows)), rows.x[:, 0]])

    def natural(self, rates):
        return np.stack([np.log(rates), -rates], -1)

    def m_step(self, stats, rates):
        return stats[..., 0] / stats[..., 1]


def family_table():
    rng, z = np.random.default_rng(1), STATES
    noise = rng.standard_normal((len(z), 2))
    return {
        "gaussian": (Gaussian(), noise + 3 * z[:, None]),
        "tied": (Gaussian("tied"), noise + 3 * z[:, None]),
        "student": (StudentT(), rng.standard_t(4, len(z)) + 5 * z),
        "poisson": (Poisson(), rng.poisson(2 + 6 * z)),
        "binomial": (families.Binomial(), Rows(rng.binomial(9, 0.2 + 0.5 * z), trials=9)),
        "bernoulli": (families.Bernoulli(), rng.random((len(z), 4)) < 0.1 + 0.8 * z[:, None]),
        "categorical": (families.Categorical(), np.array([*"abcde"])[2 * z + (noise > 0).sum(1)]),
        "user": (Waiting(), rng.exponential(1 + 30 * z)),
    }


@pytest.mark.parametrize("name", family_table())
def test_every_family_obeys_the_laws_and_finds_the_states(name):
    family, x = family_table()[name]
    model, data = HiddenMarkov(family, 2), Sequences(x, lengths=[100, 1, 139])
    emkit.check_model(model, data)
    agreement = (emkit.fit(model, data, rng=0).predict() == STATES).mean()
    assert max(agreement, 1 - agreement) > 0.9


def test_sequences_are_independent_however_they_are_grouped(monkeypatch):
    parts = np.split(np.tile(GEYSER, 3), [1, 40, 41, 300, 650])
    whole = steps(TWO, Sequences(parts))
    expected = [textbook.forward_backward(*logs(whole.params, part)) for part in parts]
    assert_allclose(whole.loglik, sum(each[2] for each in expected), rtol=1e-13)
    monkeypatch.setattr(emissions, "CHUNK_CELLS", 1)
    assert len(TWO.split(Sequences(parts))) == 3
    split = steps(TWO, Sequences(parts))
    assert_same(split, whole)
    for part, resp, path, each in zip(
        parts, split.predict_proba(), split.predict(), expected, strict=True
    ):
        assert_allclose(resp, each[0].T, atol=1e-10)
        assert_array_equal(path, textbook.viterbi(*logs(whole.params, part)))


def test_a_subsample_is_stretches_that_cross_no_boundary():
    parts = [np.arange(9000), 10_000 + np.arange(7), 20_000 + np.arange(3001)]
    sample = TWO.subsample(Sequences(parts), 5000, np.random.default_rng(0))
    assert 5000 <= len(sample.rows) < 5200
    assert all((np.diff(stretch.x[:, 0]) == 1).all() for stretch in sample)


def test_a_missing_step_keeps_its_place_in_time_and_is_imputed_from_its_neighbours():
    x = GEYSER.copy()
    x[[0, 10, 11, 150, 298]] = np.nan
    fit = steps(TWO, x)
    resp, _, loglik = textbook.forward_backward(*logs(fit.params, x))
    assert_allclose(fit.loglik, loglik, rtol=1e-13)
    assert fit.n_units == 294
    means = fit.params.components.means[:, 0]
    assert_allclose(fit.impute(), np.where(np.isnan(x), means @ resp, x))
    following = steps(TWO, x, fit.params, 1).params.components.means[:, 0]
    assert_allclose(following, resp @ np.nan_to_num(x) / (resp @ ~np.isnan(x)))
    assert_allclose(fit.predict_proba([np.nan] * 2)[1], fit.params.initial @ fit.params.transition)


def test_gaps_need_nothing_of_the_family():
    x = family_table()["user"][1]
    x[::7] = np.nan
    agreement = (emkit.fit(HiddenMarkov(Waiting(), 2), x, rng=0).predict() == STATES).mean()
    assert max(agreement, 1 - agreement) > 0.85


def test_frames_with_blank_cells_come_back_as_frames():
    frame = pd.DataFrame(family_table()["gaussian"][1], columns=["a", "b"])
    frame.loc[[3, 200], "a"] = frame.loc[[3, 9], "b"] = np.nan
    fit = emkit.fit(TWO, Sequences([frame[:100], frame[100:][["b", "a"]]]), rng=0)
    first, second = fit.impute()
    assert list(second.columns) == ["b", "a"]
    filled = pd.concat([first, second])
    assert filled.notna().all(axis=None)
    assert filled.where(frame.notna()).equals(frame)


def test_known_states_give_the_closed_form():
    x = family_table()["poisson"][1]
    fit = emkit.fit(HiddenMarkov(Poisson(), 2), Rows(x, labels=1 - STATES), rng=0)
    moves = pd.crosstab(1 - STATES[:-1], 1 - STATES[1:], normalize="index")
    assert_allclose(fit.params.transition, moves)
    assert_allclose(fit.params.components.rates, [x[STATES == 1].mean(), x[STATES == 0].mean()])


def test_partly_known_states_are_kept_even_in_a_gap():
    x, labels = GEYSER.copy(), np.full(299, -1)
    x[5], labels[[5, 20]] = np.nan, [0, 0]
    fit = steps(TWO, Rows(x, labels=labels))
    initial, transition, density = logs(fit.params, x)
    density[1, [5, 20]] = -np.inf
    assert_allclose(fit.loglik, textbook.forward_backward(initial, transition, density)[2])
    assert_allclose(fit.predict_proba()[[5, 20]], [[1, 0]] * 2)


def stages(levels, seed=0, n=40):
    return np.repeat(levels, n) + np.random.default_rng(seed).standard_normal(n * len(levels))


@pytest.mark.parametrize("algorithm", [None, emkit.Squarem(), emkit.CEM(), emkit.Annealed()])
def test_left_to_right_zeros_survive_the_search(algorithm):
    levels = [6, 0, 6, 3]
    model = HiddenMarkov.left_to_right(Gaussian(), 4)
    fit = emkit.fit(
        model, Sequences([stages(levels, i) for i in (0, 1)]), algorithm=algorithm, rng=0
    )
    assert_array_equal(fit.params.transition > 0, np.eye(4) + np.eye(4, k=1))
    assert_array_equal(fit.params.initial, [1, 0, 0, 0])
    assert_allclose(fit.params.components.means[:, 0], levels, atol=0.4)
    assert fit.n_params == 3 + 8


def test_a_cycle_is_found_in_its_own_order():
    allowed = np.eye(4) + np.roll(np.eye(4), 1, 1)
    model = HiddenMarkov(Gaussian(), 4, fixed={"transition": np.where(allowed, np.nan, 0)})
    fit = emkit.fit(model, stages([0, 10, 5, 15] * 5, n=8), rng=0)
    means = fit.params.components.means[:, 0]
    assert_allclose(np.roll(means, -means.argmin()), [0, 10, 5, 15], atol=0.5)
    assert_array_equal(fit.params.transition > 0, allowed)


def test_varied_candidates_keep_what_is_fixed():
    model = HiddenMarkov(
        Gaussian(), 3, fixed={"transition": [[0, 0.5, np.nan], *[[np.nan] * 3] * 2]}
    )
    rng = np.random.default_rng(0)
    params = tree.stack([model.init(GEYSER, rng)] * 8)
    varied = model.vary(params, rng).transition
    assert_allclose(varied[:, 0], [[0, 0.5, 0.5]] * 8)
    assert_allclose(varied.sum(-1), 1)
    assert not np.allclose(varied, params.transition)


def test_a_zero_in_the_start_is_held():
    fit = emkit.fit(TWO, GEYSER, start=START | {"transition": [[0, 1], [0.5, 0.5]]})
    assert fit.params.transition[0, 0] == 0
    assert fit.n_params == 6


def test_fixed_values_and_a_prior_are_part_of_the_m_step():
    fixed = {"initial": 1 / 3, "transition": [[0.5, np.nan, np.nan], *[[np.nan] * 3] * 2]}
    model = HiddenMarkov(Gaussian(), 3, fixed=fixed, prior=3)
    emkit.check_model(model, GEYSER)
    before = steps(model, GEYSER, CASES["geyser_3_states"]["start"], 0)
    counts = textbook.forward_backward(*logs(before.params, GEYSER))[1] + 2
    after = steps(model, GEYSER, before.params, 1)
    assert_allclose(after.params.transition[0], [0.5, *(counts[0, 1:] / counts[0, 1:].sum() / 2)])
    assert_allclose(after.params.transition[1], counts[1] / counts[1].sum())
    assert after.n_params == 5 + 6


def test_cem_is_viterbi_training():
    path = textbook.viterbi(*logs(steps(TWO, GEYSER, n=0).params, GEYSER))
    params = steps(TWO, GEYSER, n=1, algorithm=emkit.CEM()).params
    assert_allclose(params.components.means[:, 0], [GEYSER[path == j].mean() for j in (0, 1)])
    moves = pd.crosstab(path[:-1], path[1:], normalize="index")
    assert_allclose(params.transition, moves, atol=1e-12)


@pytest.mark.parametrize("algorithm", [emkit.SEM(), emkit.Annealed()])
def test_other_algorithms_end_near_the_optimum(algorithm):
    x = family_table()["gaussian"][1]
    best = emkit.fit(TWO, x, start=emkit.starts.Partition(STATES))
    fit = emkit.fit(TWO, x, start=emkit.starts.KMeans(), algorithm=algorithm, rng=0)
    assert fit.loglik > best.loglik - 1


def test_a_chain_may_have_more_states_than_symbols():
    fit = emkit.fit(HiddenMarkov(families.Categorical(), 3), [*"aab"] * 40, rng=0)
    assert fit.loglik > -1e-3


def test_an_unvisited_state_is_reported_and_gives_no_nan():
    start = CASES["geyser_3_states"]["start"] | {"means": [55, 80, 1e4]}
    # It is empty at first. Given time it finds one step, and collapses there.
    with pytest.warns(emkit.ConvergenceWarning, match="Component 2: collapsed"):
        fit = emkit.fit(HiddenMarkov(Gaussian(), 3), GEYSER, start=start | {"initial": [1, 0, 0]})
    assert np.isfinite(tree.flatten(fit.params)).all()


def test_a_million_steps_with_outliers_and_zeros_have_the_closed_form():
    # A left-to-right path of two states is one change point, so the paths can be summed.
    x = stages([0, 1], n=500_000)
    x[[1000, 700_000]] = 5000, -3000
    start = {"initial": [1, 0], "transition": [[1 - 1e-6, 1e-6], [0, 1]], "means": [0, 1]}
    fit = steps(TWO, x, start | {"covariances": [1, 1]}, 0)
    gain = np.cumsum(0.5 - x)  # of state 0 over state 1, up to each step
    paths = gain + np.arange(len(x)) * np.log1p(-1e-6) + np.log(1e-6)
    paths[-1] -= np.log(1e-6)
    expected = stats.norm.logpdf(x, 1).sum() + np.logaddexp.reduce(paths)
    assert_allclose(fit.loglik, expected, rtol=1e-12)
    assert_array_equal(fit.predict(), np.arange(len(x)) > paths.argmax())


def test_a_long_chain_does_not_depend_on_the_threads():
    x = np.tile(GEYSER, 500)
    one, two = (steps(TWO, x, n=1, workers=workers) for workers in (1, 2))
    assert_array_equal(tree.flatten(one.params), tree.flatten(two.params))
    grouped = steps(TWO, Sequences(x, lengths=[299] * 500), n=1)
    assert_allclose(tree.flatten(grouped.params), tree.flatten(steps(TWO, GEYSER, n=1).params))


def test_a_sample_has_the_models_moves_and_means():
    fit = steps(TWO, GEYSER)
    x, states = fit.sample(40_000, rng=0)
    moves = pd.crosstab(states[:-1], states[1:], normalize="index")
    assert_allclose(moves, fit.params.transition, atol=0.01)
    assert_allclose([x[states == j].mean(0) for j in (0, 1)], fit.params.components.means, atol=0.3)


@pytest.mark.parametrize(("scale", "shift"), [(1e-5, 0), (1, 1e9)])
def test_units_do_not_change_the_states(scale, shift):
    fit = emkit.fit(TWO, scale * GEYSER + shift, rng=0)
    assert "".join(map(str, fit.predict())) == CASES["geyser_2_states"]["viterbi_path"]


@pytest.mark.parametrize(
    ("model", "data", "start", "message"),
    [
        (TWO, Sequences([[1, 2], [np.nan, 3, np.inf]]), None, "Sequence 1: x, column 0, row 2"),
        (HiddenMarkov(Waiting(), 2), [np.nan, 1, np.nan, np.inf], None, "row 3 is inf"),
        (HiddenMarkov(Poisson(), 2), Sequences([[1], [2, -1]]), None, "Sequence 1: .*row 1 is -1"),
        (TWO, Sequences([[1, 2], Rows([3], labels=[2])]), None, "Sequence 1: labels, row 0"),
        (TWO, [np.nan] * 3, None, "all missing"),
        (TWO, Rows([1, 2], weights=[1, 2]), None, "weights"),
        (TWO, GEYSER, START | {"transition": np.ones((2, 2))}, "transition adds up to 2"),
        (
            HiddenMarkov.left_to_right(Gaussian(), 2),
            Sequences([[1, 2], Rows([1, 2, 3, 4, 5], labels=[-1, 1, 1, -1, 0])]),
            None,
            "Sequence 1: labels, row 4 is 0",
        ),
    ],
)
def test_bad_input_is_named(model, data, start, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(model, data, start=start)


def test_fixed_rows_must_add_up():
    with pytest.raises(ValueError, match="transition add up to 0"):
        HiddenMarkov(Gaussian(), 2, fixed={"transition": [[0, 0], [np.nan, np.nan]]})


def test_a_list_of_two_equal_sequences_is_not_taken_for_two_steps_of_three_states():
    with pytest.raises(emkit.DataError, match=r"k is 3, but x has only 2 step.*Sequences"):
        emkit.fit(HiddenMarkov(families.Gaussian(), 3), [np.arange(200.0), np.ones(200)])


def test_the_default_fit_of_returns_reaches_the_best_of_30_starts_of_hmmlearn():
    # Short stretches of this series favour a rival optimum, 0.9 nats lower.
    returns = reference.matrix("sp500.csv", "ret")
    assert emkit.fit(HiddenMarkov(families.Gaussian(), 3), returns, rng=10).loglik > -3444.976
