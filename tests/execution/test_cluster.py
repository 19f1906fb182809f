"""Dask collections, on the local scheduler and on two worker processes."""

import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import emkit
from emkit import DataError, GaussianMixture, Rows
from tests.execution.helpers import START, STEPS, TwoMeans, assert_same_fit, clusters

MODEL, X = GaussianMixture(3), clusters(6000)
ARRAY = da.from_array(X, chunks=((1, 0, 3500, 2499), (1, 1)))
FRAME = pd.DataFrame(X, columns=["a", "b"])


def partitioned(frame):
    """Uneven partitions of unknown lengths, of which the first is empty."""
    parts = [frame[:0], frame[:1], frame[1:4000], frame[4000:]]
    return dd.from_map(lambda part: part, parts, meta=frame[:0])


@pytest.fixture(scope="module")
def expected():
    return emkit.fit(MODEL, X, start=START, **STEPS)


@pytest.fixture(scope="module")
def cluster_client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        # On a busy machine a restart can outlast the default, and the worker is then given up.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "5 minutes"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    with cluster_client.as_current():
        yield cluster_client
    assert_empty(cluster_client)


def assert_empty(client):
    def left():
        tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        return tasks + sum(client.run(lambda dask_worker: len(dask_worker.data)).values())

    deadline = time.monotonic() + 20  # releases are asynchronous
    while left() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not left()


@pytest.mark.parametrize(
    "data",
    [ARRAY, ARRAY.rechunk((200, 2)), ARRAY[ARRAY[:, 0] < np.inf], partitioned(FRAME)],
    ids=["uneven", "a deep tree", "unknown sizes", "frame"],
)
def test_local_scheduler_equals_memory(data, expected):
    fit = emkit.fit(MODEL, data, start=START, **STEPS)
    assert_same_fit(fit, expected)
    assert fit.score() == pytest.approx(expected.loglik, rel=1e-12)
    np.testing.assert_array_equal(fit.predict().compute(), expected.predict())


def test_rows_take_dask_extras():
    weights = np.arange(len(X)) % 3
    expected = emkit.fit(MODEL, Rows(X, weights=weights), start=START, **STEPS)
    frame = partitioned(FRAME.assign(w=weights))
    for rows in (
        Rows(ARRAY, weights=weights),
        Rows(ARRAY, weights=da.from_array(weights, 1234)),
        Rows(frame[["a", "b"]], weights=frame["w"]),
    ):
        assert_same_fit(emkit.fit(MODEL, rows, start=START, **STEPS), expected)
    with pytest.raises(DataError, match="partitioned as x is"):
        emkit.fit(MODEL, Rows(frame[["a", "b"]], weights=weights))


def test_predictions_are_lazy(expected):
    reads = []
    watched = ARRAY.map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    resp = expected.predict_proba(watched)
    assert (resp.shape, reads) == ((6000, 3), [])
    np.testing.assert_allclose(resp.compute(), expected.predict_proba(), atol=1e-12)


def test_predictions_become_a_column_of_the_frame(expected):
    frame = partitioned(FRAME)
    frame["cluster"] = expected.predict(frame)
    np.testing.assert_array_equal(frame.compute()["cluster"], expected.predict())


def test_columns_of_many_parquet_files_stay_aligned(expected, tmp_path):
    wide = FRAME.assign(c=0.0, d=0.0, e=0.0, w=np.arange(len(X)) % 3)
    dd.from_pandas(wide, npartitions=8).to_parquet(tmp_path)
    frame, kept = dd.read_parquet(tmp_path), wide[wide.a > 0]
    frame = frame[frame.a > 0]
    fit, loaded = (
        emkit.fit(MODEL, Rows(f[["a", "b"]], weights=f["w"]), start=START, **STEPS)
        for f in (frame, kept)
    )
    assert_same_fit(fit, loaded)
    frame["cluster"] = expected.predict(frame[["a", "b"]])
    np.testing.assert_array_equal(frame.compute()["cluster"], expected.predict(kept[["a", "b"]]))


