"""Input that cannot be used gets a DataError that names the place."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import emkit
from emkit import DataError, Rows

X = [[1, 2], [3, 5], [2, 2], [4, 1]]
NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"weights": [1, 1, 1]}, r"weights has shape \(3,\), but x has 4 rows"),
        ({"weights": X}, r"weights has shape \(4, 2\)"),
        ({"weights": [1, 1, -1, -2]}, "weights, column 0, row 2 is -1"),
        ({"weights": pd.Series([1, NAN, 1, 1], name="w")}, "weights, column 'w', row 1 is nan"),
        ({"weights": [1, INF, 1, 1]}, "weights, column 0, row 1 is inf"),
        ({"weights": [0, 0, 0, 0]}, "weights are all zero"),
        ({"weights": [1, 1, "a", 1]}, "weights, column 0, row 2 is the text 'a'"),
        ({"labels": [0, 1, 2, 0]}, "labels, row 2 is 2, but k is 2"),
        ({"labels": [0, 0.5, 1, 0]}, "labels, column 0, row 1 is 0.5"),
        ({"labels": [0, -2, 1, 0]}, "labels, column 0, row 1 is -2"),
        ({"labels": [0, NAN, 1, 0]}, "row 1 is nan.*-1 is unknown"),
        ({"trials": [5, 5]}, "trials has shape"),
        ({"trials": [5, 5.5, 5, 5]}, "trials, column 0, row 1 is 5.5"),
        ({"trials": -1}, "trials, column 0, row 0 is -1"),
        ({"trials": 4}, "x, column 1, row 1 is 5.*trials"),
        ({"covariates": {"age": [1, 2, NAN, 4]}}, "covariates, column 'age', row 2 is nan"),
    ],
)
def test_a_bad_extra_is_named(extras, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(emkit.BinomialMixture(2), Rows(X, **{"trials": 9} | extras))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([], "no rows"),
        (np.empty((0, 2)), "no rows"),
        (np.empty((3, 0)), "no columns"),
        (pd.DataFrame({"a": []}), "no rows"),
        (pl.DataFrame(), "no columns"),
        ([[1, 2], [3]], "unequal length"),
        ({"a": [1, 2], "b": [3]}, "column 'b' has shape"),
        (np.ones((2, 2, 2)), "3 dimensions"),
        (3.0, "not a float"),
        (None, "not a NoneType"),
        ("data.csv", "not a str"),
        (sparse.eye_array(3), "must be a dense"),
        ([1j, 2, 3], "complex"),
        ([[1, 2], [3, -INF], [INF, 1]], "column 1, row 1 is -inf"),
        (pl.DataFrame({"a": [1.0, 2.0, INF]}), "column 'a', row 2 is inf"),
        (pd.DataFrame({"a": [1, 2, 3], "b": ["1", "n/a", "3"]}), "'b', row 1 is the text 'n/a'"),
        (pd.DataFrame({"a": ["1,5", "2,5", "3"]}), "'a', row 0 is the text '1,5'"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=3)}), "'day', row 0 is the text"),
        (pd.DataFrame({"a": [[1], [2], [3]]}), "'a' must hold one number"),
        (pd.DataFrame(X, columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame({"a": [1, 2, 3], "b": None}), "column 'b' is all missing"),
        ([[1, 2]] * 9, "k is 2, but x has only 1 distinct row.* its 9"),
        (Rows([1, 2, 3], weights=[0, 5, 0]), "only 1 distinct"),
        (Rows([[1, NAN], [2, NAN], [3, 1]], weights=[1, 1, 0]), "column 1 is all missing"),
    ],
)
def test_a_bad_table_is_named(x, message):
    with pytest.raises(DataError, match=message):
        emkit.fit(emkit.GaussianMixture(2), x)


def test_a_bad_row_far_down_keeps_its_number():
    x = np.arange(300_000.0)
    x[299_990] = -1
    with pytest.raises(DataError, match="row 299990 is -1"):
        emkit.fit(emkit.Mixture(emkit.families.Poisson(), 2), x)
