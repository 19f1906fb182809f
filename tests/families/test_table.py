"""Every family, with every check, algorithm and start."""

import functools

import numpy as np
import pytest
from scipy.special import softmax

import emkit
from emkit import starts, tree
from tests.families.table import TABLE, N, Z

pytestmark = pytest.mark.parametrize("name", TABLE)
TRUTH = starts.Partition(Z)


@functools.cache
def fitted(name, blanks=False):
    row = TABLE[name]
    return emkit.fit(row.model, row.rows(row.with_blanks() if blanks else None), start=TRUTH)


@pytest.mark.parametrize("blanks", [False, True])
def test_obeys_the_laws_and_agrees_with_scipy(name, blanks):
    row, fit = TABLE[name], fitted(name, blanks)
    x = row.with_blanks() if blanks else row.x
    emkit.check_model(row.model, row.rows(x))
    assert fit.converged
    assert fit.n_params == row.n_params
    assert fit.loglik == pytest.approx(row.loglik(fit.params, x), abs=1e-8)
    resp = softmax(row.log_joint(fit.params, x), 0).T
    np.testing.assert_allclose(fit.predict_proba(), resp, atol=1e-10)
    np.testing.assert_array_equal(fit.predict(row.rows(x)), resp.argmax(1))


@pytest.mark.parametrize(
    ("algorithm", "within"),
    [
        (emkit.EM(), 1e-6),
        (emkit.Squarem(), 1e-6),
        (emkit.Annealed(), 1e-6),
        (emkit.SAEM(), 1),
        (emkit.SEM(), 4),
        (emkit.CEM(), 15),
    ],
    ids=["EM", "Squarem", "Annealed", "SAEM", "SEM", "CEM"],
)
def test_every_algorithm_ends_near_the_maximum(name, algorithm, within):
    row, best = TABLE[name], fitted(name)
    steps = {"max_iter": 150} if isinstance(algorithm, emkit.SEM | emkit.SAEM) else {}
    fit = emkit.fit(
        row.model, best.data, algorithm=algorithm, start=TRUTH, rng=0, warn=False, **steps
    )
    assert fit.status != "degenerate"
    assert -within < fit.loglik - best.loglik < 1e-6
    assert fit.loglik == pytest.approx(row.loglik(fit.params), abs=1e-8)


def test_every_start_takes_blanks_and_reaches_the_maximum(name):
    best = fitted(name, True)
    singles = [starts.Init, starts.KMeans, starts.RandomPoints, starts.RandomPartition]
    for start in [*singles, starts.Hierarchical, starts.Search]:
        fit = emkit.fit(best.model, best.data, start=start(), rng=0)
        assert fit.loglik == pytest.approx(best.loglik, abs=1e-5), start


def test_a_chain_that_forgets_its_state_is_the_mixture(name):
    best, model = fitted(name, True), emkit.HiddenMarkov(TABLE[name].family, 2)
    weights = best.params.weights
    start = emkit.HiddenMarkovParams(weights, [weights, weights], best.params.components)
    fit = emkit.fit(model, best.data, start=start)
    assert fit.converged
    assert fit.trace.loglik[0] == pytest.approx(best.loglik, abs=1e-8)
    assert fit.loglik > best.loglik


def test_a_batch_steps_as_its_members_do(name):
    fit = fitted(name, True)
    model, data = fit.model, fit.problem().data
    resp = np.random.default_rng(0).dirichlet([1, 1], (3, N)).mT
    batch = model.from_resp(data, resp)
    stats, logliks = model.e_step(data, batch)
    assert model.broadcasts
    for i in range(3):
        params = model.from_resp(data, resp[i])
        own, loglik = model.e_step(data, params)
        assert logliks[i] == pytest.approx(loglik)
        q = model.complete_loglik
        assert q(stats, batch)[i] == pytest.approx(q(own, params))
        assert q(own, batch)[i] == pytest.approx(q(stats, params)[i])
        stepped = tree.take(model.m_step(stats, batch), i)
        np.testing.assert_allclose(tree.flatten(stepped), tree.flatten(model.m_step(own, params)))


def test_a_batch_in_single_precision_ranks_as_its_members_do(name):
    fit = fitted(name)
    problem, resp = fit.problem(), np.random.default_rng(0).dirichlet([1, 1], (3, N)).mT
    batch = fit.model.from_resp(problem.data, resp)
    expected = [TABLE[name].loglik(tree.take(batch, i)) for i in range(3)]
    np.testing.assert_allclose(problem.e_step(batch, batch=3).loglik, expected, atol=0.01)


def test_weights_equal_repeated_rows_in_many_chunks(name, monkeypatch):
    monkeypatch.setattr("emkit.models.components.CHUNK_CELLS", 1000)
    row, start, weights = TABLE[name], fitted(name).params, 1 + np.arange(N) % 4
    x, index = row.with_blanks(), np.repeat(np.arange(N), weights)
    repeated = emkit.Rows(x[index], **{key: value[index] for key, value in row.given.items()})
    first, second = (
        emkit.fit(row.model, data, start=start, algorithm=emkit.EM(), tol=0, max_iter=3)
        for data in (row.rows(x, weights=weights), repeated)
    )
    assert first.loglik == pytest.approx(second.loglik, abs=1e-8)
    np.testing.assert_allclose(tree.flatten(first.params), tree.flatten(second.params), 1e-8)


def test_a_large_sample_gives_the_parameters_back(name):
    row, fit = TABLE[name], fitted(name)
    given = {key: np.repeat(value, 50, 0) for key, value in row.given.items()}
    x, labels = fit.sample(50 * N, rng=0, **given)
    again = emkit.fit(row.model, emkit.Rows(x, labels=labels, **given), start=fit.params)
    assert x.shape == (50 * N, row.x.shape[1])
    np.testing.assert_allclose(tree.flatten(again.params), tree.flatten(fit.params), 0.1, 0.05)


def test_imputing_fills_the_blanks_alone_and_beats_guessing(name):
    row, x = TABLE[name], TABLE[name].with_blanks()
    filled, blank = fitted(name, True).impute(), x != x
    np.testing.assert_array_equal(filled[~blank], row.x[~blank])
    assert (filled == filled).all()
    guesses = np.roll(row.x, 1, 0)
    if x.dtype == object:
        error = np.vectorize(lambda a, b: a != b if isinstance(a, str) else (a - b) ** 2, "d")
    else:
        error = lambda a, b: (a - b) ** 2  # noqa: E731
    assert error(filled, row.x)[blank].sum() < error(guesses, row.x)[blank].sum()
