"""Milliseconds per EM iteration for each family, beside pomegranate and StepMix.

python -m benchmarks.families [small] [large] [--write]
"""

import os
import sys
import warnings

import numpy as np
import torch
from pomegranate import distributions
from pomegranate.gmm import GeneralMixtureModel
from stepmix.stepmix import StepMix
from threadpoolctl import threadpool_limits

import emkit
from benchmarks.common import best_time, publish, setting
from emkit import families

K = 5
SIZES = {"small": (1000, 30, 5), "large": (500_000, 4, 1)}  # rows, a peer's iterations, repeats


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
    holed = with_blanks(answers)
    yield "Categorical, 10% blank", families.Categorical(), holed, None, "categorical_nan"
    parts = {range(10): families.Gaussian("diag"), range(10, 30): families.Bernoulli()}
    kinds = {"gaussian_diag": 10, "binary": 20}
    described = {kind: {"model": kind, "n_columns": d} for kind, d in kinds.items()}
    mixed = np.hstack([rng.normal(rates[z], 3), bits[:, :20]])
    yield "Gaussian and Bernoulli", families.Product(parts), mixed, None, described


def ours(family, x):
    model = emkit.Mixture(family, K)
    start = emkit.fit(model, x, start=emkit.starts.RandomPartition(), tol=0, max_iter=0, rng=0)
    return lambda n: (
        emkit.fit(model, x, algorithm=emkit.EM(), start=start, tol=0, max_iter=n).n_iter
    )


def pomegranate(spec, x):
    kind, *fields = spec
    table = torch.tensor(
        x, dtype=torch.int64 if kind is distributions.Categorical else torch.float32
    )

    def run(n):
        parts = [
            kind(
                *(torch.tensor(field[j], dtype=torch.float32) for field in fields), check_data=False
            )
            for j in range(K)
        ]
        GeneralMixtureModel(parts, max_iter=n, tol=-np.inf, check_data=False).fit(table)
        return n

    return run


def stepmix(measurement, x):
    quiet = {"verbose": 0, "progress_bar": 0, "random_state": 0, "abs_tol": 0, "rel_tol": 0}
    return lambda n: StepMix(K, measurement=measurement, max_iter=n, **quiet).fit(x).n_iter_


def per_iteration(run, steps, repeat):
    """A long fit less a short one, which leaves out the setting up."""
    done = []
    short, long = (best_time(lambda n=n: done.append(run(n)), repeat) for n in (1, 1 + steps))
    return 1e3 * (long - short) / (done[-1] - done[0])


def main():
    warnings.simplefilter("ignore")  # StepMix warns that it has not converged
    for size in [size for size in SIZES if size in sys.argv] or SIZES:
        n, steps, repeat = SIZES[size]
        lines = []
        threads = 1 if size == "small" else os.cpu_count()  # more only slow the peers on few rows
        torch.set_num_threads(threads)
        threadpool_limits(threads)
        for name, family, x, *specs in tables(n):
            own = per_iteration(ours(family, x), 5 * steps, repeat)
            peers = [
                spec and per_iteration(peer(spec, x), steps, repeat)
                for peer, spec in zip((pomegranate, stepmix), specs, strict=True)
            ]
            times = [f"{time:.3g}" if time else "" for time in (own, *peers)]
            lines.append([name, x.shape[1], *times, f"{min(filter(None, peers)) / own:.1f}"])
        header = ["Family", "Columns", "emkit", "pomegranate", "StepMix", "Times the faster peer"]
        publish("families", size, header, lines, setting("pomegranate", "stepmix"))


if __name__ == "__main__":
    main()
