"""Beside hmmlearn: python -m benchmarks.hidden_markov [table ...] [--write]."""

import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
from hmmlearn import hmm

import emkit
from benchmarks.common import best_time, publish, setting
from emkit import families
from tests import reference

PAGE = "hidden-markov"
SLOW = {"gap": 0.1, "stay": 0.999}


def simulate(k, n, rng, gap=2.0, stay=0.9):
    """Unit normals whose means are `gap` apart, in regimes that are redrawn at rate 1 - stay."""
    redrawn = np.cumsum(rng.random(n) > stay)
    return gap * rng.integers(k, size=n + 1)[redrawn, None] + rng.standard_normal((n, 1))


def rivals(k, gap=2.0, stay=0.9):
    """Our model and start, and a function that makes hmmlearn's model at the same start."""
    start = {
        "initial": np.full(k, 1 / k),
        "transition": stay * np.eye(k) + (1 - stay) / k,
        "means": gap * (np.arange(k)[:, None] + 0.2),
        "covariances": np.full((k, 1), 1.5),
    }

    def peer(n_iter):
        options = {"covars_prior": 0, "tol": -np.inf, "init_params": "", "n_iter": n_iter}
        model = hmm.GaussianHMM(k, "diag", implementation="scaling", **options)
        model.startprob_, model.transmat_, model.means_, model.covars_ = start.values()
        return model

    return emkit.HiddenMarkov(families.Gaussian("diag"), k), start, peer


def time_iterations(label, k, lengths, n_iter, **chain):
    x = simulate(k, sum(lengths), np.random.default_rng(0), **chain)
    model, start, peer = rivals(k, **chain)

    def ours(workers=None):
        data = emkit.Sequences(x, lengths=lengths)
        options = {"algorithm": emkit.EM(), "tol": 0, "max_iter": n_iter - 1, "warn": False}
        return emkit.fit(model, data, start=start, workers=workers, **options)

    def theirs():
        return peer(n_iter).fit(x, lengths)

    began = time.perf_counter()
    history = theirs().monitor_.history
    first = time.perf_counter() - began
    np.testing.assert_allclose(ours().loglik, history[-1], rtol=1e-9)
    repeat = 2 if first > 0.5 else 9
    slow = min(first, best_time(theirs, repeat - 1))
    times = [best_time(ours, repeat), best_time(lambda: ours(1), repeat), slow]
    return [
        label,
        k,
        *(f"{float(f'{1e3 * t / n_iter:.3g}'):g}" for t in times),
        f"{slow / times[0]:.1f}",
    ]


def iterations(name, rows):
    header = ["data", "k", "emkit, ms", "on one thread", "hmmlearn, ms", "speed-up"]
    publish(PAGE, name, header, rows, setting("hmmlearn"))


def long():
    rows = [time_iterations("1M steps", k, [10**6], 4) for k in (2, 4, 8, 16)]
    rows += [time_iterations("1M steps, slow to forget", k, [10**6], 4, **SLOW) for k in (2, 4, 8)]
    iterations("long", rows)


def short():
    lengths = np.random.default_rng(0).integers(5, 36, 5000).tolist()
    rows = [time_iterations("5,000 sequences of 5 to 35", k, lengths, 5) for k in (2, 4, 8)]
    lengths = np.random.default_rng(0).integers(20, 81, 2000).tolist()
    rows += [time_iterations("2,000 sequences of 20 to 80", 8, lengths, 5)]
    rows += [time_iterations("2,000 sequences of 50", k, [50] * 2000, 5) for k in (4, 8)]
    rows += [time_iterations("300 steps", k, [300], 200) for k in (2, 4, 8, 16)]
    rows += [time_iterations(f"{n:,} steps", 4, [n], 20) for n in (3000, 10_000, 100_000)]
    iterations("short", rows)


