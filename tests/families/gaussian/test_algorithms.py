"""Every algorithm and every start, on each kind of Gaussian and t mixture."""

import numpy as np
import pytest

import emkit
from emkit import Mixture, starts
from emkit.families import Gaussian
from emkit.families.gaussian.structures import NAMES
from emkit.families.student_t import StudentT
from tests.families.gaussian.cases import IRIS, SPECIES, blanked

# Setosa and virginica: any working method separates them, under any structure.
X, TRUTH = IRIS[SPECIES != 1], np.repeat([0, 1], 50)
GAPPY = np.vstack([blanked(X, 0.1), np.full(4, np.nan)])
KINDS = {name: (Gaussian(name), X) for name in NAMES} | {
    "missing": (Gaussian(), GAPPY),
    "missing-diagonal": (Gaussian("diag"), GAPPY),
    "prior": (Gaussian(prior=True), X),
    "fixed": (Gaussian(fixed={"covariances": 0.2}), X),
    "t": (StudentT(df="shared"), GAPPY),
}
ALGORITHMS = [
    emkit.EM(),
    emkit.Anderson(),
    emkit.Squarem(),
    emkit.CEM(),
    emkit.SEM(n_iter=25),
    emkit.SAEM(n_iter=25),
    emkit.Annealed(stages=2, n_iter=4),
    emkit.algorithms.OnlineEM(),
]
STARTS = [
    starts.Init(),
    starts.KMeans(),
    starts.Hierarchical(),
    starts.RandomPoints(),
    *(
        kind(budget=60)
        for kind in (
            starts.Restarts,
            starts.ShortRuns,
            starts.CEMRuns,
            starts.SEMMean,
            starts.SEMMax,
        )
    ),
]


def assert_separates(fit):
    assert fit.status != "degenerate"
    fit.model.admit(fit.problem().data, fit.params)  # it has its structure
    assert abs((fit.predict()[:100] == TRUTH).mean() - 0.5) >= 0.48


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda a: type(a).__name__)
def test_every_algorithm_separates_two_species(kind, algorithm):
    family, x = KINDS[kind]
    start = starts.Partition((np.arange(len(x)) >= 60).astype(int))
    assert_separates(
        emkit.fit(Mixture(family, 2), x, start=start, algorithm=algorithm, rng=0, warn=False)
    )


@pytest.mark.parametrize("kind", ["EVI", "VEE", "VVE", "EEV", *list(KINDS)[len(NAMES) :]])
@pytest.mark.parametrize("start", STARTS, ids=lambda s: type(s).__name__)
def test_informed_starts_separate_two_species(kind, start):
    family, x = KINDS[kind]
    assert_separates(emkit.fit(Mixture(family, 2), x, start=start, rng=0))


@pytest.mark.parametrize("kind", KINDS)
def test_a_random_partition_climbs_to_some_optimum(kind):
    family, x = KINDS[kind]
    fit = emkit.fit(Mixture(family, 2), x, start=starts.RandomPartition(), rng=0)
    assert fit.converged
    assert fit.loglik > fit.trace.loglik[0] + 1
