import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from PIL import Image
from scipy import stats

import emkit
from emkit import families, plot
from tests.reference import FAITHFUL, matrix

FRAME = pd.DataFrame(FAITHFUL, columns=["eruptions", "waiting"])
IRIS = matrix("iris.csv", "sepal_length", "sepal_width", "petal_length", "petal_width")


def fitted(data, family=None, k=2, **options):
    model = emkit.Mixture(family or families.Gaussian(), k)
    return emkit.fit(model, data, start=emkit.starts.KMeans(), rng=0, tol=1e-3, **options)


def test_a_histogram_shows_one_columns_marginal_densities():
    fit = fitted(FRAME)
    ax = Figure().add_subplot()
    assert plot.histogram(fit, column="waiting", ax=ax) is ax
    assert ax.get_xlabel() == "waiting"
    gaussians, grid = fit.params.components, ax.lines[0].get_xdata()
    spread = np.sqrt(gaussians.covariances[:, 1, 1])
    expected = fit.params.weights * stats.norm.pdf(grid[:, None], gaussians.means[:, 1], spread)
    drawn = np.transpose([line.get_ydata() for line in ax.lines])
    np.testing.assert_allclose(drawn, np.c_[expected, expected.sum(1)], rtol=1e-8)
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)


def test_counts_get_a_bar_each_and_their_probabilities_average_over_trials():
    heads, trials, weights = np.array([0, 1, 2, 5, 6]), np.array([4, 4, 6, 6, 6]), [9, 5, 1, 2, 3]
    fit = fitted(emkit.Rows(heads, trials=trials, weights=weights), families.Binomial())
    ax = plot.histogram(fit)
    bars = [bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(bars, np.bincount(heads, weights) / 20)
    by_row = stats.binom.pmf(np.arange(7), trials[:, None], fit.params.components.probs[1])
    expected = fit.params.weights[1] * np.average(by_row, 0, weights)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), expected)


@pytest.mark.parametrize(
    "family", [families.Gaussian(), families.StudentT(df=3)], ids=["normal", "t"]
)
def test_an_ellipse_holds_95_percent_of_its_component(family):
    fit = fitted(FRAME, family)
    ax = plot.scatter(fit, columns=["waiting", "eruptions"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("waiting", "eruptions")
    x, labels = fit.sample(40_000, rng=0)
    inside = Path(ax.lines[0].get_xydata()).contains_points(np.asarray(x)[labels == 0, ::-1])
    assert inside.mean() == pytest.approx(0.95, abs=0.006)


def test_more_columns_make_pairs_with_the_doubtful_rows_ringed():
    fit = fitted(IRIS, k=3)
    grid = plot.scatter(fit)
    assert grid.shape == (3, 3)
    clusters, doubt = fit.predict(), 1 - fit.predict_proba().max(1)
    *points, rings = grid[2, 1].collections[:4]
    for j, drawn in enumerate(points):
        np.testing.assert_array_equal(drawn.get_offsets(), IRIS[clusters == j][:, [1, 3]])
    np.testing.assert_array_equal(rings.get_offsets(), IRIS[doubt >= 0.1][:, [1, 3]])
    assert rings.get_sizes().argmax() == doubt[doubt >= 0.1].argmax()


def test_a_column_of_a_product_is_drawn_as_its_own_family_would_be():
    table = FRAME.assign(size=np.where(FRAME.eruptions > 4, 10, 1))
    parts = {"size": families.Categorical(), "eruptions": families.Gaussian()}
    fit = fitted(table, families.Product({**parts, "waiting": families.Poisson()}))
    sizes, chances = plot.histogram(fit, column="size").lines[-1].get_data()
    assert (list(sizes), chances.sum()) == ([1, 10], pytest.approx(1))
    waits, chances = plot.histogram(fit, column="waiting").lines[0].get_data()
    rate = fit.params.components["waiting"].rates[0]
    np.testing.assert_allclose(chances, fit.params.weights[0] * stats.poisson.pmf(waits, rate))


def test_a_regression_is_drawn_against_its_covariate():
    data = emkit.Rows(FRAME.waiting, covariates=FRAME.eruptions)
    ax = plot.scatter(fitted(data, families.LinearRegression(), k=1))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("eruptions", "waiting")
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, np.polyval(np.polyfit(*FAITHFUL.T, 1), x))


def test_a_file_of_many_rows_is_sampled(tmp_path):
    fit = fitted(FAITHFUL)
    np.save(tmp_path / "x.npy", fit.sample(30_000, rng=0)[0])
    ax = plot.scatter(fit, np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert sum(len(points.get_offsets()) for points in ax.collections[:2]) == 5000
    assert "5,000" in ax.get_legend().get_title().get_text()


def test_users_text_stays_text():
    fit = fitted(FRAME.set_axis([r"$\oops$", "b"], axis=1))
    plot.histogram(fit).figure.draw_without_rendering()  # as mathematics, it would not parse
    legend = plot.traces({"_first": fit, r"$\oops$": fit}).get_legend()
    assert [text.get_text().strip() for text in legend.texts] == ["_first", r"\$\oops\$"]


def test_an_animation_has_a_frame_for_each_iteration_up_to_a_limit(tmp_path):
    options = {"algorithm": emkit.EM(), "tol": 0, "max_iter": 30, "trace_params": True}
    fit = emkit.fit(emkit.GaussianMixture(2), FRAME.waiting, start={"means": [50, 60]}, **options)
    seen = []
    ax = plot.animate(
        fit, tmp_path / "em.gif", frames=3, draw=lambda fit, data, ax: seen.append(fit.params)
    )
    with Image.open(tmp_path / "em.gif") as gif:
        assert (gif.format, gif.n_frames) == ("GIF", 3)
    assert seen[-3] is fit.trace.params[0]
    assert seen[-1] is fit.trace.params[30]
    assert ax.get_title().startswith("iteration 30")


def test_bad_requests_name_the_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"plot\.histogram"):
        plot.scatter(fitted(FRAME.waiting))
    with pytest.raises(ValueError, match="'eruptions', 'waiting'"):
        plot.histogram(fitted(FRAME), column="wait")
    with pytest.raises(ValueError, match=r"shape \(3, 3\)"):
        plot.scatter(fitted(IRIS), ax=Figure().add_subplot())
    with pytest.raises(ValueError, match="trace_params=True"):
        plot.animate(fitted(FRAME), tmp_path / "em.gif")
