"""Mapped files, online EM, Dask and Spark.

Run `python -m benchmarks.large_data [memory iteration online cluster spark] [--write]`. The files
go in the temporary folder: 1.6 GB at most. `memory` needs Linux, and `spark` needs Java.
"""

import concurrent.futures
import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import threading
import time
import unittest.mock
from pathlib import Path

import numpy as np

import emkit
from benchmarks.common import publish, setting

D = K = 10
MODEL = emkit.GaussianMixture(K)
MEANS = np.random.default_rng(0).normal(0, 2, (K, D))
START = {"means": MEANS + 0.5, "covariances": np.tile(np.eye(D), (K, 1, 1))}
PARTITION = 1_000_000


def draw(n, seed=0, means=MEANS):
    rng = np.random.default_rng([1, seed])
    return means[rng.integers(len(means), size=n)] + rng.standard_normal((n, means.shape[1]))


@contextlib.contextmanager
def mapped(n, dtype, means=MEANS):
    rows = draw(PARTITION, means=means)  # repeated rows cost what new ones do
    d = rows.shape[1]
    with tempfile.TemporaryDirectory() as folder:
        x = np.lib.format.open_memmap(Path(folder, "x.npy"), "w+", dtype, (n, d))
        x.reshape(-1, PARTITION, d)[:] = rows
        yield np.load(x.filename, mmap_mode="r")


@contextlib.contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def partitions(n, size=PARTITION):
    import dask
    import dask.array as da

    parts = (dask.delayed(draw)(size, first) for first in range(0, n, size))
    return da.concatenate([da.from_delayed(part, (size, D), float) for part in parts])


def iteration_time(data, n_iter=3):
    """The median time between callbacks, in seconds."""
    times = []
    options = {"algorithm": emkit.EM(), "start": START, "tol": 0, "max_iter": n_iter, "workers": 2}
    emkit.fit(MODEL, data, callback=lambda _: times.append(time.perf_counter()), **options)
    return float(np.median(np.diff(times)))


def iteration():
    n, times = 20_000_000, {}
    with mapped(n, "f8") as x:
        times["in memory, two threads"] = iteration_time(np.array(x))
        times["mapped, two threads"] = iteration_time(x)
    with mapped(n, "f4") as x:
        times["mapped float32, two threads"] = iteration_time(x)
    with two_workers():
        times["Dask, two worker processes"] = iteration_time(partitions(n))
    base = next(iter(times.values()))
    rows = [[name, f"{t:.2f}", f"{t / base:.2f}"] for name, t in times.items()]
    header = ["20M x 10, k = 10", "seconds an iteration", "against memory"]
    publish("large-data", "iteration", header, rows, setting("dask"))


def anonymous_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 / 1e6


def watched_fit(path, k):
    """Runs in a new process."""
    before = peak = anonymous_megabytes()

    def watch():
        nonlocal peak
        while True:
            peak = max(peak, anonymous_megabytes())
            time.sleep(0.002)

    threading.Thread(target=watch, daemon=True).start()
    began = time.process_time()
    x = np.load(path, mmap_mode="r")
    fit = emkit.fit(emkit.GaussianMixture(k), x, tol=0, max_iter=1, rng=0, workers=2)
    fitted = time.process_time()
    fit.score()
    scoring = time.process_time() - fitted
    return [f"{fitted - began:.1f}", f"{scoring:.1f}", f"{before:.0f}", f"{peak:.0f}"]


def memory():
    rows, spawn = [], multiprocessing.get_context("spawn")
    for millions, d, k in (10, D, K), (10, 2, 3), (100, 2, 3):
        with (
            mapped(millions * 10**6, "f4", MEANS[:k, :d]) as x,
            concurrent.futures.ProcessPoolExecutor(1, spawn) as pool,
        ):
            figures = pool.submit(watched_fit, x.filename, k).result()
        rows.append([f"{millions}M x {d}, k = {k}", *figures])
    header = ["file", "fit, CPU s", "score, CPU s", "MB before", "MB at the peak"]
    publish("large-data", "memory", header, rows, setting())


