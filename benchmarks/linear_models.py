"""Factor analysis and state-space models, beside scikit-learn, pykalman and statsmodels.

python -m benchmarks.linear_models [table ...] [--write]
"""

import functools
import sys
import timeit
import warnings
from time import process_time

import numpy as np
import pandas as pd
from pykalman import KalmanFilter
from sklearn.datasets import load_diabetes, load_iris
from sklearn.decomposition import FactorAnalysis
from statsmodels.tsa.api import DynamicFactor, UnobservedComponents
from threadpoolctl import threadpool_limits

import emkit
from benchmarks.common import publish, setting

PAGE = "linear-models"


def cpu_time(function, repeat=3):
    """The least processor time of `repeat` calls, in seconds."""
    return min(timeit.repeat(function, timer=process_time, repeat=repeat, number=1))


def table(n, d, q):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n, q)) @ rng.normal(size=(q, d))
    return signal + rng.normal(size=(n, d)) * rng.uniform(0.5, 1.5, d)


def series(n, k, d, missing=0.0):
    """A simulated series with some of its steps blank, and a start that is not the truth."""
    rng = np.random.default_rng(0)
    start = emkit.StateSpaceParams(
        transition=0.5 * np.eye(k),
        drift=np.zeros(k),
        transition_covariance=np.eye(k),
        observation=rng.normal(size=(d, k)),
        offset=np.zeros(d),
        observation_covariance=np.eye(d),
        initial_mean=np.zeros(k),
        initial_covariance=np.eye(k),
    )
    rotation = np.linalg.qr(rng.normal(size=(k, k)))[0]
    truth = emkit.StateSpaceParams(
        **emkit.tree.named_leaves(start) | {"transition": 0.9 * rotation}
    )
    y = emkit.LinearStateSpace(k).sample(truth, n, rng)[0]
    y[rng.random(n) < missing] = np.nan
    return y, start


def factors():
    rows = []
    for n, d, q, fitted in [
        (1000, 20, 3, 3),
        (1000, 20, 5, 5),
        (100_000, 100, 10, 10),
        (400, 4000, 10, 10),
        (1000, 20, 5, 3),
        (1000, 20, 3, 5),
        (2000, 200, 5, 7),
    ]:
        x, repeat = table(n, d, q), 15 if n * d < 1e5 else 1
        ours = functools.partial(
            emkit.fit, emkit.FactorAnalysis(fitted), x, rng=0, workers=1, warn=False
        )
        loglik, seconds = ours().loglik, cpu_time(ours, max(repeat, 3))
        cells = [f"{n:,} x {d:,}", q, fitted, f"{1e3 * seconds:.1f}"]
        best = -np.inf
        for method in ("randomized", "lapack"):
            if method == "lapack" and n > 10_000:  # three times slower than the default there
                cells.append("not run")
                continue
            theirs = FactorAnalysis(fitted, svd_method=method)
            time = cpu_time(functools.partial(theirs.fit, x), repeat)
            cells.append(f"{1e3 * time:.1f} ({time / seconds:.2g}x)")
            best = max(best, theirs.loglike_[-1])
        rows.append([*cells, f"{loglik - best:.2g}"])
    header = ["rows x columns", "true q", "fitted q", "emkit, ms", "scikit-learn, ms"]
    header += ['with `svd_method="lapack"`, ms', "emkit is higher by, nats"]
    publish(PAGE, "factors", header, rows, setting("scikit-learn"))


def compare(name, cases, peer):
    """A table from {case: {call: (ours, theirs)}}."""
    rows = {}
    for pairs in cases.values():
        for call, pair in pairs.items():
            ours, theirs = (cpu_time(function, 1 if "fit" in call else 9) for function in pair)
            rows.setdefault(call, []).extend([f"{1e3 * ours:.3g}", f"{theirs / ours:.2g}"])
    header = [cell for case in cases for cell in (f"{case}: ms", "speed-up")]
    publish(
        PAGE, name, ["call", *header], [[c, *cells] for c, cells in rows.items()], setting(peer)
    )


def factor_calls():
    def pairs(n, d, q):
        x = table(n, d, q)
        fit, peer = emkit.fit(emkit.FactorAnalysis(q), x, workers=1), FactorAnalysis(q).fit(x)
        frame, normal = pd.DataFrame(x), np.random.default_rng(0).multivariate_normal
        return {
            "`predict`": (lambda: fit.predict(x), lambda: peer.transform(x)),
            "`predict`, a frame": (lambda: fit.predict(frame), lambda: peer.transform(frame)),
            "`score`": (lambda: fit.score(x), lambda: peer.score(x)),
            "`sample`": (
                lambda: fit.sample(n),
                lambda: normal(peer.mean_, peer.get_covariance(), n),
            ),
        }

    shapes = [(300, 12, 2), (50_000, 40, 6)]
    cases = {f"{n:,} x {d}, q = {q}": pairs(n, d, q) for n, d, q in shapes}
    compare("factor_calls", cases, "scikit-learn")


