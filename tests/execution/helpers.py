"""Data, a plug-in and a comparison for the tests of large data."""

import numpy as np
import pytest

import emkit
from emkit import tree

MEANS = np.array([[0.0, 0.0], [4.0, 1.0], [1.0, 6.0]])
START = {"means": MEANS + 0.5, "covariances": np.tile(np.eye(2), (3, 1, 1))}
STEPS = {"algorithm": emkit.EM(), "tol": 0, "max_iter": 4, "rng": 0}


def clusters(n, seed=0, shuffled=True):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return MEANS[labels if shuffled else np.sort(labels)] + rng.normal(size=(n, 2))


def mapped(x, folder, name="x"):
    np.save(folder / name, x)
    return np.load(folder / f"{name}.npy", mmap_mode="r")


def pieces(x, *edges):
    """`x` cut at `edges`. A repeated edge makes an empty batch."""
    return [x[a:b] for a, b in zip((0, *edges), (*edges, len(x)), strict=True)]


def assert_same_fit(fit, expected, rel=1e-10):
    assert fit.loglik == pytest.approx(expected.loglik, rel=rel)
    assert (fit.status, fit.notes) == (expected.status, expected.notes)
    assert fit.n_units == expected.n_units
    for ours, theirs in zip(tree.leaves(fit.params), tree.leaves(expected.params), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=rel, atol=rel * np.abs(theirs).max())


class TwoMeans:
    """A user's model: an even mixture of two unit normals, with the four methods and `split`."""

    def column(self, data):
        return np.asarray(data, float).ravel()

    def init(self, data, rng):
        return np.quantile(self.column(data), np.sort(rng.random(2)))

    def e_step(self, data, means):
        x = self.column(data)
        joint = np.exp(-0.5 * (x - means[:, None]) ** 2) / np.sqrt(8 * np.pi)
        resp = joint / joint.sum(0)
        return (resp.sum(1), resp @ x), np.log(joint.sum(0)).sum()

    def m_step(self, stats, means):
        return stats[1] / stats[0]

    def complete_loglik(self, stats, means):
        return stats[1] @ means - 0.5 * stats[0] @ means**2

    def split(self, data):
        return [data]

    def predict(self, data, means):
        return self.column(data) > means.mean()
