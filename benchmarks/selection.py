"""Choosing a Gaussian mixture by BIC, beside mclust and a scikit-learn loop.

Name a table to run it alone: `sklearn`, `mclust` or `estimator`. The second needs Rscript with
mclust, on the PATH or in the variable RSCRIPT.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from sklearn import datasets
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import emkit
import emkit.sklearn
from benchmarks.common import publish, setting
from emkit.families.gaussian.structures import NAMES
from emkit.sklearn.translation import to_matrices
from tests.reference import cases, matrix

KS = range(1, 10)
FOUR = ("spherical", "diag", "tied", "full")
MCLUST = """
invisible(Mclust(x, G = 2, verbose = FALSE))
seconds <- system.time(best <- Mclust(x, G = 1:9, verbose = FALSE))[["user.self"]]
cat(seconds, best$modelName, best$G, sprintf("%.4f", -best$bic), format(packageVersion("mclust")))
"""


def in_r(script, x):
    """What `script` prints, given mclust and the matrix `x`."""
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        np.savetxt(file.name, x)
        lines = ["suppressMessages(library(mclust))", f"x <- as.matrix(read.table('{file.name}'))"]
        program = "; ".join(lines + script.strip().splitlines())
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", program]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def tables():
    for name, case in cases("model_selection").items():
        yield name.removesuffix("_best_bic"), matrix(case["data"], *case["columns"])
    yield "diabetes", datasets.load_diabetes(scaled=False).data[:, [2, 3, 4, 5, 6, 8]]
    for n, d, k in [(600, 1, 4), (800, 3, 3), (5000, 5, 5), (20_000, 2, 6)]:
        yield f"{k} simulated clusters", simulated(n, d, k)
    yield "8 far-apart blobs", datasets.make_blobs(3000, 10, centers=8, random_state=3)[0]
    yield "breast cancer", datasets.load_breast_cancer().data


def simulated(n, d, k):
    rng = np.random.default_rng(0)
    labels, shapes = rng.integers(k, size=n), rng.normal(size=(k, d, d)) / 2
    noise = (shapes[labels] @ rng.normal(size=(n, d, 1)))[..., 0]
    return 2 * rng.normal(size=(k, d))[labels] + noise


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


def is_spurious(theirs, x):
    """Whether emkit finds a collapsed component or a sliver, one step on from their fit."""
    kind, (k, d) = theirs.covariance_type, theirs.means_.shape
    start = {"weights": theirs.weights_, "means": theirs.means_}
    start["covariances"] = to_matrices(theirs.covariances_, kind, k, d)
    once = emkit.select([emkit.GaussianMixture(k, kind)], x, start=start, tol=0, max_iter=1)
    return once.candidates[0].status in ("degenerate", "doubtful")


def beside_sklearn():
    rows = []
    for name, x in tables():
        (theirs, their_time), (ours, our_time) = timed(loop, x), timed(sweep, x, FOUR)
        bics = np.array([model.bic(x) for model in theirs])
        sound = np.array([not is_spurious(model, x) for model in theirs])
        values = [c.value if c.status != "doubtful" else np.nan for c in ours]
        best, gaps = theirs[bics.argmin()], (bics - values)[sound]
        rows.append(
            [
                f"{name}, {len(x)} x {x.shape[1]}",
                *(f"{our_time:.2f}", f"{their_time:.2f}", f"{their_time / our_time:.1f}"),
                choice(ours),
                f"{best.covariance_type}, {best.n_components}: {bics.min():.2f}",
                f"{np.sum(gaps > 0.01)} / {np.sum(abs(gaps) <= 0.01)} / {np.sum(~(gaps >= -0.01))}",
                f"{np.sum(~sound)}",
            ]
        )
    header = ["data", "emkit, s", "loop, s", "times faster", "emkit's choice: BIC"]
    header += ["loop's choice: BIC", "better / equal / worse", "loop's fit spurious"]
    publish("selection", "sklearn", header, rows, setting("scikit-learn"))


def estimator():
    def best_of(repeats, function, argument):
        return min(timed(function, argument)[1] for _ in range(repeats))

    rows, methods = [], ["predict", "predict_proba", "score_samples", "sample"]
    for n, d, k, kind in [
        (300, 2, 3, "full"),
        (5000, 5, 5, "full"),
        (200_000, 10, 8, "full"),
        (50_000, 32, 8, "diag"),
    ]:
        x, repeats, row = simulated(n, d, k), 3 if n > 5000 else 10, [f"{n} x {d}, {k} {kind}"]
        for n_init, method in [(1, "fit"), (10, "fit"), *((1, name) for name in methods)]:
            if method == "fit":
                options = {"covariance_type": kind, "n_init": n_init, "random_state": 0}
                pair = emkit.sklearn.GaussianMixture(k, **options), GaussianMixture(k, **options)
            ours, theirs = (
                best_of(
                    1 if method == "fit" and n > 5000 else repeats,
                    getattr(mixture, method),
                    n if method == "sample" else x,
                )
                for mixture in pair
            )
            row.append(f"{1e3 * ours:.1f} ({theirs / ours:.2g})")
        rows.append(row)
    header = ["data", "fit", "fit, `n_init=10`", *methods]
    publish("selection", "estimator", header, rows, setting("scikit-learn"))


def beside_mclust():
    rows = []
    for name, x in list(tables())[:4]:
        seconds, structure, k, bic, version = in_r(MCLUST, x).split()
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
    known = {"sklearn": beside_sklearn, "mclust": beside_mclust, "estimator": estimator}
    for name in [name for name in sys.argv if name in known] or known:
        known[name]()
