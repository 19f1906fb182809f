"""Real tables, and fits of them by independent software."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
# Two tables may not be redistributed. Their tests run only where a copy lies beside the checkout.
FOLDERS = [ROOT / "examples" / "data", ROOT.parent / "shared" / "reference" / "data"]


def table(name):
    """A CSV file as a dict of columns: floats with NaN for blanks, or else text."""
    paths = [folder / name for folder in FOLDERS if (folder / name).exists()]
    if not paths:
        pytest.skip(f"{name} is not distributed with emkit")
    with paths[0].open(newline="") as file:
        header, *rows = csv.reader(file)
    return {key: _column(cells) for key, *cells in zip(header, *rows, strict=True)}


def _column(cells):
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)


def matrix(name, *columns):
    columns_by_name = table(name)
    return np.column_stack([columns_by_name[column] for column in columns])


def cases(topic):
    """The expected fits of one topic, by id."""
    text = (ROOT / "tests" / "expected" / f"{topic}.json").read_text()
    return {case["id"]: case for case in json.loads(text)}


def partition(case):
    """A case's starting or known labels, from 0."""
    column = case.get("label_column") or case["start"]["partition_column"]
    return np.unique(table(case["data"])[column], return_inverse=True)[1]


FAITHFUL = matrix("faithful.csv", "eruptions", "waiting")
FAITHFUL.flags.writeable = False
