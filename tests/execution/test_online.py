"""Online EM, pulled by `fit` and pushed through `Stream`."""

import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emkit
from emkit import Batches, DataError, GaussianMixture, OnlineEM, Rows, Stream, starts, tree
from emkit.execution.large.feed import _shuffled
from emkit.starts.warm_up import WarmUp
from tests.execution.helpers import START, TwoMeans, clusters, mapped, pieces

MODEL, X = GaussianMixture(3), clusters(60_000)
ONLINE = OnlineEM(batch_size=500, warm_up=1000)
BATCHES = np.split(X, 60)


@pytest.fixture(scope="module")
def best():
    return emkit.fit(MODEL, X, start=START)


def gap(fit, best):
    """In nats a row. The warm-up alone leaves about 17 / (2 * 1000)."""
    return (best.loglik - fit.score(best.data)) / best.n_units


@pytest.mark.parametrize(
    "form",
    [lambda: X, lambda: Batches(BATCHES), lambda: iter(BATCHES), lambda: da.from_array(X, 25_000)],
    ids=["array", "batches", "iterator", "dask"],
)
def test_one_pass_comes_close_to_the_batch_optimum(form, best):
    fit = emkit.fit(MODEL, form(), algorithm=ONLINE, start=starts.KMeans(), rng=0)
    assert 0 <= gap(fit, best) < 2e-4
    assert (fit.status, fit.n_units) == ("max_iter", len(X))
    if "read once" not in fit.message:
        assert fit.loglik == pytest.approx(fit.score(X), rel=1e-12)


def test_a_streams_likelihood_is_called_what_it_is():
    fit = emkit.fit(MODEL, iter(BATCHES), algorithm=ONLINE, start=START)
    assert "as it arrived" in repr(fit)
    assert 0 < fit.score(X) - fit.loglik < 5e-3 * len(X)


@pytest.mark.parametrize(("place", "kept"), [(1.5, False), (30, True)])
def test_the_warm_up_keeps_a_sliver_only_if_it_earns_its_place(place, kept, monkeypatch):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal([-0.8, 0.8] * 1000), place + 0.02 * rng.normal(size=20 if kept else 3))
    sliver = {"weights": [0.998, 0.002], "means": [0, place], "covariances": [1.6, 4e-4]}
    problem = emkit.Problem(GaussianMixture(2), x, rng)
    wide = {"means": [-0.5, 0.5], "covariances": [0.75, 0.75]}
    both = [problem.model.admit(problem.data, start) for start in (sliver, wide)]
    monkeypatch.setattr(starts.Search, "propose", lambda *_: both)
    (seed,) = WarmUp(starts.Search()).propose(problem)
    assert (seed.params.weights.min() < 0.02) == kept


def test_a_sorted_file_is_shuffled(tmp_path):
    x = clusters(60_000, shuffled=False)
    fit = emkit.fit(MODEL, mapped(x, tmp_path), algorithm=ONLINE, rng=0)
    assert gap(fit, emkit.fit(MODEL, x, start=START)) < 2e-4


def test_sorted_batches_do_not_drag_the_fit_along():
    x = clusters(60_000, shuffled=False)
    fit = emkit.fit(MODEL, Batches(np.split(x, 6)), algorithm=ONLINE, start=START, rng=0)
    assert fit.loglik == pytest.approx(fit.score(x), rel=1e-12)
    assert gap(fit, emkit.fit(MODEL, x, start=START)) < 1e-3


def test_a_sorted_stream_is_refused():
    batches, stream = np.split(clusters(60_000, shuffled=False), 60), Stream(MODEL, ONLINE, rng=0)
    with pytest.raises(DataError, match="not in random order"):
        emkit.fit(MODEL, iter(batches), algorithm=ONLINE, rng=0)
    with pytest.raises(DataError, match="not in random order"):
        list(map(stream.update, batches))


def test_heavy_tails_are_not_taken_for_a_sorted_stream():
    x = np.random.default_rng(0).standard_t(2, (60_000, 2))
    fit = emkit.fit(MODEL, iter(np.split(x, 60)), algorithm=ONLINE, start=starts.KMeans(), rng=0)
    assert fit.n_units == len(x)


