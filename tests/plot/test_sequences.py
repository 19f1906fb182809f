import numpy as np
import pandas as pd
import pytest

import emkit
from emkit import plot
from tests.reference import table


def test_the_background_is_the_most_probable_path_of_the_chosen_sequence():
    counts = pd.Series([1, 0, 2, 30, 28, 1, 31, 29, 33, 2], name="calls")
    data = emkit.Sequences([counts[:4], counts[4:]])
    model = emkit.HiddenMarkov(emkit.families.Poisson(), 2)
    fit = emkit.fit(model, data, start={"rates": [1, 30]})
    ax = plot.series(fit, sequence=1)
    background = ax.collections[0]
    assert background.get_array().tolist() == [[1, 0, 1, 0]]
    assert background.get_coordinates()[0, :, 0].tolist() == [-0.5, 0.5, 1.5, 4.5, 5.5]
    assert ax.get_ylabel() == "calls"
    assert plot.histogram(fit).get_legend().texts[0].get_text() == "state 0 (50%)"
    with pytest.raises(ValueError, match="from 0 to 1"):
        plot.series(fit, sequence=2)


def test_a_smoothed_line_passes_through_the_expected_value_of_a_blank():
    flow = table("nile.csv")["flow"]
    flow[40] = np.nan
    fit = emkit.fit(emkit.LinearStateSpace(1), flow, start=emkit.starts.Init(), rng=0, tol=0.1)
    smoothed = plot.series(fit).lines[1].get_ydata()
    assert smoothed[40] == pytest.approx(np.ravel(fit.impute())[40])


def test_an_index_of_dates_gives_the_times():
    days = pd.to_datetime(["1970-01-02", "1970-01-04", "1970-01-10", "1970-01-12"])
    model = emkit.HiddenMarkov(emkit.families.Poisson(), 2)
    fit = emkit.fit(model, pd.Series([1, 2, 30, 28], days), start={"rates": [1, 30]})
    ax = plot.series(fit)
    assert ax.collections[0].get_coordinates()[0, :, 0].tolist() == [0, 6, 12]  # days since 1970
    assert ax.get_xlabel() == "date"
    with pytest.raises(TypeError, match="column='calls'"):
        plot.series(fit, "calls")
