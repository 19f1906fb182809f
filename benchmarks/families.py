"""Each family's EM iteration and other calls, beside pomegranate and StepMix.

python -m benchmarks.families [small] [large] [calls] [--write]
"""

import contextlib
import sys
import time
import warnings

import numpy as np
import pandas as pd
import torch
from pomegranate import distributions
from pomegranate.gmm import GeneralMixtureModel
from stepmix.stepmix import StepMix
from threadpoolctl import threadpool_limits

import emkit
from benchmarks.common import publish, setting
from emkit import families

K = 5
SIZES = {"small": (1000, 50), "large": (500_000, 2)}  # rows, and iterations timed for a peer
CALLS = ["fit", "predict", "predict, a frame", "predict_proba", "score", "sample"]


def tables(n):
    """For each case: its name, family and data, and how pomegranate and StepMix are told of it."""
    rng = np.random.default_rng(0)
    z = rng.integers(K, size=n)

    def draw(low, high, d):
        return rng.uniform(low, high, (K, d))

    def with_blanks(x):
        return np.where(rng.random(x.shape) < 0.1, np.nan, x)

    rates, shapes, probs = draw(1, 9, 10), draw(2, 9, 10), draw(0.2, 0.8, 40)
    shares = rng.dirichlet([4] * 4, (K, 20))
    bits = 1.0 * (rng.random((n, 40)) < probs[z])
    answers = 1.0 * (rng.random((n, 20, 1)) > shares.cumsum(-1)[z, :, :-1]).sum(-1)
    bernoulli, categorical = (distributions.Bernoulli, probs), (distributions.Categorical, shares)
    counts, waits = 1.0 * rng.poisson(rates[z]), rng.exponential(1 / rates[z])
    amounts = rng.gamma(shapes[z], 1 / rates[z])
    yield "Poisson", families.Poisson(), counts, (distributions.Poisson, rates), None
    yield "Exponential", families.Exponential(), waits, (distributions.Exponential, 1 / rates), None
    yield "Gamma", families.Gamma(), amounts, (distributions.Gamma, shapes, rates), None
    yield "Bernoulli", families.Bernoulli(), bits, bernoulli, "binary"
    yield "Bernoulli, 10% blank", families.Bernoulli(), with_blanks(bits), None, "binary_nan"
    yield "Categorical", families.Categorical(), answers, categorical, "categorical"
    parts = {range(10): families.Gaussian("diag"), range(10, 30): families.Bernoulli()}
    kinds = {"gaussian_diag": 10, "binary": 20}
    described = {kind: {"model": kind, "n_columns": d} for kind, d in kinds.items()}
    mixed = np.hstack([rng.normal(rates[z], 3), bits[:, :20]])
    yield "Gaussian and Bernoulli", families.Product(parts), mixed, None, described


class Stopwatch:
    """Called once an iteration. It ends the fit when it has timed enough of them."""

    def __init__(self, steps):
        self.steps, self.times = steps, []

    def __call__(self, *_):
        self.times.append(time.process_time())
        if len(self.times) > self.steps:
            raise TimeoutError

    def after(self, owner, method):
        original = getattr(owner, method)
        setattr(owner, method, lambda *args, **options: (original(*args, **options), self())[0])


def ours(family, x, watch):
    options = {"algorithm": emkit.EM(), "start": emkit.starts.RandomPartition(), "tol": 0, "rng": 0}
    emkit.fit(emkit.Mixture(family, K), x, workers=1, callback=watch, **options)


def pomegranate(spec, x, watch):
    kind, *fields = spec
    fields = [torch.tensor(field, dtype=torch.float32) for field in fields]
    parts = [kind(*values, check_data=False) for values in zip(*fields, strict=True)]
    model = GeneralMixtureModel(parts, tol=-np.inf, check_data=False)
    watch.after(model, "from_summaries")
    model.fit(tensor(kind, x))


def tensor(kind, x):
    return torch.tensor(x).to(torch.int64 if kind is distributions.Categorical else torch.float32)


def stepmix(measurement, x, watch):
    options = {"verbose": 0, "progress_bar": 0, "random_state": 0, "abs_tol": 0, "rel_tol": 0}
    model = StepMix(K, measurement=measurement, **options)
    watch.after(model, "_m_step")
    model.fit(x)


def per_iteration(fit, spec, x, steps):
    watch = Stopwatch(steps)
    with contextlib.suppress(TimeoutError):
        fit(spec, x, watch)
    return 1e3 * np.median(np.diff(watch.times))


def iterations(size):
    n, steps = SIZES[size]
    lines = []
    for name, family, x, *specs in tables(n):
        own = per_iteration(ours, family, x, 5 * steps)
        peers = [
            spec and per_iteration(peer, spec, x, steps)
            for peer, spec in zip((pomegranate, stepmix), specs, strict=True)
        ]
        times = [f"{ms:.{3 + (ms > 999)}g}" if ms else "" for ms in (own, *peers)]
        lines.append([name, x.shape[1], *times, f"{min(filter(None, peers)) / own:.1f}"])
    header = ["Family", "Columns", "emkit", "pomegranate", "StepMix", "Times the faster peer"]
    publish("families", size, header, lines, setting("pomegranate", "stepmix"))


def timed(function, *arguments):
    """The result, and the least CPU time of as many calls as fit in a tenth of a second."""
    times = []
    while sum(times) < 0.1:
        began = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - began)
    return result, min(times)


def seconds(fit, x, score="score", read=lambda table: table):
    """For each of `CALLS`. `fit` returns an object with the other methods."""
    model, fitting = timed(lambda: fit(read(x)))
    methods = [model.predict, model.predict, model.predict_proba, getattr(model, score)]
    pairs = zip(methods, [x, pd.DataFrame(x), x, x], strict=True)
    others = [timed(lambda f, table: f(read(table)), *pair)[1] for pair in pairs]
    return np.array([fitting, *others, timed(model.sample, len(x))[1]])


def speedups(family, x, spec, measurement):
    """How many times faster each of `CALLS` is than the faster peer's."""
    own = seconds(lambda x: emkit.fit(emkit.Mixture(family, K), x, rng=0, workers=1), x)
    peers = []
    if spec:
        kind = spec[0]

        def fit(x):
            return GeneralMixtureModel([kind() for _ in range(K)], random_state=0).fit(x)

        peers.append(seconds(fit, x, "log_probability", lambda x: tensor(kind, np.asarray(x))))
    if measurement:
        model = StepMix(K, measurement=measurement, verbose=0, progress_bar=0, random_state=0)
        peers.append(seconds(model.fit, x))
    return np.min(peers, 0) / own


def calls():
    lines = [
        [name, f"{n:,}", *(f"{ratio:.1f}" for ratio in speedups(*case))]
        for n in (700, 20_000)
        for name, *case in tables(n)
    ]
    header = ["Family", "Rows", *CALLS]
    publish("families", "calls", header, lines, setting("pomegranate", "stepmix"))


def main():
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.filterwarnings("ignore", module="stepmix")
    for table in [name for name in sys.argv[1:] if name != "--write"] or [*SIZES, "calls"]:
        calls() if table == "calls" else iterations(table)


if __name__ == "__main__":
    main()
