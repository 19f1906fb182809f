"""How often 95% intervals hold the truth, by simulation from known mixtures.

Name a table to run it alone: `information` or `bootstrap`.
"""

import sys

import numpy as np

import emkit
from benchmarks.common import publish, setting
from emkit import MixtureParams, families, tree
from emkit.inference.estimates import entries

CASES = {
    "Gaussian, 1 column": (
        emkit.GaussianMixture(2),
        MixtureParams([0.3, 0.7], families.GaussianParams([[0], [6]], [[[1]], [[2]]])),
    ),
    "Gaussian, 2 columns": (
        emkit.GaussianMixture(2),
        MixtureParams(
            [0.4, 0.6],
            families.GaussianParams(
                [[0, 0], [5, 3]], [[[1, 0.5], [0.5, 1]], [[2, -0.5], [-0.5, 1]]]
            ),
        ),
    ),
    "Poisson": (
        emkit.Mixture(families.Poisson(), 2),
        MixtureParams([0.3, 0.7], families.PoissonParams([2, 12])),
    ),
}
N_ROWS = 500


def coverage(name, n_sets, estimate):
    model, truth = CASES[name]
    values, hits = tree.flatten(truth), []
    for rng in np.random.default_rng(0).spawn(n_sets):
        x = model.sample(truth, N_ROWS, rng)[0]
        fit = emkit.fit(model, x, start=emkit.starts.Init(), rng=rng, workers=1)
        low, high = map(tree.flatten, estimate(fit, rng).interval())
        hits.append((low <= values) & (values <= high))
    shares = 100 * np.mean(hits, 0)[[entry.shown for entry in entries(fit)]]
    noise = 100 * np.sqrt(0.95 * 0.05 / n_sets)
    return [name, n_sets, *(f"{v:.1f}" for v in (shares.min(), shares.mean(), shares.max(), noise))]


def by_information():
    return [coverage(name, 1500, lambda fit, rng: emkit.summary(fit)) for name in CASES]


def by_bootstrap():
    def estimate(fit, rng):
        return emkit.bootstrap(fit, n_replicates=79, rng=rng)

    return [coverage("Gaussian, 1 column", 600, estimate)]


if __name__ == "__main__":
    header = ["mixture", "data sets", "lowest, %", "mean, %", "highest, %", "simulation error, %"]
    known = {"information": by_information, "bootstrap": by_bootstrap}
    for name in [name for name in sys.argv if name in known] or known:
        publish("coverage", name, header, known[name](), setting())
