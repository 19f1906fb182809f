"""`check_model` passes right models, and names the law that each broken one breaks."""

import numpy as np
import pytest

import emkit
from examples.linkage import COUNTS, Linkage
from tests.plugins import DEATHS, Normals, Poissons
from tests.reference import FAITHFUL

WAITING = FAITHFUL[:, 1]


class Averages(Normals):
    def split(self, x):
        return np.array_split(x, 3)

    def e_step(self, x, params):
        stats, loglik = super().e_step(x, params)
        return stats / len(x), loglik / len(x)


class Random(Normals):
    def e_step(self, x, params):
        return super().e_step(x + np.random.default_rng().normal(size=len(x)), params)


class Ratios(Normals):
    """Its EM steps are right, but its statistics are means, which cannot be added."""

    def e_step(self, x, params):
        stats, loglik = super().e_step(x, params)
        return np.array([stats[0], *stats[1:] / stats[0]]), loglik

    def m_step(self, stats, params):
        return super().m_step([stats[0], *stats[1:] * stats[0]], params)

    def complete_loglik(self, stats, params):
        return super().complete_loglik([stats[0], *stats[1:] * stats[0]], params)


class ForgetsTheMean(Normals):
    def m_step(self, stats, params):
        return super().m_step(stats, params) | {"variances": stats[2] / stats[0]}


class Unbiased(Normals):
    """Divides by n - 1, which still climbs from afar."""

    def m_step(self, stats, params):
        params = super().m_step(stats, params)
        return params | {"variances": params["variances"] * stats[0] / (stats[0] - 1)}


class ForgetsTheWeights(Normals):
    def e_step(self, x, params):
        equal = params | {"weights": np.full(self.k, 1 / self.k)}
        return super().e_step(x, equal)[0], super().e_step(x, params)[1]


class HalvedLoglik(Normals):
    def e_step(self, x, params):
        stats, loglik = super().e_step(x, params)
        return stats, loglik / 2


class ForgetsToUpdate(Normals):
    def m_step(self, stats, params):
        return super().m_step(stats, params) | {
            "means": params["means"],
            "variances": params["variances"],
        }


class UpdatesInPlace(Normals):
    def m_step(self, stats, params):
        params.update(super().m_step(stats, params))
        return params


class SortsTheData(Normals):
    def e_step(self, x, params):
        x.sort()
        return super().e_step(x, params)


class MixesCandidates:
    """A Poisson family whose M-step takes the last candidate's counts for all."""

    broadcasts = True

    def features(self, rows):
        return np.array([rows.x[:, 0], np.ones(len(rows))])

    def natural(self, rates):
        return np.stack([np.log(rates), -rates], -1)

    def m_step(self, stats, rates):
        return stats[..., 0] / stats.reshape(-1, *stats.shape[-2:])[-1, :, 1]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (Linkage(), COUNTS),
        (Normals(3), WAITING),
        (Normals(), WAITING / 10 + 1000),
        (Poissons(), DEATHS),
        (emkit.GaussianMixture(2), FAITHFUL),
        (emkit.GaussianMixture(2), FAITHFUL * [1e-5, 1e3] + [0, 1e9]),
    ],
)
def test_a_right_model_passes(model, data):
    assert emkit.check_model(model, data) is None


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (Averages, "Law 1 .* the sum over split's chunks"),
        (Random, "Law 1 .* a second, identical call"),
        (Ratios, "Law 2 .* Keep sums"),
        (ForgetsTheMean, "Law 3 .* at start 0, iteration 0"),
        (Unbiased, "Law 3 .* does not find Q's maximum"),
        (ForgetsToUpdate, "Law 3 .* never changed `means`"),
        (ForgetsTheWeights, "Law 4 .* slope"),
        (HalvedLoglik, "Law 4 .* slope"),
        (UpdatesInPlace, "Law 5 .* m_step changed its argument `params`"),
        (SortsTheData, "Law 5 .* e_step changed its argument `data`"),
    ],
)
def test_a_broken_model_fails_its_law_and_leaves_the_data_alone(broken, message):
    x = WAITING.copy()
    with pytest.raises(emkit.ModelCheckError, match=message):
        emkit.check_model(broken(), x)
    assert (x == WAITING).all()


def test_a_false_claim_to_broadcast_fails():
    rows = emkit.Rows(DEATHS[0], weights=DEATHS[1])
    with pytest.raises(emkit.ModelCheckError, match=r"broadcasts.*m_step"):
        emkit.check_model(emkit.Mixture(MixesCandidates(), 2), rows)


def test_a_missing_method_is_named():
    with pytest.raises(emkit.MissingMethodError, match="`init`"):
        emkit.check_model(object(), WAITING)
