"""Time and memory at about ten times the usual size.

Run `python -m benchmarks.limits [--write]`, on Linux. Each case has a process of its own.
"""

import concurrent.futures
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np

import emkit
from benchmarks.common import publish, setting


def ten_steps(model, n, d, k):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d)) + 4 * rng.normal(size=(k, d))[rng.integers(k, size=n)]
    options = {"algorithm": emkit.EM(), "tol": 0, "max_iter": 10, "workers": 1, "warn": False}
    return emkit.fit(model, x, start=emkit.starts.KMeans(), rng=0, **options)


def mixture(n, d, k, covariance="full"):
    return ten_steps(emkit.GaussianMixture(k, covariance), n, d, k)


def chain(n, k):
    ten_steps(emkit.HiddenMarkov(emkit.families.Gaussian(), k), n, 2, k)


def errors(n, d, k):
    emkit.standard_errors(mixture(n, d, k))


def round_trip(n, d, k):
    with tempfile.TemporaryDirectory() as folder:
        emkit.save(mixture(n, d, k, "diag"), Path(folder, "fit"))
        emkit.load(Path(folder, "fit"))


CASES = {
    "20,000 x 10, k = 100": (mixture, 20_000, 10, 100),
    "5,000 x 300, k = 5": (mixture, 5000, 300, 5),
    "5,000 x 300, k = 50, diagonal, saved and loaded": (round_trip, 5000, 300, 50),
    "10,000 steps, 100 states": (chain, 10_000, 100),
    "2,000 x 14, k = 4, with errors of 479 parameters": (errors, 2000, 14, 4),
}


def measure(case, *sizes):
    began = time.process_time()
    case(*sizes)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return f"{time.process_time() - began:.1f}", f"{int(peak) * 1024 / 1e6:.0f}"


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        rows = [[name, *pool.submit(measure, *case).result()] for name, case in CASES.items()]
    publish("../limits", "sizes", ["case", "CPU seconds", "MB at the peak"], rows, setting())
