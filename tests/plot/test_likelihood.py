import numpy as np
import pytest
from scipy import stats

import emkit
from emkit import plot
from tests.reference import FAITHFUL, cases, matrix

HEADS = np.array([5, 9, 8, 4, 7])
TOSSES = emkit.Rows(HEADS, trials=10)
COINS = emkit.BinomialMixture(2, fixed={"weights": [0.5, 0.5]})


class Linkage:
    def init(self, counts, rng):
        return {"theta": rng.random()}

    def e_step(self, counts, params):
        t = params["theta"]
        loglik = stats.multinomial.logpmf(counts, 197, np.array([2 + t, 1 - t, 1 - t, t]) / 4)
        return (counts[0] * t / (2 + t) + counts[3], counts[1] + counts[2]), loglik

    def m_step(self, expected, params):
        return {"theta": expected[0] / sum(expected)}

    def complete_loglik(self, expected, params):
        return expected[0] * np.log(params["theta"]) + expected[1] * np.log(1 - params["theta"])


def marked(ax, marker):
    lines = [line for line in ax.lines if line.get_marker() == marker]
    return np.concatenate([line.get_xydata() for line in lines])


def test_bounds_lie_below_the_curve_and_touch_it_at_the_published_iterates():
    fit = emkit.fit(Linkage(), [125, 18, 20, 34], start={"theta": 0.5})
    ax = plot.bounds(fit, "theta", (-0.1, 1.1), start=0.5, n_iter=2)
    iterates = cases("textbook")["linkage"]["iterates"][:3]
    expected = [(iterate["theta"], iterate["loglik"]) for iterate in iterates]
    np.testing.assert_allclose(marked(ax, "o"), expected, atol=1e-6)
    curve, *bounds = (line for line in ax.lines if len(line.get_xdata()) > 1)
    theta, loglik = curve.get_data()
    assert np.isnan(loglik[(theta < 0) | (theta > 1)]).all()
    assert len(bounds) == 2
    assert all(np.nanmax(bound.get_ydata() - loglik) < 1e-10 for bound in bounds)


def test_along_one_weight_the_others_make_up_the_rest():
    fit = emkit.fit(emkit.BinomialMixture(2), TOSSES, start={"probs": [0.6, 0.5]})
    w, drawn = plot.bounds(fit, "weights[0]", (0.1, 0.9), n_iter=1).lines[0].get_data()
    densities = stats.binom.pmf(HEADS[:, None], 10, fit.params.components.probs)
    np.testing.assert_allclose(drawn, np.log(densities @ [w, 1 - w]).sum(0))


def test_a_surface_shows_the_likelihood_and_colours_paths_by_where_they_end(monkeypatch):
    def run(*probs):
        start = {"probs": probs}
        options = {"algorithm": emkit.EM(), "trace_params": True, "warn": False}  # one is a saddle
        return emkit.fit(COINS, TOSSES, start=start, **options)

    fits = [run(0.6, 0.5), run(0.9, 0.2), run(0.3, 0.3)]
    ax, contours = plot.style.axes(None), []
    monkeypatch.setattr(ax, "contour", lambda *given, **_: contours.extend(given))
    plot.surface(fits, "probs[0]", "probs[1]", resolution=7, ax=ax)
    p, q, z, _ = contours
    first, second = (stats.binom.pmf(HEADS, 10, v[..., None]) for v in np.meshgrid(p, q))
    np.testing.assert_allclose(z, np.log((first + second) / 2).sum(-1))
    paths = {tuple(line.get_xydata()[0]): line for line in ax.lines if line.get_marker() == "."}
    colours = [paths[start].get_color() for start in [(0.6, 0.5), (0.9, 0.2), (0.3, 0.3)]]
    assert colours[0] == colours[1] != colours[2]
    np.testing.assert_allclose(paths[0.6, 0.5].get_xydata()[-1], fits[0].params.components.probs)


def test_traces_show_the_gap_or_a_parameter_and_mark_the_burn_in():
    options = {"start": {"probs": [0.6, 0.5]}, "trace_params": True, "rng": 0}
    em, sem = (
        emkit.fit(COINS, TOSSES, algorithm=a, **options) for a in (emkit.EM(), emkit.SEM(20))
    )
    gap = plot.traces(em, "gap")
    assert gap.get_yscale() == "log"
    np.testing.assert_allclose(gap.lines[0].get_ydata()[:3], em.loglik - em.trace.loglik[:3])
    _, burn_in, rest = plot.traces({"EM": em, "SEM": sem}, "probs[1]").lines
    assert burn_in.get_xdata()[-1] == rest.get_xdata()[0] == sem.chain.burn_in
    assert rest.get_ydata()[-1] == sem.params.components.probs[1]


def test_criteria_have_a_line_for_each_family_and_mark_the_best_and_the_failed():
    models = [emkit.GaussianMixture(k, c) for c in ("full", "diag") for k in (2, 1, 999)]
    selection = emkit.select(models, FAITHFUL, rng=0)
    full, diagonal, best, failed = plot.criteria(selection).lines
    assert list(full.get_xdata()) == [1, 2, 999]
    assert diagonal.get_ydata()[0] == pytest.approx(emkit.fit(models[4], FAITHFUL).bic)
    assert best.get_xydata().tolist() == [[2, pytest.approx(selection.best.bic)]]
    assert list(failed.get_xdata()) == [999, 999]


def test_bad_spans_are_refused():
    fit = emkit.fit(COINS, TOSSES, start={"probs": [0.6, 0.5]})
    with pytest.raises(ValueError, match=r"\(low, high\)"):
        plot.bounds(fit, "probs[0]", (1, 0))
    with pytest.raises(ValueError, match="within"):
        plot.bounds(fit, "probs[0]", (0, 0.5), start=0.7)
    with pytest.raises(ValueError, match="not valid"):
        plot.bounds(fit, "probs[0]", (2, 3))


def test_criteria_of_models_without_components_stand_side_by_side():
    x = matrix("iris.csv", "sepal_length", "sepal_width", "petal_length", "petal_width")
    selection = emkit.select([emkit.FactorAnalysis(q, "spherical") for q in (1, 2)], x, rng=0)
    ax = plot.criteria(selection)
    assert [label.get_text() for label in ax.get_xticklabels()] == [c.name for c in selection]
    assert list(ax.lines[0].get_ydata()) == [candidate.fit.bic for candidate in selection]


def test_a_hopeless_family_does_not_flatten_the_other_criteria():
    models = [emkit.GaussianMixture(k, c) for c in ("full", "tied", "EII") for k in (2, 3)]
    selection = emkit.select(models, FAITHFUL, rng=0)
    ax, values = plot.criteria(selection), [candidate.value for candidate in selection]
    assert max(values[:4]) < ax.get_ylim()[1] < min(values[4:])
    assert ax.lines[2].get_label() == "Gaussian(covariance='EII') (off the top)"
