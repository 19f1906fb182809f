"""Ordinary input in another form gives the same fit, and comes back in that form."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import emkit
from emkit import DataError, Rows, families
from emkit.data.distinct import collapse
from tests.reference import FAITHFUL

WHOLE = np.round(FAITHFUL * [10, 1])
HOLED = np.where(np.arange(WHOLE.size).reshape(-1, 2) % 11 == 3, np.nan, WHOLE)
NAMES = ["eruptions", "waiting"]
GROUPS = emkit.starts.Partition(1 * (WHOLE[:, 1] > 67))


def fit(data):
    return emkit.fit(emkit.GaussianMixture(2), data, start=GROUPS)


def read_only(x):
    x.flags.writeable = False
    return x


def with_none(x):
    return [[None if np.isnan(cell) else int(cell) for cell in row] for row in x]


def as_polars(x):
    return pl.DataFrame(with_none(x), schema=NAMES, orient="row")


FORMS = {
    "lists": with_none,
    "tuples": lambda x: tuple(map(tuple, x)),
    "float32": lambda x: x.astype(np.float32),
    "big-endian": lambda x: x.astype(">f8"),
    "objects": lambda x: x.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x[::-1], 2, 1)[::-1, ::2],
    "read-only": read_only,
    "masked": lambda x: np.ma.array(np.nan_to_num(x, nan=np.inf), mask=np.isnan(x)),
    "masked integers": lambda x: np.ma.array(np.nan_to_num(x).astype(int), mask=np.isnan(x)),
    "records": lambda x: np.rec.fromarrays(x.T, names=NAMES),
    "dict": lambda x: dict(zip(NAMES, x.T, strict=True)),
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES, index=np.arange(len(x))[::-1]),
    "pandas Int64": lambda x: pd.DataFrame(x, columns=NAMES).astype("Int64"),
    "pandas Float64": lambda x: pd.DataFrame(x).astype("Float64"),
    "pandas category": lambda x: pd.DataFrame(x).astype("category"),
    "pandas arrow": lambda x: pd.DataFrame(x).convert_dtypes(dtype_backend="pyarrow"),
    "polars": as_polars,
    "polars decimal": lambda x: as_polars(x).cast(pl.Decimal(10, 2)),
    "arrow": lambda x: pa.table(as_polars(x).to_dict()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("x", [WHOLE, HOLED], ids=["complete", "blanks"])
def test_every_form_gives_the_same_fit_and_is_unchanged(form, x):
    data, clean = FORMS[form](x.copy()), fit(x)
    result = fit(data)
    assert result.loglik == pytest.approx(clean.loglik, abs=1e-9)
    np.testing.assert_array_equal(result.predict(data), clean.predict())
    np.testing.assert_allclose(np.asarray(result.impute(), float), clean.impute())
    np.testing.assert_array_equal(Rows(data).x, x)


@pytest.mark.parametrize(
    "form", [list, np.uint8, np.int64, np.c_.__getitem__, pd.Series, pl.Series, pd.DataFrame]
)
def test_one_column_may_be_flat_and_of_any_integer_type(form):
    assert fit(form(WHOLE[:, 1].copy())).loglik == fit(WHOLE[:, 1]).loglik


@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_columns_are_printed_and_matched_by_name(form):
    frame = FORMS[form](WHOLE)
    result = fit(frame)
    assert "eruptions" in repr(result)
    assert result.score(frame[NAMES[::-1]]) == result.score(WHOLE) == pytest.approx(result.loglik)
    extra = type(frame)({"id": ["a"], "waiting": [80], "eruptions": [45]})
    assert result.predict(extra).tolist() == [1]
    with pytest.raises(DataError, match="lacks column 'eruptions'"):
        result.predict(frame[["waiting"]])
    with pytest.raises(DataError, match=r"has 1 column\(s\), but the fit was given 2"):
        result.predict(WHOLE[:, 0])


def test_covariates_are_matched_by_name():
    frame = pd.DataFrame({"a": WHOLE[:, 0], "b": np.arange(len(WHOLE)) % 7})
    model = emkit.Mixture(families.LinearRegression(), 2)
    result = emkit.fit(model, Rows(WHOLE[:, 1], covariates=frame), start=GROUPS)
    assert result.params.components.names == ("intercept", "a", "b")
    assert result.score(Rows(WHOLE[:, 1], covariates=frame[["b", "a"]])) == result.score()
    with pytest.raises(DataError, match="covariates lacks column 'b'"):
        result.score(Rows(WHOLE[:, 1], covariates=frame[["a"]]))
    with pytest.raises(DataError, match="covariates has 1 column"):
        result.score(Rows(WHOLE[:, 1], covariates=WHOLE[:, 0]))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_text_keeps_its_meaning_in_new_tables(make):
    frame = make({"pet": ["cat", "dog", "dog", "eel", None], "legs": [4, 4, 3, 0, 4]})
    result = emkit.fit(emkit.Mixture(families.Categorical(), 1), frame, rng=0)
    assert result.params.components.categories == (("cat", "dog", "eel"), (0, 3, 4))
    assert result.score(make({"legs": [4], "pet": ["eel"]})) == pytest.approx(np.log(0.25 * 0.6))
    filled = result.impute(make({"legs": [None, 3], "pet": [None, None]}))
    assert isinstance(filled, make)
    assert (list(filled["pet"]), list(filled["legs"])) == (["dog", "dog"], [4, 3])
    with pytest.raises(DataError, match=r"'pet', row 1 is 'fox'.*never saw"):
        result.predict(make({"pet": ["cat", "fox"], "legs": [4, 4]}))
    with pytest.raises(DataError, match=r"'legs', row 0 is 2.*never saw"):
        result.predict(make({"pet": ["cat"], "legs": [2]}))


def test_empty_text_is_a_missing_cell():
    rows = Rows([["b", 1], ["", 2], ["a", " "]])
    np.testing.assert_array_equal(rows.x, [[1, 1], [np.nan, 2], [0, np.nan]])
    assert rows.levels == {0: ("a", "b")}


def test_nullable_booleans_are_ones_and_zeros():
    for series in pd.Series([True, None, False], dtype="boolean"), pl.Series([True, None, False]):
        np.testing.assert_array_equal(Rows(series).x[:, 0], [1, np.nan, 0])


def test_imputing_keeps_the_index_and_the_columns_that_the_fit_left_out():
    frame = FORMS["pandas"](HOLED).assign(one=np.where(np.isnan(HOLED[:, 0]), np.nan, 1))
    filled = fit(frame).impute(frame.assign(note="a")[["note", "waiting", "one", "eruptions"]])
    assert filled.index.equals(frame.index)
    assert list(filled) == ["note", "waiting", "one", "eruptions"]
    np.testing.assert_allclose(filled[NAMES], fit(HOLED).impute())
    np.testing.assert_allclose(filled["one"], 1)


@pytest.mark.parametrize("form", [np.array, pd.Series, pl.Series])
def test_a_flat_column_is_imputed_as_one(form):
    x = form([1.0, np.nan, 3.0])
    filled = emkit.fit(emkit.Mixture(families.Poisson(), 1), x, rng=0).impute()
    assert type(filled) is type(x)
    assert list(filled) == pytest.approx([1, 2, 3])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(float, (30, 3), elements=st.sampled_from([-2, 0, 1, 7, np.nan])))
def test_collapsing_keeps_every_row_and_its_count(x):
    rows = collapse(Rows(x))
    again = np.repeat(rows.x, 1 if rows.weights is None else rows.weights.astype(int), 0)
    assert sorted(map(str, again)) == sorted(map(str, x))


def test_a_product_reads_a_number_as_a_label_before_a_position():
    frame = pd.DataFrame({1: [1, 2, 3], 0: [10, 20, 30]})
    parts = families.Product({0: families.Poisson(), 1: families.Gaussian()})
    result = emkit.fit(emkit.Mixture(parts, 1), frame, rng=0)
    assert result.params.components[0].rates == pytest.approx([20])


def test_intervals_and_dates_are_categories_and_are_printed():
    days = pd.to_datetime(["2020-01-01", None, "2020-01-01", "2020-01-02"])
    frame = pd.DataFrame({"age": pd.cut([1, 2, 3, 9], [0, 5, 10]), "day": days})
    result = emkit.fit(emkit.Mixture(families.Categorical(), 1), frame, rng=0)
    np.testing.assert_allclose(result.params.components.probs, [[[3 / 4, 1 / 4], [2 / 3, 1 / 3]]])
    assert "age ((0, 5], (5, 10])" in str(result)


@pytest.mark.parametrize("make", [lambda frame: frame, pl.from_pandas])
def test_columns_that_a_fit_does_not_use_come_back_as_they_were(make):
    table = pd.DataFrame(HOLED[:2], columns=NAMES).assign(
        id=pd.array([2**60 + 1, None], "Int64"), day=pd.to_datetime([None, "2020-01-01"])
    )
    filled = fit(pd.DataFrame(HOLED, columns=NAMES)).impute(make(table))
    assert filled[["id", "day"]].equals(make(table)[["id", "day"]])
    assert not np.isnan(np.asarray(filled[NAMES])).any()
