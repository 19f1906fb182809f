"""Passes and time with and without acceleration.

python -m benchmarks.acceleration [deaths] [slow] [easy] [--write]
"""

import sys

import attrs
import numpy as np

import emkit
from benchmarks.common import best_time, publish, setting
from emkit import EM, Anderson, GaussianMixture, Mixture, Squarem
from emkit.families import Poisson
from emkit.stopping import ParameterChange
from examples.linkage import COUNTS, Linkage
from tests.reference import FAITHFUL, cases, table

ALGORITHMS = EM(), Squarem(), Anderson()
NAMES = [f"`{type(algorithm).__name__}`" for algorithm in ALGORITHMS]


@attrs.frozen
class Counted:
    """Notes the passes so far at each step of an algorithm."""

    algorithm: object
    passes: list = attrs.Factory(list)

    def steps(self, problem, params, limits):
        for step in self.algorithm.steps(problem, params, limits):
            self.passes.append(problem.n_passes)
            yield step


def deaths():
    case, columns = cases("hasselblad")["death_notices_k2"], table("death_notices.csv")
    model, data = Mixture(Poisson(), 2), emkit.Rows(columns["deaths"], weights=columns["days"])
    rows = []
    for name, algorithm in zip(NAMES, ALGORITHMS, strict=True):
        results = []
        for run in case["acceleration"]["runs"]:
            share, *rates = run["start"]
            start, counted = {"weights": [share, 1 - share], "rates": rates}, Counted(algorithm)
            fit = emkit.fit(model, data, algorithm=counted, start=start)
            near = counted.passes[np.argmax(fit.trace.loglik > case["loglik"] - 1e-6)]
            strict = emkit.fit(
                model, data, algorithm=algorithm, start=start, tol=ParameterChange(1e-8)
            )
            results.append(
                [near, fit.n_passes, strict.n_passes, case["loglik"] - fit.loglik < 1e-6]
            )
        medians = np.median(results, 0)[:3]
        rows.append([name, *(f"{n:g}" for n in medians), sum(r[3] for r in results)])
    header = ["median passes", "to 1e-6 nat", "to the default stop", "to a step of 1e-8"]
    publish("acceleration", "deaths", [*header, "of 20 at the maximum"], rows)


def normals(rng, n, centres, shares=None):
    centres = np.reshape(centres, (len(centres), -1))
    return centres[rng.choice(len(centres), n, p=shares)] + rng.normal(size=(n, centres.shape[1]))


SLOW = {
    "Poisson, rates 2, 4, 7": (
        Mixture(Poisson(), 3),
        lambda r: r.poisson(r.choice([2, 4, 7], 5000)),
    ),
    "1 column, 3:1, 1.5 apart": (
        GaussianMixture(2),
        lambda r: normals(r, 1000, [0, 1.5], [0.75, 0.25]),
    ),
    "1 column, three, 2 apart": (GaussianMixture(3), lambda r: normals(r, 1500, [0, 2, 4])),
    "2 columns, two, 1.5 apart": (
        GaussianMixture(2),
        lambda r: normals(r, 5000, [[0, 0], [1.5, 0]]),
    ),
    "2 columns, three, 2 apart": (
        GaussianMixture(3),
        lambda r: normals(r, 3000, [[0, 0], [2, 0], [1, 1.7]]),
    ),
}
EASY = {
    "linkage": (Linkage(), lambda r: COUNTS),
    "Old Faithful, k = 2": (GaussianMixture(2), lambda r: FAITHFUL),
    "1,000 x 1, 4 apart": (GaussianMixture(2), lambda r: normals(r, 1000, [0, 4])),
    "1,000 x 1, 3 apart": (GaussianMixture(2), lambda r: normals(r, 1000, [0, 3])),
    "Poisson, rates 2, 10": (Mixture(Poisson(), 2), lambda r: r.poisson(r.choice([2, 10], 5000))),
    "50,000 x 3, k = 3": (GaussianMixture(3), lambda r: normals(r, 50_000, 3 * np.eye(3))),
}


def run(model, data, algorithm, seed):
    return emkit.fit(
        model, data, algorithm=algorithm, start=emkit.starts.Init(), rng=seed, warn=False
    )


def slow():
    rows = []
    for name, (model, simulate) in SLOW.items():
        samples = [simulate(np.random.default_rng(seed)) for seed in range(7)]
        passes = np.array([[run(model, x, a, 0).n_passes for a in ALGORITHMS] for x in samples])
        ratio = np.median(passes[:, 0] / passes[:, 2])
        rows.append([name, *(f"{n:g}" for n in np.median(passes, 0)), f"{ratio:.0f}"])
    publish("acceleration", "slow", ["median passes", *NAMES, "`EM` / `Anderson`"], rows)


def easy():
    rows = []
    for name, (model, simulate) in EASY.items():
        data = simulate(np.random.default_rng(0))
        times = [best_time(lambda a=a, m=model, x=data: run(m, x, a, 0), 15) for a in ALGORITHMS]
        passes = run(model, data, EM(), 0).n_passes
        rows.append([name, passes, *(f"{t / times[0]:.2f}" for t in times[1:])])
    header = ["time, as a share of `EM`'s", "`EM`'s passes", *NAMES[1:]]
    publish("acceleration", "easy", header, rows, setting())


if __name__ == "__main__":
    tables = deaths, slow, easy
    for function in [f for f in tables if f.__name__ in sys.argv] or tables:
        function()