@pytest.mark.parametrize("form", [iter, Batches])
def test_an_outlier_in_the_warm_up_is_not_taken_for_sorted_rows(form):
    x = np.random.default_rng(0).normal(size=30_000)
    x[:900:300] = 300
    online = OnlineEM(batch_size=500, warm_up=1000 if form is iter else len(x))
    fit = emkit.fit(GaussianMixture(1), form(np.split(x, 60)), algorithm=online, rng=0)
    assert fit.n_units == len(x)


@given(st.integers(1, 20_000), st.integers(64, 3000))
def test_shuffling_visits_every_row_once(n, size):
    lots = list(_shuffled(n, size, np.random.default_rng(n)))
    assert all(0 < len(lot) <= size for lot in lots)
    np.testing.assert_array_equal(np.sort(np.concatenate(lots)), np.arange(n))


def test_the_average_survives_a_moving_frame():
    x = X + 1e7 * (np.arange(len(X)) % 2)[:, None] * [1, -1]
    x /= x[::2].std(0)  # a variance of 1 is where the anchors' grid changes
    start = {"means": x[:2], "covariances": np.tile(np.eye(2), (2, 1, 1))}
    fit = emkit.fit(GaussianMixture(2), iter(np.split(x, 60)), algorithm=ONLINE, start=start)
    assert gap(fit, emkit.fit(GaussianMixture(2), x, start=start)) < 2e-4


def test_weights_count_as_rows():
    rows = Rows(X, weights=np.where(X[:, 0] > 2, 3.0, 0.5) * (np.arange(len(X)) % 7 > 0))
    fit = emkit.fit(MODEL, rows, algorithm=ONLINE, start=START, rng=0)
    assert gap(fit, emkit.fit(MODEL, rows, start=START)) < 3e-4


def test_a_users_model_runs_online():
    fit = emkit.fit(TwoMeans(), (batch[:, 0] for batch in BATCHES), algorithm=ONLINE, rng=0)
    expected = emkit.fit(TwoMeans(), X[:, 0], start=fit.params)
    np.testing.assert_allclose(fit.params, expected.params, atol=0.02)


def test_max_iter_ends_an_endless_stream():
    endless = (clusters(500, seed) for seed in range(10**9))
    fit = emkit.fit(MODEL, endless, algorithm=ONLINE, start=START, max_iter=7)
    assert (fit.n_iter, fit.n_units) == (7, 1000 + 7 * 500)


def test_a_column_that_stops_being_constant_is_not_ignored():
    x = np.column_stack([X, np.arange(len(X)) == 4321])
    with pytest.raises(DataError, match=r"rows 4000 to 4999 .* Column 2 is constant"):
        emkit.fit(MODEL, iter(np.split(x, 60)), algorithm=ONLINE, start=START)


def test_pushing_equals_pulling():
    stream = Stream(MODEL, ONLINE, start=START)
    buffer = np.empty((500, 2))
    for batch in np.split(X[:10_000], 20):
        buffer[:] = batch
        stream = pickle.loads(pickle.dumps(stream.update(buffer)))
    pulled = emkit.fit(MODEL, iter(np.split(X[:10_000], 20)), algorithm=ONLINE, start=START)
    np.testing.assert_allclose(tree.flatten(stream.fit.params), tree.flatten(pulled.params))
    assert stream.fit.loglik == pytest.approx(pulled.loglik)


def test_a_stream_takes_batches_of_any_size_and_always_has_a_fit(best):
    stream = Stream(MODEL, ONLINE, start=starts.KMeans(), rng=0)
    with pytest.raises(DataError, match="no rows yet"):
        _ = stream.fit
    for batch in pieces(X, 300, 300, 301, 2000, 2001, 2001):
        assert stream.update(batch).fit.n_units == stream.n_rows
    assert gap(stream.fit, best) < 2e-4


@pytest.mark.parametrize("n_before", [100, 2000])
def test_a_refused_batch_leaves_the_stream_as_it_was(n_before):
    stream = Stream(MODEL, ONLINE, start=START).update(X[:n_before])
    before, bad = stream.fit, X[:3000].copy()
    bad[2500, 0] = np.inf
    with pytest.raises(DataError, match=f"row {n_before + 2500} is inf"):
        stream.update(bad)
    with pytest.raises(DataError, match="column"):
        stream.update(X[:5, :1])
    assert (stream.n_rows, stream.fit.loglik) == (n_before, before.loglik)
