"""Starts that propose one set of parameters."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.hierarchy import fcluster, linkage

from emkit.data import Rows
from emkit.errors import DataError
from emkit.execution import Problem
from emkit.posteriors.seeding import lloyd, nearest, seed_centres, standardize
from emkit.protocols import Points, require
from emkit.starts.large import from_all_labels
from emkit.starts.protocol import Seed


def sample_of(problem: Problem) -> Problem:
    """Rows enough for any start."""
    return problem.subsample(max(8000, 400 * getattr(problem.model, "k", 1)))


def points_of(problem: Problem) -> Points:
    points = require(problem.model, "points", "A start that groups rows")
    return standardize(points(problem.data))


def from_labels(problem: Problem, labels: NDArray[Any]) -> Any:
    """One M-step on hard labels, shape (n,)."""
    from_resp = require(problem.model, "from_resp", "A start that groups rows")
    return from_resp(problem.data, labels == np.arange(problem.model.k)[:, None])


def from_clusters(problem: Problem, labels: NDArray[Any]) -> Any:
    """The same for groups whose numbers mean nothing. Components that differ in kind, such as a
    cluster and noise, each try each group."""
    model, params = problem.model, from_labels(problem, labels)
    if not hasattr(model, "order") or model.order(problem.data, params) is not None:
        return params
    turns = [from_labels(problem, (labels.astype(int) + j) % model.k) for j in range(1, model.k)]
    return max([params, *turns], key=lambda params: problem.e_step(params).objective)


@attrs.frozen
class Init:
    """The model's own `init`, once."""

    def propose(self, problem: Problem) -> Iterator[Any]:
        yield problem.model.init(problem.data, problem.rng)


@attrs.frozen(eq=False)
class Partition:
    """One M-step on hard `labels`, one for each row, from 0. Component j starts as group j.

    Rows labelled -1 are left out of that step.
    """

    labels: Any

    def propose(self, problem: Problem) -> Iterator[Seed]:
        points = require(problem.model, "points", "Partition")(problem.data)
        weights = points.weights if problem.source is None else np.ones(problem.source.n_rows)
        labels, k = Rows(weights, labels=self.labels).labels, problem.model.k
        assert labels is not None
        groups = np.unique(labels[(labels >= 0) & (weights > 0)])
        if not np.array_equal(groups, np.arange(k)):
            raise DataError(
                f"Partition's labels have the groups {groups}, but k is {k}. "
                f"Use every label from 0 to {k - 1}, and no other."
            )
        if problem.source is not None:
            yield Seed(from_all_labels(problem, labels), keep_order=True)
        else:
            m_step = getattr(problem.model, "from_partition", problem.model.from_resp)
            yield Seed(m_step(problem.data, labels == np.arange(k)[:, None]), keep_order=True)


@attrs.frozen
class KMeans:
    """The partition that k-means finds from k-means++ seeds, on standardised columns."""

    max_iter: int = 30

    def propose(self, problem: Problem) -> Iterator[Any]:
        problem = sample_of(problem)
        points = points_of(problem)
        centres = seed_centres(points, problem.model.k, problem.rng)
        yield from_clusters(problem, lloyd(points, centres, self.max_iter))


@attrs.frozen
class RandomPoints:
    """k distinct random rows as centres, with every row given to the nearest."""

    def propose(self, problem: Problem) -> Iterator[Any]:
        problem = sample_of(problem)
        points = points_of(problem)
        centres = seed_centres(points, problem.model.k, problem.rng, tries=0)
        yield from_clusters(problem, nearest(points.z, centres))


@attrs.frozen
class RandomPartition:
    """Rows dealt out to the components at random. All then start close to the overall fit."""

    def propose(self, problem: Problem) -> Iterator[Any]:
        problem = sample_of(problem)
        n = len(points_of(problem).z)
        yield from_labels(problem, problem.rng.permutation(n) % problem.model.k)


@attrs.frozen
class Hierarchical:
    """Agglomerative clustering of at most `size` rows, by one of SciPy's `linkage` methods.

    Each row counts once in the tree, whatever its weight.
    """

    method: str = "ward"
    size: int = 2000

    def propose(self, problem: Problem) -> Iterator[Any]:
        problem = problem.subsample(self.size)
        z, weights, _ = points_of(problem)
        counted, labels = weights > 0, np.zeros(len(z), int)
        if counted.sum() > 1:
            merges = linkage(z[counted], self.method)
            merges[:, 2] = np.arange(len(merges))  # tied heights would give fewer than k groups
            labels[counted] = fcluster(merges, problem.model.k, "maxclust") - 1
        yield from_clusters(problem, labels)
