"""An iteration's cost under each covariance structure, and with missing cells.

python -m benchmarks.structures [structures] [missing] [--write]

The first table needs R's `Rscript` on the path, with mclust.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import emkit
from benchmarks.common import publish, setting
from emkit.families import Gaussian
from emkit.families.gaussian.structures import NAMES
from emkit.families.student_t import StudentT

STEPS = 20
MCLUST = """
suppressMessages(library(mclust))
arguments <- commandArgs(TRUE)
table <- matrix(readBin(arguments[1], "double", 1e7), ncol = 11, byrow = TRUE)
x <- table[, 1:10]
z <- unmap(table[, 11])
cat(format(packageVersion("mclust")), "")
for (name in arguments[-1]) {
  control <- emControl(tol = c(0, sqrt(.Machine$double.eps)), itmax = c(5, 1e6))
  seconds <- system.time(fit <- suppressWarnings(me(x, name, z, control = control)))[[3]]
  cat(seconds / abs(attr(fit, "info")[[1]]), "")
}
"""


def clusters(n, d, k, rng):
    """Overlapping clusters with unrelated covariances, and labels of which a third are wrong."""
    labels = rng.integers(k, size=n)
    x = rng.normal(size=(n, d))
    for j in range(k):
        root = np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
        x[labels == j] = x[labels == j] @ root + 2 * rng.normal(size=d) / np.sqrt(d)
    return x, np.where(rng.random(n) < 1 / 3, rng.integers(k, size=n), labels)


def milliseconds(jobs, labels, k, steps=STEPS):
    """The mean time of an iteration for each (family, x). They take turns, for the best of 3."""

    def once(family, x):
        stamps = []
        emkit.fit(
            emkit.Mixture(family, k),
            x,
            start=emkit.starts.Partition(labels),
            algorithm=emkit.EM(),
            tol=0,
            max_iter=steps,
            callback=lambda _: stamps.append(time.perf_counter()),
        )
        return 1e3 * (stamps[-1] - stamps[0]) / steps

    return np.min([[once(*job) for job in jobs] for _ in range(3)], 0)


def mclust(x, labels):
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "time.R"), Path(folder, "table")
        script.write_text(MCLUST)
        np.column_stack([x, labels]).tofile(table)
        version, *seconds = subprocess.check_output(["Rscript", script, table, *NAMES]).split()
    return version.decode(), 1e3 * np.array(seconds, float)


def structures():
    x, labels = clusters(100_000, 10, 5, np.random.default_rng(0))
    ours = milliseconds([(Gaussian(name), x) for name in NAMES], labels, 5)
    version, theirs = mclust(x, labels)
    rows = [
        [name, f"{a:.1f}", f"{a / ours[-1]:.2f}", f"{b:.0f}", f"{b / a:.1f}"]
        for name, a, b in zip(NAMES, ours, theirs, strict=True)
    ]
    header = ["structure", "emkit, ms", "over VVV", "mclust, ms", "mclust over emkit"]
    publish("structures", "structures", header, rows, f"{setting()} mclust {version}.")


def missing():
    rng, rows = np.random.default_rng(0), []
    for family, n, d, k, share in [
        (Gaussian("full"), 100_000, 10, 5, 0.1),
        (Gaussian("full"), 100_000, 10, 10, 0.1),
        (Gaussian("full"), 100_000, 10, 5, 0.3),
        (Gaussian("full"), 10_000, 50, 5, 0.1),
        (Gaussian("full"), 300, 4, 3, 0.1),
        (Gaussian("diag"), 100_000, 10, 5, 0.1),
        (StudentT(), 100_000, 10, 5, 0.1),
    ]:
        x, labels = clusters(n, d, k, rng)
        blank = rng.random(x.shape) < share
        jobs = [(family, x), (family, np.where(blank, np.nan, x))]
        whole, gappy = milliseconds(jobs, labels, k, 10)
        patterns = len(np.unique(np.packbits(blank, 1), axis=0))
        name = f"{type(family).__name__}, {family.covariance}"
        times = f"{whole:.2f}", f"{gappy:.2f}", f"{gappy / whole:.1f}"
        rows.append([name, f"{n:,} x {d}, {k}", f"{share:.0%}", f"{patterns:,}", *times])
    header = ["family", "size, k", "missing", "patterns", "complete, ms", "missing, ms", "ratio"]
    publish("structures", "missing", header, rows, setting())


if __name__ == "__main__":
    tables = [structures, missing]
    for table in [t for t in tables if t.__name__ in sys.argv] or tables:
        table()
