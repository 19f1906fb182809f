from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from scipy.stats import chi2

import emkit
from emkit import GaussianMixture, Mixture, Rows, Sequences, bootstrap, tree
from emkit.families import Gaussian, Poisson
from emkit.inference import resampling
from emkit.inference.simulation import simulator
from tests.inference import zoo
from tests.reference import FAITHFUL

WAITING = FAITHFUL[:, 1]
ONE_START = {"start": emkit.starts.KMeans(), "rng": 0}


@pytest.mark.parametrize("parametric", [False, True])
def test_a_poisson_rate_has_its_closed_form_error(parametric):
    counts = np.random.default_rng(0).poisson(4, 500)
    data = Rows(np.arange(counts.max() + 1), weights=np.bincount(counts))
    fit = emkit.fit(Mixture(Poisson(), 1), data, **ONE_START)
    result = bootstrap(fit, n_replicates=300, parametric=parametric, rng=0)
    error = np.sqrt((counts.mean() if parametric else counts.var()) / 500)
    assert result.standard_errors.components.rates == pytest.approx([error], rel=0.12)
    assert result.standard_errors.weights == [0]
    limits = [limit.components.rates[0] for limit in result.interval()]
    assert limits == pytest.approx(counts.mean() + np.array([-1.96, 1.96]) * error, abs=error / 2)
    assert result.covariance[1, 1] == pytest.approx(result.replicates.components.rates.var(ddof=1))


def agrees_with_the_information(name, **how):
    """A dozen replicates give errors to about 20%; a switched label would multiply them."""
    fit = zoo.fitted(name)
    summary = emkit.summary(fit)
    result = bootstrap(fit, n_replicates=12 if summary.rank > 3 else 30, rng=0, **how)
    errors, free = tree.flatten(result.standard_errors), summary.status == "free"
    ratios = errors[free] / tree.flatten(summary.standard_errors)[free]
    assert not errors[summary.status == "fixed"].any()
    assert np.array_equal(np.isnan(errors), summary.status == "unidentified")
    assert not result.failures
    return 0.6 < np.median(ratios) < 1.6 and ratios.max() < 3


@pytest.mark.parametrize("parametric", [False, True])
@pytest.mark.parametrize("name", [*zoo.BUILT_IN, "family"])
def test_every_model_agrees_with_its_observed_information(name, parametric):
    assert agrees_with_the_information(name, parametric=parametric)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("float", {"parametric": True}),
        ("attrs", {}),
        ("dict", {"resample": lambda x, rng: rng.choice(x, len(x))}),
        ("array", {"resample": lambda n, rng: rng.multinomial(n.sum(), n / n.sum())}),
    ],
)
def test_a_users_model_agrees_with_its_observed_information(name, how):
    assert agrees_with_the_information(name, **how)


def test_components_are_matched_by_the_rows_that_they_claim():
    fit = emkit.fit(GaussianMixture(3, "tied"), FAITHFUL, **ONE_START)
    align = resampling._aligner(fit.problem(), fit.params)
    shuffled = fit.model.permute(fit.params, np.array([1, 2, 0]))
    assert np.array_equal(tree.flatten(align(shuffled)), tree.flatten(fit.params))


def test_simulated_data_keeps_the_design():
    x, labels = np.array([[1, 2], [np.nan, 3], [4, 0.0]]), [0, -1, -1]
    data = Rows(x, weights=[2, 1, 3], labels=labels, trials=[5, 6, 7])
    fit = emkit.fit(emkit.BinomialMixture(1), data, **ONE_START)
    drawn = simulator(fit.problem(), fit.params)(np.random.default_rng(0))
    assert drawn.trials.ravel().tolist() == [5, 5, 6, 7, 7, 7]
    assert drawn.labels.tolist() == [0, 0, -1, -1, -1, -1]
    assert np.argwhere(np.isnan(drawn.x)).tolist() == [[2, 0]]
    chains = Sequences([WAITING[:9], WAITING[9:40]])
    fit = emkit.fit(emkit.HiddenMarkov(Gaussian(), 1), chains, **ONE_START)
    assert list(simulator(fit.problem(), fit.params)(np.random.default_rng(0)).lengths) == [9, 31]


