"""What newcomers get wrong, and what must not be taken for a mistake."""

import numpy as np
import pytest
from scipy.stats import poisson

import emkit
from emkit import GaussianMixture, HiddenMarkov, Mixture, ModelCheckError, starts
from emkit.families import Gaussian, Uniform, Unlike
from tests.reference import FAITHFUL

COUNTS = np.random.default_rng(0).poisson([3, 12] * 50)


class Long:
    """Poisson components whose statistics hold the rows."""

    discrete = True

    def init(self, rows, k):
        return np.ones(k)

    def evaluate(self, rows, rates):
        return poisson.logpmf(rows.x[:, 0], rates[:, None]), lambda resp: (resp, rows)

    def complete_loglik(self, stats, rates):
        return (stats[0] * Long.evaluate(self, stats[1], rates)[0]).sum()

    def m_step(self, stats, rates):
        return stats[0] @ stats[1].x[:, 0] / stats[0].sum(1)


class Short:
    def features(self, rows):
        return np.array([np.ones(len(rows)), rows.x[:, 0]])

    def natural(self, rates):
        return np.stack([-rates, np.log(rates)], -1)

    def m_step(self, stats, rates):
        return stats.T[1] / stats.T[0]


class Mean:
    def __init__(self, k=2):
        self.k = k

    def init(self, x, rng):
        return rng.normal()

    def e_step(self, x, mean):
        return (len(x), x.sum()), -((x - mean) ** 2).sum() / 2

    def m_step(self, stats, mean):
        return stats[1] / stats[0]

    def complete_loglik(self, stats, mean):
        return mean * stats[1] - mean**2 * stats[0] / 2


def spoiled(cls, method, spoil):
    right = getattr(cls, method)
    return type(cls.__name__, (cls,), {method: lambda *given: spoil(right(*given))})()


def test_a_discrete_family_may_keep_its_rows_as_statistics():
    emkit.check_model(Mixture(Long(), 2), COUNTS)


@pytest.mark.parametrize("model", [Mixture, HiddenMarkov])
@pytest.mark.parametrize(
    ("family", "message"),
    [
        (spoiled(Long, "evaluate", lambda pair: (pair[0].T, pair[1])), r"must be \(k, rows\)"),
        (spoiled(Long, "evaluate", lambda pair: pair[0]), "a function of resp"),
        (spoiled(Short, "features", np.transpose), "rows on its last axis"),
        (spoiled(Short, "natural", np.transpose), r"must be \(k, features\)"),
        (type("Based", (Short,), {"log_base": lambda _, rows: rows.x})(), r"shape \(rows,\)"),
    ],
)
def test_a_family_with_the_wrong_shapes_is_told_which(model, family, message):
    with pytest.raises(ModelCheckError, match=message):
        emkit.fit(model(family, 3), COUNTS, rng=0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (spoiled(Mean, "m_step", lambda mean: None), "m_step returned None"),
        (spoiled(Mean, "e_step", lambda pair: pair[::-1]), "one total log-likelihood"),
        (Mixture(type("Batched", (Short,), {"broadcasts": True})(), 3), "says it broadcasts"),
    ],
)
def test_the_checker_names_a_wrong_return_value(model, message):
    with pytest.raises(ModelCheckError, match=message):
        emkit.check_model(model, COUNTS)


def test_a_plain_model_is_known_by_its_k(tmp_path):
    fit = emkit.fit(Mean(3), COUNTS, rng=0)
    assert repr(fit).startswith("Mean(k=3)")
    emkit.save(fit, tmp_path / "fit")
    assert emkit.load(tmp_path / "fit", Mean(3)).params == fit.params
    with pytest.raises(emkit.DataError, match="k: 3 was saved, and 2 given"):
        emkit.load(tmp_path / "fit", Mean(2))
    with pytest.raises(TypeError, match="whole model"):
        emkit.load(tmp_path / "fit", Short())


def test_sem_does_not_average_over_a_move_between_modes():
    start = {"means": [[2, 85], [4.5, 55]]}
    fit = emkit.fit(GaussianMixture(2), FAITHFUL, start=start, algorithm=emkit.SEM(40), rng=0)
    assert fit.loglik > np.median(fit.trace.loglik[8:-1]) - 1


def test_a_small_cluster_in_many_columns_is_no_sliver():
    truth = np.repeat(range(3), [100, 100, 40])
    x = np.random.default_rng(0).normal(size=(240, 20)) + 5 * np.eye(20)[truth]
    fit = emkit.fit(GaussianMixture(3), x, rng=0)
    assert (sorted(np.bincount(fit.predict())), fit.message) == ([40, 100, 100], "")


@pytest.mark.parametrize("seed", range(4))
def test_a_single_start_gives_the_noise_to_the_uniform(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[rng.normal(0, 0.3, 300), rng.uniform(-2, 30, 60)]
    model = Mixture(Unlike([Uniform(), Gaussian()]), 2)
    fit = emkit.fit(model, x, start=starts.KMeans(), rng=seed)
    assert fit.params.weights[0] == pytest.approx(1 / 6, abs=0.02)


def test_a_saved_stream_still_says_what_its_likelihood_is(tmp_path):
    fit = emkit.fit(GaussianMixture(2), iter([FAITHFUL] * 3), algorithm=emkit.OnlineEM(), rng=0)
    emkit.save(fit, tmp_path / "fit")
    assert "read once" in emkit.load(tmp_path / "fit").message


def test_equal_gaussians_beside_noise_are_not_called_converged():
    model = Mixture(Unlike([Uniform(), Gaussian(), Gaussian()]), 3)
    labels = np.r_[[0] * 10, [1] * 272, [2] * 272]
    x = np.r_[np.linspace(0, 7, 10), FAITHFUL[:, 0], FAITHFUL[:, 0]]
    fit = emkit.fit(model, x, start=starts.Partition(labels), algorithm=emkit.EM(), warn=False)
    assert fit.status == "degenerate"
    assert "the same as another" in fit.message


def test_a_plain_model_that_stops_on_equal_components_is_not_called_converged():
    class Waits:
        def init(self, x, rng):
            return rng.dirichlet([3, 3]), rng.uniform(0.1, 2, 2)

        def e_step(self, x, params):
            joint = params[0] * params[1] * np.exp(-np.outer(x, params[1]))
            resp = joint / joint.sum(1, keepdims=True)
            return (resp.sum(0), x @ resp), np.log(joint.sum(1)).sum()

        def m_step(self, stats, params):
            return stats[0] / stats[0].sum(), stats[0] / stats[1]

        def complete_loglik(self, stats, params):
            return stats[0] @ np.log(params[0] * params[1]) - stats[1] @ params[1]

    x = np.random.default_rng(0).exponential([1, 30] * 50)
    stuck = emkit.fit(Waits(), x, start=(np.array([0.4, 0.6]), np.array([0.1, 0.1])), warn=False)
    assert (stuck.status, emkit.fit(Waits(), x, rng=0).status) == ("degenerate", "converged")


def test_an_outlier_counts_in_a_wide_t_however_far_it_is():
    x = np.random.default_rng(0).normal(size=(200, 12))
    scales = []
    for far in 1e6, 1e15:
        x[0, 0] = far
        fit = emkit.fit(Mixture(emkit.families.StudentT(df=3), 1), x, rng=0)
        scales.append(fit.params.components.scale_matrices[0, 0, 0])
    assert scales[1] == pytest.approx(scales[0], rel=1e-4)