def state_space_calls():
    def pairs(model, y, peer):
        def ours():
            return emkit.fit(model, y, rng=0, workers=1)

        def theirs():
            return peer(y).fit(disp=False, maxiter=500, cov_type="none")

        def smoothed():
            return peer(y).smooth(other.params, cov_type="none")

        fit, other = ours(), theirs()
        return {
            "the default fit": (ours, theirs),
            "`score`": (lambda: fit.score(y), lambda: peer(y).loglike(other.params)),
            "`smooth`": (lambda: fit.smooth(y), smoothed),
            "`impute`": (lambda: fit.impute(y), smoothed),
            "`forecast`, 20 steps": (
                lambda: fit.forecast(20, y),
                lambda: peer(y).filter(other.params, cov_type="none").get_forecast(20),
            ),
            "`sample`": (lambda: fit.sample(len(y)), lambda: other.simulate(len(y))),
        }

    prior = {"initial_mean": 0, "initial_covariance": 1e6}
    level = emkit.LinearStateSpace(1, fixed={"transition": 1, "observation": 1, **prior})
    cases, rng = {}, np.random.default_rng(0)
    for n in 150, 20_000:
        y = 0.3 * rng.normal(size=n).cumsum() + rng.normal(size=n)
        cases[f"local level, {n:,} steps"] = pairs(
            level, y, lambda y: UnobservedComponents(y, "llevel")
        )
    model, y = emkit.LinearStateSpace(2, noise="diag"), series(300, 2, 5, 0.1)[0]
    cases["300 x 5 with gaps, k = 2"] = pairs(model, y, lambda y: DynamicFactor(y, 2, 1))
    compare("state_space_calls", cases, "statsmodels")


def kalman():
    rows, steps = [], 5
    for n, k, d, missing in [
        (10_000, 1, 1, 0),
        (10_000, 2, 3, 0),
        (10_000, 2, 3, 0.1),
        (10_000, 8, 10, 0.1),
        (1000, 4, 70, 0),
        (100, 2, 3, 0),
    ]:
        y, start = series(n, k, d, missing)
        model = emkit.LinearStateSpace(k, fixed={"offset": 0})
        ours = functools.partial(emkit.fit, model, y, algorithm=emkit.EM(), start=start, tol=0)
        seconds = cpu_time(functools.partial(ours, max_iter=steps)) / steps
        theirs = KalmanFilter(
            transition_matrices=start.transition,
            observation_matrices=start.observation,
            em_vars=[
                *(
                    f"{part}_{kind}"
                    for part in ("transition", "observation")
                    for kind in ("matrices", "covariance")
                ),
                "initial_state_mean",
                "initial_state_covariance",
            ],
        )
        time = cpu_time(functools.partial(theirs.em, np.ma.masked_invalid(y), n_iter=1), 1)
        # Both must have done the same work.
        np.testing.assert_allclose(
            theirs.transition_matrices, ours(max_iter=1).params.transition, atol=1e-8
        )
        cells = f"{n:,}", k, d, f"{missing:.0%}", f"{1e3 * seconds:.1f}", f"{1e3 * time:.0f}"
        rows.append([*cells, f"{time / seconds:.0f}x"])
    header = ["steps", "states", "outputs", "missing", "emkit, ms", "pykalman, ms", "ratio"]
    publish(PAGE, "kalman", header, rows, setting("pykalman"))


def boundary():
    level = emkit.LinearStateSpace(1, fixed={"transition": 1, "observation": 1})
    problems = {
        "iris, 1 factor": (emkit.FactorAnalysis(1), load_iris().data),
        "diabetes, 3 factors": (emkit.FactorAnalysis(3), load_diabetes().data),
        "white noise, local level": (level, np.random.default_rng(1).normal(size=100)),
    }
    algorithms, rows = [emkit.QuasiNewton(), emkit.Anderson(), emkit.EM()], []
    for name, (model, data) in problems.items():
        options = {"start": emkit.starts.Init(), "rng": 0, "max_iter": 1000, "warn": False}
        fits = [emkit.fit(model, data, algorithm=algorithm, **options) for algorithm in algorithms]
        best = max(fit.loglik for fit in fits)
        rows.append([name, *(f"{fit.n_passes} ({best - fit.loglik:.1g})" for fit in fits)])
    publish(PAGE, "boundary", ["problem", "`QuasiNewton`", "`Anderson`", "`EM`"], rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|statsmodels")
    tables = [factors, factor_calls, kalman, state_space_calls, boundary]
    for run in [t for t in tables if t.__name__ in sys.argv] or tables:
        with threadpool_limits(1):
            run()
