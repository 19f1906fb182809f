"""Mapped files and batches give the fit that the same rows give in memory."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emkit
from emkit import Batches, DataError, GaussianMixture, Mixture, Rows, families, starts
from emkit.data.stored import is_mapped
from emkit.execution import pose
from tests.execution.helpers import (
    START,
    STEPS,
    TwoMeans,
    assert_same_fit,
    clusters,
    mapped,
    pieces,
)

MODEL, X = GaussianMixture(3), clusters(6000)
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.fixture(scope="module")
def fit():
    return emkit.fit(MODEL, FRAME, start=START, **STEPS)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_mapped_array_equals_array(dtype, order, tmp_path):
    x = (X * (1 if "f" in dtype else 3)).astype(dtype, order=order)
    on_disk = mapped(x, tmp_path)
    assert pose(MODEL, on_disk, np.random.default_rng(0)).source is not None
    fits = [emkit.fit(MODEL, data, start=START, **STEPS) for data in (on_disk, x)]
    assert_same_fit(*fits)
    assert fits[0].icl == pytest.approx(fits[1].icl, rel=1e-12)


@given(st.lists(st.integers(0, len(X)), max_size=4).map(sorted))
def test_the_cuts_do_not_matter(fit, edges):
    assert_same_fit(emkit.fit(MODEL, Batches(pieces(X, *edges)), start=START, **STEPS), fit)


class Reader:
    def __iter__(self):
        return iter(pieces(X, 1, 4000))


@pytest.mark.parametrize(
    "data",
    [
        Reader(),
        Reader().__iter__,
        pieces(X, 2500),
        Batches([part.tolist() for part in pieces(X, 10, 10)]),
        Batches([FRAME[:100], FRAME[100:][["b", "a"]]]),
        Batches(pieces(pl.from_pandas(FRAME), 100, 100)),
        Batches([Rows(X[:100], weights=np.ones(100)), Rows(X[100:])]),
    ],
    ids=["iterable", "function", "list", "lists", "reordered", "polars", "partly weighted"],
)
def test_every_form_of_batches_gives_one_fit(data, fit):
    assert_same_fit(emkit.fit(MODEL, data, start=START, **STEPS), fit)


def test_parquet_row_groups(fit, tmp_path):
    pq.write_table(pa.Table.from_pandas(FRAME), tmp_path / "x.parquet", row_group_size=2500)
    with pq.ParquetFile(tmp_path / "x.parquet") as file:
        streamed = emkit.fit(MODEL, Batches(file.iter_batches), start=START, **STEPS)
    assert_same_fit(streamed, fit)
    assert streamed.layout.columns == ("a", "b")


def test_default_search_finds_the_clusters_of_a_sorted_file(tmp_path):
    x = clusters(30_000, shuffled=False)
    fit = emkit.fit(MODEL, mapped(x, tmp_path), rng=0)
    assert fit.converged
    assert fit.loglik == pytest.approx(emkit.fit(MODEL, x, start=START).loglik, abs=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_subsample_is_the_one_drawn_in_memory(weighted, tmp_path):
    weights = np.r_[np.zeros(1500), np.arange(4500) % 4 / 2] if weighted else None
    ours, theirs = (
        pose(MODEL, Rows(x, weights=weights), np.random.default_rng(0)).subsample(500).data
        for x in (mapped(X, tmp_path), X)
    )
    np.testing.assert_array_equal(ours.x, theirs.x)
    np.testing.assert_array_equal(ours.weights, theirs.weights)


def test_rows_of_a_mapped_array_take_their_extras(tmp_path):
    extras = {"weights": np.r_[np.zeros(1500), np.arange(4500) % 3], "labels": np.full(6000, -1)}
    extras["labels"][-1] = 2
    rows = Rows(mapped(X.astype("f4"), tmp_path), **extras)
    expected = emkit.fit(MODEL, Rows(X.astype("f4"), **extras), start=START, **STEPS)
    assert_same_fit(emkit.fit(MODEL, rows, start=START, **STEPS), expected)
    assert "not yet read" in repr(rows)
    assert rows.x.dtype == float  # any other use reads it


def test_mapped_counts_with_one_number_of_trials(tmp_path):
    counts = np.random.default_rng(0).binomial(9, [0.2, 0.7] * 3000).astype("u1")
    model, start = emkit.BinomialMixture(2), {"probs": [0.3, 0.6]}
    data = (mapped(counts, tmp_path), counts)
    assert_same_fit(*(emkit.fit(model, Rows(x, trials=9), start=start, **STEPS) for x in data))


def test_a_mapped_design_matrix_stays_on_disk(tmp_path):
    model, y = Mixture(families.LinearRegression(), 2), X[:, 0] * (X[:, 1] > 3) + X[::-1, 1]
    data = [Rows(y, covariates=x) for x in (mapped(X, tmp_path), X)]
    start = emkit.fit(model, data[1], start=starts.Init(), **STEPS)
    assert_same_fit(*(emkit.fit(model, rows, start=start, **STEPS) for rows in data))
    assert "not yet read" in repr(data[0])


def test_partition_starts_from_the_labels_of_all_the_batches():
    start = starts.Partition(np.where(X[:, 1] > 4, 2, X[:, 0] > 2))
    data = (Batches(pieces(X, 10, 2500)), X)
    assert_same_fit(*(emkit.fit(MODEL, x, start=start, **STEPS) for x in data))


@pytest.mark.parametrize("algorithm", [emkit.EM(), emkit.CEM(), emkit.SEM()], ids=repr)
def test_threads_do_not_change_the_fit(algorithm, tmp_path):
    options = STEPS | {"algorithm": algorithm, "start": START}
    x = mapped(X, tmp_path)
    assert_same_fit(*(emkit.fit(MODEL, x, workers=n, **options) for n in (1, 3)), rel=0)


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for n in (70_000, 210_000):
        x = mapped(clusters(n).astype("f4"), tmp_path, f"x{n}")
        tracemalloc.start()
        emkit.fit(MODEL, x, start=START, workers=1, **STEPS | {"max_iter": 0}).score()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 140_000  # one byte for each extra row


# What a survey finds must hold for every row.


def with_column(column):
    return np.column_stack([X, column])


def off_plane():
    x = with_column(X[:, 0] + X[:, 1])
    x[4321] = [2, 2, 5]  # no column's extreme
    return x


def late_blanks():
    x = with_column(np.random.default_rng(0).normal(size=len(X)))
    x[:5990, 2] = np.nan
    return x


@pytest.mark.parametrize(
    ("x", "n_left_out"),
    [
        (with_column(np.ones(len(X))), 1),
        (with_column(np.arange(len(X)) == 4321), 0),
        (with_column(X[:, 0] + X[:, 1]), 1),
        (with_column(X[:, 0] + X[:, 1]).astype("f4"), 1),
        (off_plane(), 0),
        (late_blanks(), 0),
    ],
    ids=["constant", "all but once", "collinear", "in float32", "off the plane", "late cells"],
)
def test_columns_are_judged_on_the_whole_input(x, n_left_out):
    options = STEPS | {"start": starts.Init(), "warn": False}
    fits = [emkit.fit(GaussianMixture(1), d, **options) for d in (Batches(pieces(x, 99)), x)]
    assert len(fits[0].notes) == n_left_out
    assert fits[0].notes == fits[1].notes
    np.testing.assert_array_equal(*(fit.layout.frame.floor for fit in fits))


@pytest.mark.parametrize("values", [["b", "d", "c", "a"], [1, 7, 3, 5]])
def test_a_category_seen_once_is_known(values):
    cells = np.random.default_rng(0).choice(values[:2], (6000, 3))
    cells[4321, 0], cells[5999, 0] = values[2:]
    frame, model = pd.DataFrame(cells, columns=list("xyz")), Mixture(families.Categorical(), 2)
    start = emkit.fit(model, frame, start=starts.Init(), **STEPS)
    data = (Batches(pieces(frame, 1, 3000)), frame)
    assert_same_fit(*(emkit.fit(model, x, start=start, **STEPS) for x in data))


def test_too_many_categories_are_refused_with_the_limit():
    with pytest.raises(DataError, match="over 10,000 categories"):
        emkit.fit(Mixture(families.Categorical(), 1), Batches(pieces(np.arange(10_001), 6000)))


def test_distinct_rows_are_counted_over_all_the_batches():
    x = np.zeros(6000)
    x[[1001, 4321, 5555]] = 1, 3, 2
    pose(GaussianMixture(4), Batches(pieces(x, 99)), np.random.default_rng(0))
    with pytest.raises(DataError, match=r"k is 5, but x has only 4 distinct .* 6000"):
        emkit.fit(GaussianMixture(5), Batches(pieces(x, 99)))


def test_errors_name_the_first_bad_row_of_the_whole_input(fit, tmp_path):
    x, weights = X.copy(), np.ones(len(X))
    x[[4321, 5400], 1], weights[4321] = np.inf, -1
    text = FRAME.astype(object)
    text.iloc[4321, 0] = "n/a"
    for data in (
        mapped(x, tmp_path, "bad"),
        Batches(pieces(x, 7, 2000)),
        Batches(pieces(text, 7, 2000)),
        Rows(mapped(X, tmp_path), weights=weights),
        lambda: (Rows(X[i : i + 3000], weights=weights[i : i + 3000]) for i in (0, 3000)),
    ):
        for use in (lambda data: emkit.fit(MODEL, data, workers=3), fit.score):
            with pytest.raises(DataError, match="row 4321 is"):
                use(data)


def test_any_view_of_a_mapping_stays_on_disk(tmp_path):
    x = mapped(X, tmp_path)
    for view in (np.asarray(x)[1:].T[0], np.frombuffer(x.base, np.uint8)):
        assert is_mapped(view)
    assert not is_mapped(x.copy()[1:])


def test_unusable_batches_are_refused(tmp_path):
    used_up = iter(pieces(X, 10))
    for data, message in [
        (iter(pieces(X, 10)), "read only once.*Batches.*OnlineEM"),
        (Batches(lambda: used_up), "6000 rows on the first pass, and 0"),
        (Batches([X[:0]]), "no rows"),
        (Batches([X, X[:, :1]]), "same columns"),
        (Batches([Rows(X), Rows(X, trials=3)]), "differ in their trials"),
        (Batches(lambda: X), "not a ndarray"),
        (Batches(lambda: None), "not a NoneType"),
        (Batches([1.0, 2.0]), "A batch must be"),
        (Rows(mapped(X, tmp_path), weights=np.zeros(6000)), "all zero"),
        (Rows(mapped(X, tmp_path, "y"), weights=np.ones(6001)), r"weights has shape \(6001,\)"),
    ]:
        with pytest.raises(DataError, match=message):
            emkit.fit(MODEL, data)
    with pytest.raises(DataError, match="read only once"):
        Batches(iter([X]))


def test_scores_and_predictions_stream(fit, tmp_path):
    on_disk, batches = mapped(X, tmp_path), pieces(X, 10, 10, 3500)
    for data in (on_disk, Batches(batches), iter(batches)):
        assert fit.score(data) == pytest.approx(fit.loglik, rel=1e-12)
    np.testing.assert_array_equal(fit.predict(on_disk), fit.predict(X))
    answers = list(fit.predict_proba(iter(batches)))
    assert [len(answer) for answer in answers] == [10, 0, 3490, 2500]
    np.testing.assert_allclose(np.concatenate(answers), fit.predict_proba(X), atol=1e-12)


def test_a_pickled_fit_leaves_the_file_behind(fit, tmp_path):
    for data in (mapped(X, tmp_path), Batches(lambda: [X])):
        copy = pickle.loads(pickle.dumps(emkit.fit(MODEL, data, start=START, **STEPS)))
        assert copy.data is None
        assert copy.score(X) == pytest.approx(fit.loglik)


def test_a_batch_is_imputed_in_its_own_form(fit):
    frame = FRAME.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    filled = pd.concat(fit.impute(Batches(pieces(frame, 3500))))
    pd.testing.assert_frame_equal(filled, fit.impute(frame))


# A user's model


class Named(TwoMeans):
    def column(self, data):
        return super().column(data["a"])


class Centring(TwoMeans):
    def prepare(self, data):
        return data - data.mean()


def test_a_model_with_split_takes_large_data(tmp_path):
    expected = emkit.fit(TwoMeans(), X[:, 0], start=np.array([0.0, 4.0]))
    for model, data in [
        (TwoMeans(), mapped(X[:, 0], tmp_path)),
        (Named(), Batches(pieces(FRAME, 10, 10))),
        (Named(), Batches(pieces(pl.from_pandas(FRAME), 10))),
        (Named(), Batches(pa.Table.from_pandas(FRAME).to_batches(2500))),
        (Named(), Batches([{"a": part[:, 0], "b": part} for part in pieces(X, 10)])),
    ]:
        fit = emkit.fit(model, data, start=starts.Init(), rng=0)
        assert fit.loglik == pytest.approx(expected.loglik, abs=1e-6)
        assert np.hstack(list(fit.predict())).sum() == expected.predict().sum()


def test_a_model_whose_sums_do_not_add_up_is_never_cut(tmp_path):
    x, options = np.sort(X[:, 0]), STEPS | {"start": np.array([-1.0, 2.0])}
    fit = emkit.fit(Centring(), mapped(x, tmp_path), **options)
    assert_same_fit(fit, emkit.fit(Centring(), x, **options))
    assert fit.score() == fit.loglik
    with pytest.raises(DataError, match="do not add up"):
        emkit.fit(Centring(), Batches(pieces(x, 3000)))


def test_batches_need_independent_rows():
    class Chain(TwoMeans):
        sequential = True

    methods = {name: method for name, method in vars(TwoMeans).items() if name != "split"}
    with pytest.raises(emkit.MissingMethodError, match="`split`"):
        emkit.fit(type("Whole", (), methods)(), Batches([X]))
    with pytest.raises(DataError, match="reads them as a sequence"):
        emkit.fit(Chain(), Batches([X]))
