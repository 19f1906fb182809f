import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from emkit.data import Rows
from emkit.data.sequences import Sequences, as_sequences
from emkit.errors import DataError


def test_a_list_equals_one_table_with_lengths():
    x = np.arange(12.0).reshape(6, 2)
    for sequences in Sequences([x[:1], x[1:4].tolist(), x[4:]]), Sequences(x, lengths=[1, 3, 2]):
        assert_array_equal(sequences.rows.x, x)
        assert_array_equal(sequences[1].x, x[1:4])


def test_results_come_back_as_the_data_came():
    x = np.arange(3)
    assert [len(part) for part in Sequences([x[:1], x[1:]]).unstack(x)] == [1, 2]
    assert Sequences(x, lengths=[1, 2]).unstack(x) is x


def test_a_bare_table_is_one_sequence_and_comes_back_bare():
    sequences = as_sequences([1, 2, 3])
    assert len(sequences) == 1
    assert sequences.unstack(np.zeros(3)).shape == (3,)


def test_columns_and_covariates_are_matched_by_name():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    swapped = frame[["b", "a"]]
    rows = Sequences([Rows(frame, covariates=frame), Rows(swapped, covariates=swapped)]).rows
    assert rows.columns == ("a", "b")
    assert_array_equal(rows.x, [[1, 3], [2, 4]] * 2)
    assert_array_equal(rows.covariates, rows.x)


def test_a_text_has_one_code_in_every_sequence():
    rows = Sequences([["g", "t"], ["a", None, "t"], [None]]).rows
    assert rows.levels == {0: ("a", "g", "t")}
    assert_array_equal(rows.x[:, 0], [1, 2, 0, np.nan, 2, np.nan])


def test_a_sequence_without_labels_has_unknown_states():
    assert_array_equal(Sequences([[5], Rows([6, 7], labels=[1, 0])]).rows.labels, [-1, 1, 0])


@pytest.mark.parametrize(
    ("items", "lengths", "message"),
    [
        ([[1], [], [2]], None, "Sequence 1: x has no rows"),
        ([[1], [2], [[1, 2]]], None, r"Sequence 2: x has 2 column\(s\), but 1"),
        ([Rows([1], trials=2), [1]], None, "Sequence 1: trials"),
        ([Rows([1], weights=[2])], None, "Sequence 0: weights"),
        ([pd.DataFrame({"a": [1], c: [1]}) for c in "bc"], None, "Sequence 1: .*'b'.*'c'"),
        ([], None, "no sequences"),
        (pd.DataFrame({"a": [1]}), None, "list of sequences"),
        ([1, 2], [2, 0], "Sequence 1 has length 0"),
        ([1, 2], [1, 2], "add up to 3"),
        ([1, 2, 3], [1.5, 1.5], "whole numbers"),
    ],
)
def test_bad_sequences_are_named(items, lengths, message):
    with pytest.raises(DataError, match=message):
        Sequences(items, lengths=lengths)


def test_a_refused_cell_is_placed_within_its_sequence():
    sequences = Sequences([[1, 2], [3, -4]])
    with pytest.raises(DataError, match="Sequence 1: x, column 0, row 1 is -4"):
        sequences.checked(lambda rows: rows.refuse(rows.x < 0, "No."))


def test_a_ragged_list_points_to_sequences():
    with pytest.raises(DataError, match=r"emkit\.Sequences"):
        as_sequences([[1, 2], [3]])


def test_taken_and_chunked_sequences_stay_whole():
    sequences = Sequences([[0, 1], [2], [3, 4, 5], [6]])
    assert [s.x[:, 0].tolist() for s in sequences.take([2, 0, 2])] == [[3, 4, 5], [0, 1], [3, 4, 5]]
    chunks = [[s.x[:, 0].tolist() for s in chunk] for chunk in sequences.chunks(3)]
    assert chunks == [[[0, 1], [2]], [[3, 4, 5]], [[6]]]


def test_a_pandas_groupby_is_one_sequence_a_group():
    table = pd.DataFrame({"who": list("abaab"), "x": [1.0, 2, 3, 4, 5]})
    sequences = Sequences(table.groupby("who")[["x"]])
    assert [rows.x[:, 0].tolist() for rows in sequences] == [[1, 3, 4], [2, 5]]
