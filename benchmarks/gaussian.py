"""One EM iteration of a Gaussian mixture, beside scikit-learn, pomegranate and gmmx.

python -m benchmarks.gaussian [speed] [memory] [--write]
"""

import collections
import itertools
import os
import sys
import tracemalloc
import warnings

import numpy as np

import emkit
from benchmarks.common import best_time, publish, setting

SHAPES = [  # rows, columns, components, covariance
    (1_000_000, 1, 2, "full"),
    (1_000_000, 2, 5, "full"),
    (200_000, 10, 10, "full"),
    (200_000, 32, 32, "diag"),
    (50_000, 32, 16, "full"),
    (20_000, 128, 8, "full"),
    (10_000, 1, 3, "full"),
    (10_000, 5, 4, "full"),
    (30_000, 3, 8, "full"),
    (100_000, 6, 3, "full"),
    (500_000, 4, 6, "full"),
    (20_000, 20, 5, "full"),
    (10_000, 48, 4, "full"),
    (50_000, 16, 8, "diag"),
    (15_000, 64, 6, "full"),
    (10_000, 100, 3, "full"),
]
TINY = (272, 2, 2, "full")

# With XLA's default scheduler, gmmx deadlocks on two cores at 128 columns.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_enable_concurrency_optimized_scheduler=false")


def problem(n, d, k, spread=2.0):
    """Overlapping clusters, and a start near them."""
    rng = np.random.default_rng(0)
    centres = spread * rng.normal(size=(k, d)) / d**0.5
    x = centres[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    return x, centres + 0.3 * rng.normal(size=(k, d)) / d**0.5


def ours(x, means, covariance, n_iter):
    k, d = means.shape
    start = {"weights": np.full(k, 1 / k), "means": means, "covariances": [np.eye(d)] * k}
    model = emkit.GaussianMixture(k, covariance)
    fit = emkit.fit(model, x, algorithm=emkit.EM(), start=start, tol=0, max_iter=n_iter)
    return lambda: fit.loglik


def scikit_learn(x, means, covariance, n_iter):
    from sklearn.mixture import GaussianMixture

    k, d = means.shape
    model = GaussianMixture(
        k,
        covariance_type=covariance,
        tol=0,
        reg_covar=0,
        max_iter=n_iter,
        init_params="random_from_data",
        weights_init=np.full(k, 1 / k),
        means_init=means,
        precisions_init=np.ones((k, d)) if covariance == "diag" else np.array([np.eye(d)] * k),
    ).fit(x)
    return lambda: model.score(x) * len(x)


def pomegranate(x, means, covariance, n_iter):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    k, d = means.shape
    x, spread = torch.from_numpy(x), np.ones(d) if covariance == "diag" else np.eye(d)
    parts = [Normal(torch.tensor(m), torch.tensor(spread), covariance) for m in means]
    model = GeneralMixtureModel(parts, torch.full((k,), 1 / k, dtype=torch.float64)).double()
    for _ in range(n_iter):  # its own loop, less the stopping rule
        model.summarize(x)
        model.from_summaries()
    return lambda: float(model.log_probability(x).sum())


def gmmx(x, means, covariance, n_iter):
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    k, d = means.shape
    spread = np.ones((k, d)) if covariance == "diag" else np.array([np.eye(d)] * k)
    start = GaussianMixtureModelJax.from_squeezed(means, spread, np.full(k, 1 / k), covariance)
    result = EMFitter(max_iter=n_iter, tol=-1.0, reg_covar=0.0).fit(x, start)
    assert jax.block_until_ready(result).n_iter == n_iter


def per_iteration(libraries, *arguments, seconds=0.15):
    """Milliseconds, as the difference of a long and a short fit, so that set-up does not count.

    The libraries take turns, three times, so that a slow spell of the machine spares none.
    """

    def time(library, n_iter):
        return best_time(lambda: library(*arguments, n_iter), 1)

    extras, times = {}, collections.defaultdict(list)
    for library in libraries:
        first = time(library, 1)  # it also imports and compiles
        first = first if first > 5 else time(library, 1)
        extras[library] = 1 if first > 5 else int(np.clip(3 * seconds / first, 3, 400))
    time(gmmx, 1 + extras[gmmx])
    for turn, library in itertools.product(range(3), libraries):
        if not turn or extras[library] > 1:
            times[library].append([time(library, n) for n in (1, 1 + extras[library])])
    return [1e3 * np.diff(np.min(times[f], 0)).item() / extras[f] for f in libraries]


def speed():
    rows, ratios = [], []
    for n, d, k, covariance in [*SHAPES, TINY]:
        arguments = (*problem(n, d, k), covariance)
        logliks = [library(*arguments, 2)() for library in (ours, scikit_learn, pomegranate)]
        np.testing.assert_allclose(logliks[1], logliks[0], rtol=1e-10)
        np.testing.assert_allclose(logliks[2], logliks[0], rtol=1e-6)  # it keeps some float32
        times = per_iteration([ours, scikit_learn, pomegranate, gmmx], *arguments)
        ratios.append(min(times[1:3]) / times[0])
        shape = f"{n:,} x {d}, {k}" + ", diagonal" * (covariance == "diag")
        rows.append([shape, *(f"{t:.3g}" if t < 1e3 else f"{t:.0f}" for t in times)])
        rows[-1].append(f"{ratios[-1]:.1f}")
        print(rows[-1], file=sys.stderr, flush=True)
    header = ["rows x columns, k", "emkit", "scikit-learn", "pomegranate", "gmmx", "times faster"]
    mean = np.exp(np.mean(np.log(ratios[:-1])))
    note = f"Geometric mean from 10,000 rows up: **{mean:.1f} times**. "
    publish(
        "gaussian", "speed", header, rows, note + setting("scikit-learn", "pomegranate", "gmmx")
    )


def memory():
    x, means = problem(1_000_000, 10, 10)
    rows = []
    for name, run in [
        ("emkit, `EM()` from a start", lambda: ours(x, means, "full", 3)),
        (
            "emkit, the default search and 10 iterations",
            lambda: emkit.fit(emkit.GaussianMixture(10), x, rng=0, max_iter=10, warn=False),
        ),
        ("scikit-learn, from a start", lambda: scikit_learn(x, means, "full", 3)),
    ]:
        tracemalloc.start()
        run()
        rows.append([name, f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"])
        tracemalloc.stop()
    publish("gaussian", "memory", ["1,000,000 x 10, k = 10", "peak MB beyond the input"], rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    for table in [f for f in (speed, memory) if f.__name__ in sys.argv] or (speed, memory):
        table()