def test_an_executor_gives_the_same_replicates():
    fit = zoo.fitted("frame")
    with ThreadPoolExecutor(2) as pool:
        results = [bootstrap(fit, n_replicates=9, rng=5, executor=e) for e in (None, pool)]
    assert np.array_equal(*(tree.flatten(result.replicates) for result in results))
    assert "means[1, waiting]" in repr(results[0])


def test_collapsed_replicates_are_counted_and_left_out():
    fit = emkit.fit(GaussianMixture(2), np.r_[WAITING[:30], 900, 901, 903], **ONE_START)
    with pytest.warns(emkit.ConvergenceWarning, match="left out"):
        result = bootstrap(fit, n_replicates=30, rng=0)
    variances = result.replicates.components.covariances[:, 1]
    assert len(variances) + len(result.failures) == 30
    assert variances.min() > 0.01


def test_a_fit_that_is_no_maximum_is_bootstrapped_only_by_its_own_algorithm():
    x = np.random.default_rng(0).normal(size=300) + np.repeat([0, 2], 150)
    fit = emkit.fit(GaussianMixture(2, "tied"), x, algorithm=emkit.CEM(), **ONE_START)
    with pytest.raises(ValueError, match=r"algorithm=emkit\.CEM"):
        bootstrap(fit)
    low, high = bootstrap(fit, n_replicates=19, algorithm=emkit.CEM(), rng=0).interval()
    variances = (params.components.covariances[0] for params in (low, fit.params, high))
    assert np.all(np.diff([*variances], axis=0) > 0)


def test_what_cannot_be_resampled_is_refused():
    with pytest.raises(emkit.MissingMethodError, match=r"needs `take`.*resample=function"):
        bootstrap(zoo.fitted("float"))
    with pytest.raises(emkit.DataError, match="only one"):
        bootstrap(emkit.fit(emkit.HiddenMarkov(Gaussian(), 1), WAITING, **ONE_START))
    with pytest.raises(emkit.DataError, match="fractional weight"):
        bootstrap(emkit.fit(GaussianMixture(1), Rows(WAITING, weights=WAITING / 7), **ONE_START))
    with pytest.raises(emkit.DataError, match="holds no training data"):
        bootstrap(attrs.evolve(zoo.fitted("frame"), data=None))
    with pytest.raises(ValueError, match="n_replicates"):
        bootstrap(zoo.fitted("frame"), n_replicates=1)


def test_the_ratio_test_rejects_one_component_for_two_clear_modes():
    models = GaussianMixture(1, "E"), GaussianMixture(2, "E")
    with ThreadPoolExecutor(2) as pool:
        serial, parallel = (
            emkit.likelihood_ratio_test(*models, WAITING, n_replicates=9, executor=e, **ONE_START)
            for e in (None, pool)
        )
    assert serial.statistic == pytest.approx(2 * (1095.2888 - 1034.0018), abs=1e-3)
    assert serial.p_value == 0.1
    assert np.array_equal(serial.replicates, parallel.replicates)
    assert "p = 0.1 from 9" in repr(serial)


def test_the_ratio_test_is_chi_squared_where_the_theory_holds():
    x = np.random.default_rng(1).normal(0.1, 1, 100)
    known, free = GaussianMixture(1, fixed={"means": 0}), GaussianMixture(1)
    result = emkit.likelihood_ratio_test(known, free, x, n_replicates=99, **ONE_START)
    assert result.statistic == pytest.approx(100 * np.log(np.mean(x**2) / x.var()))
    assert result.replicates.mean() == pytest.approx(1, abs=0.35)
    assert result.p_value == pytest.approx(chi2.sf(result.statistic, 1), abs=0.1)


def test_arguments_in_the_wrong_place_are_named():
    one, two = emkit.GaussianMixture(1), emkit.GaussianMixture(2)
    with pytest.raises(TypeError, match="n_replicates=100"):
        emkit.bootstrap(emkit.fit(one, FAITHFUL), 100)
    with pytest.raises(ValueError, match="smaller one first"):
        emkit.likelihood_ratio_test(two, one, FAITHFUL, rng=0)
