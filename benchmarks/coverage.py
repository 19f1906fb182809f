"""How often 95% intervals hold the truth, by simulation from known mixtures."""

import numpy as np

import emkit
from benchmarks.common import publish, setting
from emkit import MixtureParams, families, tree
from emkit.report import entries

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
N_ROWS, N_SETS = 500, 1500


def coverage(name):
    model, truth = CASES[name]
    values, hits = tree.flatten(truth), []
    for rng in np.random.default_rng(0).spawn(N_SETS):
        x = model.sample(truth, N_ROWS, rng)[0]
        fit = emkit.fit(model, x, start=emkit.starts.Init(), rng=rng, workers=1)
        low, high = map(tree.flatten, emkit.summary(fit).interval())
        hits.append((low <= values) & (values <= high))
    shares = 100 * np.mean(hits, 0)[[not e.is_mirrored for e in entries(fit.params, None)]]
    noise = 100 * np.sqrt(0.95 * 0.05 / N_SETS)
    return [name, N_SETS, *(f"{v:.1f}" for v in (shares.min(), shares.mean(), shares.max(), noise))]


if __name__ == "__main__":
    header = ["mixture", "data sets", "lowest, %", "mean, %", "highest, %", "simulation error, %"]
    publish("coverage", "information", header, [coverage(name) for name in CASES], setting())
