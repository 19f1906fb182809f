"""Standard errors, the bootstrap and saved files, each beside a peer. It needs R with mclust."""

import tempfile
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
from sklearn.mixture import GaussianMixture
from statsmodels.tsa.api import MarkovRegression, UnobservedComponents
from threadpoolctl import threadpool_limits

import emkit
from benchmarks.common import publish, setting
from benchmarks.selection import in_r, simulated

MCLUST = """
fit <- Mclust(x, G = {k}, modelNames = "VVV", verbose = FALSE)
cat(system.time(MclustBootstrap(fit, nboot = {n}, verbose = FALSE))[["user.self"]])
"""


def seconds(function, *arguments, repeats=1, **options):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        function(*arguments, **options)
        times.append(time.process_time() - began)
    return min(times)


def beside_statsmodels(name, model, theirs, y):
    """Their errors come from a numerical Hessian of the log-likelihood."""
    fit = emkit.fit(model, y, rng=0, workers=1)
    with warnings.catch_warnings(action="ignore"):
        params = theirs.fit(disp=False, return_params=True)
        peer = seconds(lambda: theirs.smooth(params, cov_type="approx").bse, repeats=2)
    return f"`summary`, {name}", seconds(emkit.summary, fit, repeats=2), "statsmodels", peer


def errors():
    rng = np.random.default_rng(0)
    for n, k in [(500, 2), (10_000, 3)]:
        y = 3 * np.repeat(rng.integers(k, size=n // 10), 10) + rng.normal(size=n)
        model = emkit.HiddenMarkov(emkit.families.Gaussian(), k)
        theirs = MarkovRegression(y, k, switching_variance=True)
        yield beside_statsmodels(f"chain of {n:,} steps, k = {k}", model, theirs, y)
    for n in (200, 50_000):
        y = rng.normal(size=n).cumsum() + 2 * rng.normal(size=n)
        model = emkit.LinearStateSpace(1, fixed={"transition": 1, "observation": 1})
        theirs = UnobservedComponents(y, "llevel")
        yield beside_statsmodels(f"local level, {n:,} steps", model, theirs, y)


def mixtures(path):
    for n, d, k, n_replicates in [(300, 2, 2, 999), (2000, 4, 3, 200), (50_000, 3, 3, 100)]:
        x, shape = simulated(n, d, k), f"{n:,} x {d}, k = {k}"
        fit = emkit.fit(emkit.GaussianMixture(k), x, rng=0, workers=1)
        ours = seconds(emkit.bootstrap, fit, n_replicates=n_replicates, rng=0)
        peer = float(in_r(MCLUST.format(k=k, n=n_replicates), x))
        yield f"`bootstrap`, {shape}, {n_replicates} times", ours, "mclust", peer
    for d, k in [(2, 2), (100, 20)]:
        x, start = simulated(400 * k, d, k), emkit.starts.KMeans()
        fit = emkit.fit(emkit.GaussianMixture(k), x, start=start, tol=0, max_iter=2, warn=False)
        theirs, shape = GaussianMixture(k, tol=1e9).fit(x), f"{d} columns, k = {k}"
        ours = seconds(emkit.save, fit, path, repeats=5), seconds(emkit.load, path, repeats=5)
        yield f"`save`, {shape}", ours[0], "joblib", seconds(joblib.dump, theirs, path, repeats=5)
        yield f"`load`, {shape}", ours[1], "joblib", seconds(joblib.load, path, repeats=5)


if __name__ == "__main__":
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            [call, f"{1e3 * ours:.1f}", peer, f"{1e3 * theirs:.1f}", f"{theirs / ours:.2g}"]
            for call, ours, peer, theirs in [*errors(), *mixtures(Path(folder, "fit"))]
        ]
    header = ["call", "emkit, ms", "peer", "peer, ms", "times faster"]
    publish("answers", "calls", header, rows, setting("statsmodels", "joblib"))
