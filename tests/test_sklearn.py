import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import config_context, mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from emkit.sklearn import GaussianMixture
from tests.reference import FAITHFUL

KINDS = ["full", "tied", "diag", "spherical"]
ATTRIBUTES = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
MEANS = [[2, 55], [4.3, 80]]


@pytest.mark.filterwarnings("ignore")  # the checks include fits of fewer rows than columns
def test_it_passes_the_estimator_checks():
    check_estimator(GaussianMixture())


def test_it_takes_every_argument_that_scikit_learn_does():
    theirs = mixture.GaussianMixture(2, random_state=0)
    assert GaussianMixture().get_params().keys() == theirs.get_params().keys()
    assert GaussianMixture(**theirs.get_params()).fit(FAITHFUL).converged_


@pytest.mark.parametrize("kind", KINDS)
def test_attributes_and_methods_match_scikit_learn(kind):
    ours = GaussianMixture(2, covariance_type=kind, random_state=0).fit(FAITHFUL)
    theirs = mixture.GaussianMixture(
        2, covariance_type=kind, means_init=MEANS, tol=1e-13, reg_covar=0, random_state=0
    ).fit(FAITHFUL)
    for name in [*ATTRIBUTES, "lower_bound_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4, strict=True)
    for name in ["predict", "predict_proba", "score_samples", "score", "aic", "bic"]:
        got, expected = (getattr(model, name)(FAITHFUL) for model in (ours, theirs))
        np.testing.assert_allclose(got, expected, atol=1e-4, strict=True)
    x, labels = ours.sample(4000)
    np.testing.assert_allclose(x[labels == 1].mean(0), ours.means_[1], rtol=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_a_given_start_and_warm_starts_take_the_same_first_step(kind):
    precisions = {"full": [np.eye(2)] * 2, "tied": np.eye(2), "diag": np.ones((2, 2))}
    options = {"weights_init": [0.5, 0.5], "means_init": MEANS[::-1], "max_iter": 1, "reg_covar": 0}
    options |= {"precisions_init": precisions.get(kind, [1, 2]), "covariance_type": kind}
    models = [
        cls(2, warm_start=True, **options) for cls in (GaussianMixture, mixture.GaussianMixture)
    ]
    for _ in range(2):
        with pytest.warns(ConvergenceWarning):
            ours, theirs = (model.fit(FAITHFUL) for model in models)
        np.testing.assert_allclose(ours.covariances_, theirs.covariances_, rtol=1e-8)


def test_weights_equal_repeated_rows():
    weights = np.arange(len(FAITHFUL)) % 3
    repeated = np.repeat(FAITHFUL, weights, 0)
    ours = GaussianMixture(2, random_state=0).fit(FAITHFUL, sample_weight=weights)
    theirs = GaussianMixture(2, random_state=0).fit(repeated)
    np.testing.assert_allclose(ours.covariances_, theirs.covariances_, rtol=1e-4)
    assert ours.bic(FAITHFUL, weights) == pytest.approx(theirs.bic(repeated))


def test_routed_weights_arrive_without_being_requested():
    weights = np.arange(len(FAITHFUL)) % 3
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(GaussianMixture()).fit(FAITHFUL, sample_weight=weights)
    np.testing.assert_allclose(routed[0].means_[0], np.average(FAITHFUL, 0, weights))


def test_a_row_with_a_blank_is_scored_on_its_other_cells():
    x = FAITHFUL.copy()
    x[::10, 0] = np.nan
    model = GaussianMixture(2, random_state=0).fit(x)
    each = norm.pdf(x[0, 1], model.means_[:, 1], model.covariances_[:, 1, 1] ** 0.5)
    assert model.score_samples(x[:1])[0] == pytest.approx(np.log(model.weights_ @ each))


@pytest.mark.parametrize("kind", KINDS[:3])
def test_redundant_columns_keep_their_place_and_change_no_cluster(kind):
    extra = [np.full(len(FAITHFUL), 3.0)] + [FAITHFUL.sum(1)] * (kind != "diag")
    wide = np.column_stack([FAITHFUL, *extra])
    ours, plain = (GaussianMixture(2, covariance_type=kind, random_state=0) for _ in range(2))
    assert np.array_equal(ours.fit_predict(wide), plain.fit_predict(FAITHFUL))
    np.testing.assert_allclose(ours.weights_ @ ours.means_, wide.mean(0), rtol=1e-5)
    gain = len(extra) * norm.logpdf(0, scale=1e-3)
    assert ours.score(wide) == pytest.approx(plain.score(FAITHFUL) + gain, abs=1e-5)


def test_small_units_are_safe_by_default_and_reg_covar_is_a_floor():
    plain, small = (GaussianMixture(2, random_state=0).fit(FAITHFUL * c) for c in (1, 1e-5))
    np.testing.assert_allclose(small.covariances_ * 1e10, plain.covariances_, rtol=1e-4)
    held = GaussianMixture(2, reg_covar=0.5, random_state=0).fit(FAITHFUL)
    np.testing.assert_allclose(np.linalg.eigvalsh(held.covariances_)[:, 0], 0.5)
    assert held.converged_


def test_it_works_in_a_pipeline_and_a_grid_search_and_pickles_without_its_data():
    frame = pd.DataFrame(FAITHFUL, columns=["eruptions", "waiting"])
    pipeline = make_pipeline(
        StandardScaler(), GaussianMixture(init_params="kmeans", random_state=0)
    )
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2]}, cv=3).fit(frame)
    assert search.best_params_ == {"gaussianmixture__n_components": 2}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert np.array_equal(copy.predict(frame), search.predict(frame))
    assert copy[-1].fit_.data is None


@pytest.mark.parametrize(
    "options",
    [
        {"n_components": 0},
        {"covariance_type": "VEV"},
        {"means_init": [1.0]},
        {"precisions_init": [-np.eye(2)]},
    ],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GaussianMixture(**options).fit(FAITHFUL)


@pytest.mark.parametrize(
    "wrong", [{"covariance_type": "ful"}, {"n_init": 0}, {"reg_covar": -1}, {"init_params": "x"}]
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        GaussianMixture(2, **wrong).fit(FAITHFUL)