def test_lazy_batches_are_refused():
    for batches in (partitioned(FRAME).partitions, partitioned(FRAME).to_delayed()):
        with pytest.raises(DataError, match="must be in memory"):
            emkit.fit(MODEL, emkit.Batches(list(batches)))


def test_a_frame_is_imputed_lazily(expected):
    frame = FRAME.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    filled = expected.impute(partitioned(frame)).compute()
    pd.testing.assert_frame_equal(filled, expected.impute(frame))
    rows = Rows(partitioned(frame), weights=partitioned(FRAME)["a"] ** 2)
    np.testing.assert_allclose(expected.impute(rows).compute(), filled)


def test_the_first_bad_row_is_named(expected):
    frame = FRAME.copy()
    frame.iloc[[3999, 4000], 0] = np.inf
    with pytest.raises(DataError, match="column 'a', row 3999 is inf"):
        emkit.fit(MODEL, partitioned(frame))
    with pytest.raises(DataError, match=r"partition 1, .* row 0 is inf"):
        expected.predict(partitioned(frame[3999:4000])).compute()
    with pytest.raises(DataError, match="no rows"):
        emkit.fit(MODEL, ARRAY[:0])


def test_cluster_equals_memory(client, expected):
    assert_same_fit(emkit.fit(MODEL, ARRAY, start=START, **STEPS), expected)
    assert_same_fit(emkit.fit(MODEL, partitioned(FRAME), start=START, **STEPS), expected)


def test_default_fit_on_a_cluster_agrees_within_the_tolerance(client):
    fit = emkit.fit(MODEL, ARRAY, start=emkit.starts.Search(effort=0.1), rng=0)
    assert fit.converged
    assert fit.loglik == pytest.approx(emkit.fit(MODEL, X, start=START).loglik, abs=2e-8)


def test_an_online_fit_reads_from_a_cluster(client):
    options = {"algorithm": emkit.OnlineEM(warm_up=1000), "start": START, "rng": 0}
    weights = np.arange(len(X)) % 3
    rows = Rows(da.from_array(X, (3000, 2)), weights=weights)
    batches = emkit.Batches([Rows(X[i:][:3000], weights=weights[:3000]) for i in (0, 3000)])
    assert_same_fit(emkit.fit(MODEL, rows, **options), emkit.fit(MODEL, batches, **options))


class Failing(TwoMeans):
    """Fails on a worker, and only there."""

    def __init__(self):
        self.home = os.getpid()

    def e_step(self, data, means):
        if os.getpid() != self.home:
            raise RuntimeError("the E-step failed") from KeyError("its cause")
        return super().e_step(data, means)


def test_a_users_model_runs_on_the_workers(client):
    options = STEPS | {"start": np.array([0.0, 3.0])}
    fit, expected = (emkit.fit(TwoMeans(), x[:, 0], **options) for x in (ARRAY, X))
    assert_same_fit(fit, expected)
    np.testing.assert_array_equal(fit.predict().compute(), expected.predict())


def test_an_error_on_a_worker_arrives_with_its_cause(client):
    with pytest.raises(RuntimeError, match="the E-step failed") as caught:
        emkit.fit(Failing(), ARRAY[:, 0], start=np.array([0.0, 3.0]))
    assert isinstance(caught.value.__cause__, KeyError)
    assert_empty(client)  # although the traceback is still alive


def test_the_users_persisted_data_stays(client, expected):
    kept = ARRAY.rechunk((3000, 2)).persist()
    emkit.fit(MODEL, kept, start=START, **STEPS)
    np.testing.assert_array_equal(kept.compute(), X)


def test_killing_a_worker_changes_nothing(client, expected):
    killed = []

    def kill(iterate):
        if iterate.iteration == 2:
            holdings = client.run(lambda dask_worker: (len(dask_worker.data), os.getpid()))
            killed.append(max(holdings.values()))
            os.kill(killed[0][1], signal.SIGKILL)

    assert_same_fit(emkit.fit(MODEL, ARRAY, start=START, callback=kill, **STEPS), expected)
    assert killed[0][0] > 0  # it held partitions
    client.wait_for_workers(2, timeout=60)  # so that the cluster is whole again