def online():
    rows, n = [], 10_000_000
    for name, means in [
        ("10 columns, k = 10", MEANS),
        ("10 columns, k = 10, overlapping", MEANS / 3),
        ("1 column, k = 3, overlapping", np.array([[0.0], [1.5], [4.0]])),
    ]:
        x, model = draw(n, means=means), emkit.GaussianMixture(len(means))
        began = time.process_time()
        fit = emkit.fit(model, iter(np.split(x, 1000)), algorithm=emkit.OnlineEM(), rng=0)
        seconds = time.process_time() - began
        truth = {"means": means, "covariances": np.tile(np.eye(x.shape[1]), (len(means), 1, 1))}
        best = emkit.fit(model, x, start=truth, tol=0, max_iter=3)
        rows.append([name, f"{seconds:.1f}", f"{(best.loglik - fit.score(x)) / n:.1e}"])
    header = ["10M rows", "CPU seconds", "gap after one pass"]
    publish("large-data", "online", header, rows, setting())


def cluster():
    import cloudpickle
    from distributed import get_task_stream

    from emkit.execution.large.cluster import Partitions

    with two_workers():
        with get_task_stream() as stream:
            iteration_time(partitions(4 * PARTITION))
        tasks = [task for task in stream.data if "_fold" in str(task["key"])][-8:]
        spans = [s for task in tasks for s in task["startstops"] if s["action"] == "compute"]
        work = np.median([span["stop"] - span["start"] for span in spans])
        few, many = (iteration_time(partitions(100 * n, 100), 5) for n in (2, 200))
    sizes, fold = [], Partitions.fold

    def measured(source, *job):
        result = fold(source, *job)
        sizes.append((len(cloudpickle.dumps(job)), len(cloudpickle.dumps(result))))
        return result

    with unittest.mock.patch.object(Partitions, "fold", measured):
        iteration_time(partitions(1000, 1000), 1)
    (out, back), each = sizes[-1], (many - few) / 198
    low, high = max(10 * work, 1000 * each) + few, 10 * work + 1000 * each + few
    rows = [
        ["E-step on a partition of 1M rows, one core", f"{1e3 * work:.0f} ms"],
        ["an iteration on two tiny partitions", f"{1e3 * few:.0f} ms"],
        ["each further tiny partition", f"{1e3 * each:.1f} ms"],
        ["sent to each worker, an iteration", f"{out / 1e3:.1f} kB"],
        ["returned by each partition, an iteration", f"{back / 1e3:.1f} kB"],
        [
            "**projection**: an iteration on 1,000 partitions, 100 workers",
            f"{low:.1f} to {high:.1f} s",
        ],
        ["**projection**: its traffic", f"{(100 * out + 1000 * back) / 1e6:.1f} MB"],
    ]
    publish("large-data", "cluster", ["10 columns, k = 10", "cost"], rows, setting("dask"))


def spark():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    import pandas as pd
    from pyspark.ml.clustering import GaussianMixture
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    n, columns = 500_000, [f"x{j}" for j in range(D)]
    x = draw(n)
    builder = SparkSession.builder.master("local[2]").config(
        map={
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "3g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
    )
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as session:
        pd.DataFrame(x, columns=columns).to_parquet(Path(folder, "x.parquet"))
        frame = VectorAssembler(inputCols=columns, outputCol="features").transform(
            session.read.parquet(Path(folder, "x.parquet").as_uri())
        )
        frame = frame.select("features").repartition(2).cache()

        def timed(n_iter):
            began = time.perf_counter()
            model = GaussianMixture(k=K, maxIter=n_iter, tol=0, seed=0).fit(frame)
            assert model.summary.numIter == n_iter
            return time.perf_counter() - began

        timed(3)  # fills the cache and warms the JVM up
        theirs = (timed(12) - timed(2)) / 10
    times = {"Spark, local[2]": theirs, "emkit, in memory": iteration_time(x, 10)}
    with two_workers():
        times["emkit, two Dask workers"] = iteration_time(partitions(n, n // 2), 10)
    rows = [[name, f"{1e3 * t:.0f}", f"{theirs / t:.1f}"] for name, t in times.items()]
    header = ["500,000 x 10, k = 10", "ms an iteration", "times faster than Spark"]
    publish("large-data", "spark", header, rows, setting("pyspark", "dask"))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (memory, iteration, online, cluster, spark)}
    for name in [name for name in sys.argv[1:] if name != "--write"] or tables:
        tables[name]()
