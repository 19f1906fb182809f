"""Choosing a Gaussian mixture by BIC, beside mclust and a scikit-learn loop.

Name a table to run it alone: `sklearn` or `mclust`. The second needs Rscript with mclust, on the
PATH or in the variable RSCRIPT.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import emkit
from benchmarks.common import publish, setting
from emkit.families.gaussian.structures import NAMES
from tests.reference import cases, matrix

KS = range(1, 10)
FOUR = ("spherical", "diag", "tied", "full")
MCLUST = """
suppressMessages(library(mclust))
x <- as.matrix(read.table(commandArgs(TRUE)[1]))
invisible(Mclust(x, G = 2, verbose = FALSE))
seconds <- system.time(best <- Mclust(x, G = 1:9, verbose = FALSE))[["user.self"]]
cat(seconds, best$modelName, best$G, sprintf("%.4f", -best$bic), format(packageVersion("mclust")))
"""


def tables():
    for name, case in cases("model_selection").items():
        yield name.removesuffix("_best_bic"), matrix(case["data"], *case["columns"])
    rng = np.random.default_rng(0)
    labels, shapes = rng.integers(5, size=5000), rng.normal(size=(5, 5, 5)) / 2
    noise = (shapes[labels] @ rng.normal(size=(5000, 5, 1)))[..., 0]
    yield "5 simulated clusters", 2 * rng.normal(size=(5, 5))[labels] + noise


def timed(function, *arguments):
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def sweep(x, structures):
    return emkit.select(
        [emkit.GaussianMixture(k, s) for s in structures for k in KS], x, rng=0, workers=1
    )


def choice(selection):
    best = selection.best
    return f"{best.model.family.covariance}, {best.model.k}: {best.bic:.2f}"


def loop(x):
    with warnings.catch_warnings(action="ignore"):
        return [
            GaussianMixture(k, covariance_type=s, n_init=10, random_state=0).fit(x)
            for s in FOUR
            for k in KS
        ]


def beside_sklearn():
    rows = []
    for name, x in tables():
        (theirs, their_time), (ours, our_time) = timed(loop, x), timed(sweep, x, FOUR)
        bics = np.array([model.bic(x) for model in theirs])
        best, gaps = theirs[bics.argmin()], bics - [candidate.value for candidate in ours]
        rows.append(
            [
                f"{name}, {len(x)} x {x.shape[1]}",
                *(f"{our_time:.2f}", f"{their_time:.2f}", f"{their_time / our_time:.1f}"),
                choice(ours),
                f"{best.covariance_type}, {best.n_components}: {bics.min():.2f}",
                f"{np.sum(gaps > 0.01)} / {np.sum(abs(gaps) <= 0.01)} / {np.sum(~(gaps >= -0.01))}",
            ]
        )
    header = ["data", "emkit, s", "loop, s", "times faster", "emkit's choice: BIC"]
    header += ["loop's choice: BIC", "candidates better / equal / worse"]
    publish("selection", "sklearn", header, rows, setting("scikit-learn"))


def beside_mclust():
    rows = []
    for name, x in list(tables())[:4]:
        with tempfile.NamedTemporaryFile(suffix=".txt") as file:
            np.savetxt(file.name, x)
            command = [
                os.environ.get("RSCRIPT", "Rscript"),
                "-e",
                MCLUST.strip().replace("\n", "; "),
                file.name,
            ]
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        seconds, structure, k, bic, version = output.split()
        ours, our_time = timed(sweep, x, NAMES if x.shape[1] > 1 else "EV")
        rows.append(
            [
                f"{name}, {len(x)} x {x.shape[1]}",
                *(f"{our_time:.2f}", f"{float(seconds):.2f}"),
                *(choice(ours), f"{structure}, {k}: {float(bic):.2f}"),
            ]
        )
    header = ["data", "emkit, s", "mclust, s", "emkit's choice: BIC", "mclust's choice: BIC"]
    publish("selection", "mclust", header, rows, f"{setting()[:-1]}, mclust {version}.")


if __name__ == "__main__":
    threadpool_limits(1)  # on data this small, threads only slow the loop down
    sweep(np.arange(50.0), ["full"])  # imports are not part of the time
    known = {"sklearn": beside_sklearn, "mclust": beside_mclust}
    for name in [name for name in sys.argv if name in known] or known:
        known[name]()
