"""Single starts, and the strategies of Biernacki, Celeux and Govaert."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import fcluster, linkage

import emkit
from emkit import GaussianMixture, starts
from tests.plugins import Normals
from tests.reference import FAITHFUL, cases, matrix

BEST = cases("gaussian_mixtures")["faithful_k2_VVV"]["loglik"]
GALAXIES = matrix("galaxies.csv", "velocity")[:, 0]
STANDARD = (FAITHFUL - FAITHFUL.mean(0)) / FAITHFUL.std(0)
SINGLE = [
    starts.Init,
    starts.KMeans,
    starts.Hierarchical,
    starts.RandomPartition,
    starts.RandomPoints,
]
STRATEGIES = [starts.Restarts, starts.ShortRuns, starts.CEMRuns, starts.SEMMean, starts.SEMMax]


def unfinished(start, k=3):
    return emkit.fit(GaussianMixture(k), FAITHFUL, start=start, tol=0, max_iter=0, rng=0)


@pytest.mark.parametrize("start", [c() for c in SINGLE] + [c(2, 80) for c in STRATEGIES], ids=repr)
def test_every_start_leads_to_the_maximum_in_the_standard_order(start):
    fit = emkit.fit(GaussianMixture(2), FAITHFUL, start=start, rng=1)
    assert fit.loglik == pytest.approx(BEST, abs=1e-7)
    assert_allclose(fit.params.components.means[:, 0], [2.04, 4.29], atol=0.01)


def test_partition_is_one_m_step_and_keeps_its_order():
    short = FAITHFUL[:, 0] < 3
    params = unfinished(starts.Partition(short), 2).params
    assert_allclose(params.weights, [1 - short.mean(), short.mean()])
    assert_allclose(params.components.covariances[1], np.cov(FAITHFUL[short].T, bias=True))


@pytest.mark.parametrize("labels", [np.zeros(272), np.arange(272) % 3, np.arange(5) % 2])
def test_partition_refuses_labels_that_do_not_fit(labels):
    with pytest.raises(emkit.DataError, match="labels"):
        unfinished(starts.Partition(labels), 2)


def test_k_means_gives_means_that_are_their_own_groups_centres():
    means = unfinished(starts.KMeans(100)).params.components.means
    centres = (means - FAITHFUL.mean(0)) / FAITHFUL.std(0)
    labels = np.linalg.norm(STANDARD[:, None] - centres, axis=2).argmin(1)
    assert_allclose(means, [FAITHFUL[labels == j].mean(0) for j in range(3)])


def test_hierarchical_cuts_scipys_tree():
    sizes = np.bincount(fcluster(linkage(STANDARD, "ward"), 3, "maxclust"))[1:]
    assert_allclose(np.sort(unfinished(starts.Hierarchical()).params.weights) * 272, np.sort(sizes))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("x", [1, 4])
def test_a_strategy_repeats_within_its_budget(strategy, x):
    fit = unfinished(strategy(x, budget=100))
    assert 50 <= fit.n_passes <= 100
    assert sum(optimum.hits for optimum in fit.optima) == x


def test_restarts_list_the_distinct_optima_and_their_hits():
    fit = emkit.fit(GaussianMixture(3), GALAXIES, start=starts.Restarts(20), rng=0)
    assert fit.optima[0].loglik == fit.loglik == pytest.approx(-203.179, abs=1e-3)
    assert 1 < len(fit.optima) < 10
    assert sum(optimum.hits for optimum in fit.optima) == 20


def test_strategies_compose():
    nested = starts.ShortRuns(2, 100, start=starts.KMeans())
    fit = emkit.fit(GaussianMixture(2), FAITHFUL, start=nested, algorithm=emkit.Annealed(), rng=0)
    assert fit.loglik == pytest.approx(BEST, abs=1e-7)


class FailsOnce(Normals):
    def __init__(self, error):
        super().__init__()
        self.error, self.calls = error, 0

    def m_step(self, stats, params):
        self.calls += 1
        if self.calls == 3:
            raise self.error
        return super().m_step(stats, params)


@pytest.mark.parametrize("start", [None, starts.Restarts(3, 90), starts.ShortRuns(1, 90)], ids=repr)
def test_a_search_survives_a_collapse_but_not_a_bug(start):
    x = FAITHFUL[:, 1]
    assert emkit.fit(FailsOnce(emkit.DegenerateError("collapsed")), x, start=start, rng=0).converged
    for bug in ZeroDivisionError, ValueError, np.linalg.LinAlgError:
        with pytest.raises(bug):
            emkit.fit(FailsOnce(bug()), x, start=start, rng=0)
