"""Everything else that users call, beside its fastest peer, on a small table and on large ones.

python -m benchmarks.calls [--write]
"""

import os
import subprocess
import sys
import timeit
import warnings

import numpy as np
import pandas as pd
import sklearn.cluster
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture as Sklearn
from statsmodels.tools.numdiff import approx_hess

import emkit
import emkit.sklearn
from benchmarks.common import best_time, publish, setting
from emkit import starts

SIZES = [  # rows, columns, components, covariance
    (700, 3, 3, "full"),
    (300_000, 7, 6, "full"),
    (40_000, 22, 5, "tied"),
    (60_000, 40, 8, "diag"),
]
STEPS = 20


def table(n, d, k, covariance):
    rng = np.random.default_rng(1)
    labels, noise = rng.integers(k, size=n), rng.normal(size=(n, d))
    maps = np.eye(d) + 0.25 * rng.normal(size=(k, d, d))
    maps = {"full": maps, "tied": maps[[0] * k], "diag": maps * np.eye(d)}[covariance]
    for j in range(k):
        noise[labels == j] = noise[labels == j] @ maps[j]
    return noise + 2 * rng.normal(size=(k, d))[labels]


def hessian_errors(fit, x):
    """What a user would write without emkit: a numerical Hessian of SciPy's likelihood."""
    weights, parts = fit.params.weights, fit.params.components
    (k, d), upper = parts.means.shape, np.triu_indices(x.shape[1])

    def loglik(theta):
        shares, each = np.r_[theta[: k - 1], 1 - theta[: k - 1].sum()], theta[k - 1 :]
        logs, matrix = [], np.empty((d, d))
        for row in each.reshape(k, -1):
            matrix[upper] = matrix.T[upper] = row[d:]
            logs.append(multivariate_normal.logpdf(x, row[:d], matrix))
        return logsumexp(logs + np.log(shares)[:, None], 0).sum()

    theta = np.r_[weights[:-1], np.c_[parts.means, parts.covariances[:, *upper]].ravel()]
    return np.linalg.inv(-approx_hess(theta, loglik)).diagonal() ** 0.5


def pairs(x, k, covariance):
    """For each call: its name, the peer's name, and the two functions."""
    model, settings = emkit.GaussianMixture(k, covariance), {"covariance_type": covariance}
    frame, single = pd.DataFrame(x), x.astype(np.float32)
    fit, peer = emkit.fit(model, x, rng=0), Sklearn(k, random_state=0, **settings).fit(x)
    estimator = emkit.sklearn.GaussianMixture(k, random_state=0, **settings).fit(x)

    def ours(data=x, **options):
        return lambda: emkit.fit(model, data, rng=0, warn=False, **options)

    def theirs(data=x, **options):
        return lambda: Sklearn(k, random_state=0, **settings, **options).fit(data)

    yield "the default fit", "`n_init=10`", ours(), theirs(n_init=10)
    yield "the default fit", "its default", ours(), theirs()
    yield "one start", "its default", ours(start=starts.Search(0)), theirs()
    yield "a data frame", "`n_init=10`", ours(frame), theirs(frame, n_init=10)
    yield "float32 input", "`n_init=10`", ours(single), theirs(single, n_init=10)
    steps = theirs(tol=0, max_iter=STEPS, init_params="random_from_data")
    for algorithm in emkit.CEM(), emkit.SEM(STEPS):
        run = ours(algorithm=algorithm, start=starts.RandomPoints(), tol=0, max_iter=STEPS)
        yield f"{STEPS} steps of `{type(algorithm).__name__}`", "as many of EM", run, steps
    kinds = {"KMeans": "kmeans", "RandomPoints": "random_from_data", "RandomPartition": "random"}
    for name, kind in kinds.items():
        run = ours(start=getattr(starts, name)(), max_iter=0)
        yield f"`{name}`", f'`"{kind}"`', run, theirs(init_params=kind, max_iter=0)
    tree = sklearn.cluster.AgglomerativeClustering(k)
    run = ours(start=starts.Hierarchical(), max_iter=0)
    yield "`Hierarchical`", "Ward, as many rows", run, lambda: tree.fit(x[:2000])
    for name in "predict", "predict_proba", "score":
        run, other = getattr(fit, name), getattr(peer, name)
        yield f"`{name}`", "the same", lambda f=run: f(x), lambda f=other: f(x)
    yield "`predict`, a frame", "the same", lambda: fit.predict(frame), lambda: peer.predict(frame)
    yield "`sample`", "the same", lambda: fit.sample(len(x), 0), lambda: peer.sample(len(x))
    yield "estimator's `fit`", "`n_init=10`", lambda: estimator.fit(x), theirs(n_init=10)
    yield "estimator's `predict`", "the same", lambda: estimator.predict(x), lambda: peer.predict(x)
    # A numerical Hessian of the large model would take days.
    narrow = x[:, :2] if len(x) < 10_000 else x[:, 0:1]
    two = emkit.fit(emkit.GaussianMixture(2), narrow, rng=0)
    errors = lambda: emkit.standard_errors(two), lambda: hessian_errors(two, narrow)
    yield "`standard_errors`, k = 2", "statsmodels' Hessian", *errors


def milliseconds(function):
    """The best of a few calls, or one call if it is slow."""
    first = timeit.timeit(function, number=1)
    return 1e3 * min(first, best_time(function, min(30, int(1 / first))) if first < 1 else first)


def importing(statement):
    """With compiled modules at hand, as they are after an installation."""
    command, environment = [sys.executable, "-c", statement], {"PYTHONDONTWRITEBYTECODE": ""}
    return 1e3 * best_time(
        lambda: subprocess.run(command, check=True, env=os.environ | environment), 5
    )


def main():
    rows = {}
    for n, d, k, covariance in SIZES:
        for name, peer, *functions in pairs(table(n, d, k, covariance), k, covariance):
            ours, theirs = map(milliseconds, functions)
            shown = f"{ours:.2g}" if ours < 10 else f"{ours:.0f}"
            rows.setdefault((name, peer), []).append(f"**{theirs / ours:.1f}** ({shown})")
    header = ["call", "scikit-learn's", *("{:,} x {}, k = {}, {}".format(*size) for size in SIZES)]
    bare, ours, theirs = map(importing, ["import numpy", "import emkit", "import sklearn.mixture"])
    note = (
        f"Beyond NumPy's own, `import emkit` takes {ours - bare:.0f} ms, and "
        f"`import sklearn.mixture` {theirs - bare:.0f} ms. {setting('scikit-learn')}"
    )
    publish("calls", "calls", header, [[*key, *cells] for key, cells in rows.items()], note)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    main()