def viterbi():
    rows = []
    cases = [("1M steps", k, 10**6, {}) for k in (2, 4, 8, 16)]
    cases += [("1M steps, slow to forget", 4, 10**6, SLOW), ("10,000 steps", 4, 10**4, {})]
    for label, k, n, chain in cases:
        x = simulate(k, n, np.random.default_rng(0), **chain)
        model, start, peer = rivals(k, **chain)
        fit, other = emkit.fit(model, x[:9999], start=start, tol=0, max_iter=0), peer(1)
        np.testing.assert_array_equal(fit.predict(x), other.predict(x))
        ours, theirs = (best_time(lambda m=m, x=x: m.predict(x)) for m in (fit, other))
        rows.append([label, k, f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.1f}"])
    publish(PAGE, "viterbi", ["data", "k", "emkit, ms", "hmmlearn, ms", "speed-up"], rows)


def call_pairs(k, lengths):
    """For each call, our function and hmmlearn's."""
    x = simulate(k, sum(lengths), np.random.default_rng(1))
    model, start, peer = rivals(k)
    fit, other = emkit.fit(model, x[:9999], start=start, tol=0, max_iter=0), peer(1)

    def pair(name, data):
        ours, theirs = getattr(fit, name), getattr(other, name)
        return lambda: ours(emkit.Sequences(data, lengths=lengths)), lambda: theirs(data, lengths)

    for name in "predict", "predict_proba", "score":
        yield f"`{name}`", *pair(name, x)
    yield "`score`, a frame", *pair("score", pd.DataFrame(x))
    n = min(len(x), 5000)
    yield "`sample`, up to 5,000 steps", lambda: fit.sample(n), lambda: other.sample(n)


def calls():
    shapes = {"250 steps": (3, [250]), "400,000 steps": (5, [400_000])}
    shapes["1,500 sequences of 10 to 70"] = 6, np.random.default_rng(1).integers(10, 71, 1500)
    header, rows = ["call"], {}
    for name, (k, lengths) in shapes.items():
        header += [f"{name}, k = {k}: ms", "speed-up"]
        for label, *pair in call_pairs(k, lengths):
            ours, theirs = (best_time(call, 30 if sum(lengths) < 1000 else 3) for call in pair)
            rows.setdefault(label, []).extend([f"{1e3 * ours:.3g}", f"{theirs / ours:.2g}"])
    publish(PAGE, "calls", header, [[label, *cells] for label, cells in rows.items()])


def best_of_30(family, k, x):
    """hmmlearn's best log-likelihood, leaving out fits in which a state has collapsed."""
    best = -np.inf
    for seed in range(30):
        options = {"random_state": seed, "n_iter": 500, "tol": 1e-4, "implementation": "scaling"}
        gaussian = isinstance(family, families.Gaussian)
        kind = hmm.PoissonHMM if isinstance(family, families.Poisson) else hmm.CategoricalHMM
        model = hmm.GaussianHMM(k, "full", **options) if gaussian else kind(k, **options)
        try:
            loglik = model.fit(x).score(x)
        except ValueError:  # it underflowed, or a state emptied
            continue
        if not gaussian or np.linalg.eigvalsh(model.covars_).min() > 1e-3 * x.var(0).min():
            best = max(best, loglik)
    return best


def search():
    geyser, gaussian = reference.matrix("geyser.csv", "waiting"), families.Gaussian()
    heat = reference.matrix("airquality.csv", "temp").astype(int)
    problems = [
        *(("geyser", gaussian, k, geyser) for k in (2, 3, 4)),
        ("geyser in thirds", families.Categorical(), 3, np.digitize(geyser, [65, 81])),
        ("nile", gaussian, 2, reference.matrix("nile.csv", "flow")),
        ("faithful", gaussian, 3, reference.FAITHFUL),
        ("temperatures, Poisson", families.Poisson(), 3, heat),
        *(("S&P 500", gaussian, k, reference.matrix("sp500.csv", "ret")) for k in (2, 3)),
    ]
    rows = []
    for name, family, k, x in problems:
        began = time.perf_counter()
        fits = [emkit.fit(emkit.HiddenMarkov(family, k), x, rng=seed) for seed in range(3)]
        middle = time.perf_counter()
        best = best_of_30(family, k, x)
        ours, theirs = (middle - began) / 3, time.perf_counter() - middle
        worst = min(fit.loglik for fit in fits)
        rows.append([name, k, f"{worst:.3f}", f"{best:.3f}", f"{ours:.2f}", f"{theirs:.2f}"])
    header = ["data", "k", "emkit, worst of 3 seeds", "hmmlearn, best of 30", "emkit, s"]
    publish(PAGE, "search", [*header, "hmmlearn, s"], rows)


if __name__ == "__main__":
    logging.disable()  # hmmlearn logs every step that rounding lowers
    warnings.filterwarnings("ignore", module="hmmlearn|sklearn")
    tables = [long, short, viterbi, calls, search]
    for table in [table for table in tables if table.__name__ in sys.argv] or tables:
        table()
