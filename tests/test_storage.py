import hashlib
import json
import os
import pickle
import sys
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import emkit
from emkit import DataError, GaussianMixture, load, save, tree
from tests.inference import plugins, zoo
from tests.reference import FAITHFUL, ROOT, matrix

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def path(tmp_path):
    save(zoo.fitted("frame"), tmp_path / "fit.emkit")
    return tmp_path / "fit.emkit"


def same(first, second):
    pairs = zip(tree.walk(first), tree.walk(second), strict=True)
    return type(first) is type(second) and all(repr(a[:2]) == repr(b[:2]) for a, b in pairs)


def rewrite(path, change):
    """Change the header, as the documented format allows any program to."""
    first, _, text, blob = path.read_bytes().split(b"\n", 3)
    body = change(text.decode()).encode() + b"\n" + blob
    assert not body.startswith(text)
    check = f"{len(body)} {hashlib.sha256(body).hexdigest()}".encode()
    path.write_bytes(b"\n".join([first, check, body]))


@pytest.mark.parametrize("name", zoo.ALL)
def test_every_model_comes_back_the_same_from_a_file_and_from_pickle(name, path):
    fit, data = zoo.fitted(name), zoo.ALL[name][1]
    save(fit, path)
    loaded = load(path, fit.model if name in zoo.USERS else None)
    assert loaded.data is None
    for copy in (loaded, pickle.loads(pickle.dumps(fit))):
        assert same(copy.params, fit.params)
        assert repr(copy) == repr(fit)
        assert copy.score(data) == fit.score()
        if hasattr(fit.model, "predict"):
            np.testing.assert_equal(copy.predict(data), fit.predict())
    resumed = emkit.fit(loaded.model, data, start=loaded)
    assert resumed.trace.loglik[0] == pytest.approx(fit.loglik, abs=1e-9)


def test_a_loaded_fit_gives_standard_errors_once_it_has_its_data(path):
    with pytest.raises(DataError, match="no training data"):
        emkit.standard_errors(load(path))
    expected = emkit.standard_errors(zoo.fitted("frame"))
    assert same(emkit.standard_errors(load(path), zoo.FRAME), expected)


def test_a_run_resumed_from_a_checkpoint_goes_on_as_if_unbroken(path):
    options = {"algorithm": emkit.EM(), "tol": 0, "rng": 0}
    model, start = GaussianMixture(3), emkit.starts.RandomPoints()
    save(emkit.fit(model, FAITHFUL, start=start, max_iter=7, **options), path)
    resumed = emkit.fit(model, FAITHFUL, start=load(path), max_iter=5, **options)
    unbroken = emkit.fit(model, FAITHFUL, start=start, max_iter=12, **options)
    np.testing.assert_allclose(resumed.trace.loglik, unbroken.trace.loglik[7:], rtol=1e-13)


def test_the_trace_the_optima_and_the_chain_are_kept(path):
    options = {"start": emkit.starts.Init(), "trace_params": True, "rng": 2**70}
    fit = emkit.fit(GaussianMixture(2), FAITHFUL, algorithm=emkit.SEM(5), **options)
    save(fit, str(path))
    loaded = load(str(path))
    for part in ("trace", "optima", "chain", "seed", "status", "message", "n_passes"):
        assert same(getattr(loaded, part), getattr(fit, part))


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
LEAVES |= arrays.arrays(
    st.sampled_from(["f8", "f4", "i2", "?", "c16", "U2"]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)


def branches(inner):
    return (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers() | st.text(), inner)
    )


@given(params=st.recursive(LEAVES, branches, max_leaves=6))
def test_any_tree_comes_back(params, tmp_path_factory):
    path, fit = tmp_path_factory.getbasetemp() / "tree", zoo.fitted("float")
    save(attrs.evolve(fit, params=params), path)
    loaded = load(path, fit.model).params
    assert type(loaded) is type(params)
    np.testing.assert_equal(loaded, params)


def test_no_training_data_is_saved_even_if_the_model_holds_it(path):
    model = plugins.Gaussians()
    model.kept = FAITHFUL
    save(attrs.evolve(zoo.fitted("attrs"), model=model), path)
    assert FAITHFUL[0].tobytes() not in path.read_bytes()
    assert path.stat().st_size < FAITHFUL.nbytes


def test_a_users_model_and_classes_must_be_passed(path):
    save(zoo.fitted("family"), path)
    with pytest.raises(DataError, match=r"'Geometric'.*Pass the model"):
        load(path)
    with pytest.raises(DataError, match="k: 2 was saved, and 3 given"):
        load(path, emkit.Mixture(plugins.Geometric(), 3))

    class Hidden(NamedTuple):
        value: float

    fit = attrs.evolve(zoo.fitted("float"), params=Hidden(0.5))
    save(fit, path)
    with pytest.raises(DataError, match=r"'Hidden'.*classes="):
        load(path, fit.model)
    assert same(load(path, fit.model, classes=[Hidden]).params, fit.params)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"fit\.params holds a set"):
        save(attrs.evolve(zoo.fitted("float"), params={1}), path)

    def disk_full(descriptor):
        raise OSError("full")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="full"):
        save(zoo.fitted("float"), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_truncated_flipped_foreign_and_newer_files_are_refused(path):
    good = path.read_bytes()
    spoilt = [good[:n] for n in (0, 5, 11, 40, 200, len(good) - 1)] + [good + b"\0"]
    spoilt += [
        good[:n] + bytes([good[n] ^ 1]) + good[n + 1 :] for n in (13, 50, 300, len(good) - 1)
    ]
    cases = [(content, "truncated or damaged") for content in spoilt]
    cases += [(pickle.dumps(1), "not a file that emkit"), (good.replace(b"1", b"2", 1), "newer")]
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(DataError, match=message):
            load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"shape":[2,2,2]', '"shape":[2000000000,2000000000]'),
        ('"shape":[2,2,2]', '"shape":[2000000000,0]'),
        ('"shape":[2,2,2]', '"shape":[-1]'),
        ('"<f8"', '"|O"'),
        ('"shape":[2,2,2]', '"shape":[2,4]'),
        ('"<f8"', '"<i8"'),
        ('"kept":{"tuple":[0,1]}', '"kept":{"tuple":[0,7]}'),
        ('"levels":{"dict":[]}', '"levels":0'),
        ('"k":2', '"k":10000000000'),
        ('"Mixture"', '"HiddenMarkov"'),
        ('"Gaussian"', '"this.s"'),
        ('"MixtureParams","own":false', '"this.s","own":true'),
        ('"message":""', '"message":' + "[" * 100_000),
    ],
    ids=lambda text: text[:30],
)
def test_absurd_sizes_and_foreign_names_are_refused_under_a_right_checksum(path, old, new):
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(DataError):
        load(path)
    assert "this" not in sys.modules


def test_a_record_may_have_been_renamed_or_have_gained_a_field(path):
    rewrite(path, lambda text: text.replace("MixtureParams", "OlderName"))
    rewrite(path, lambda text: text.replace(',"prior":null}}}}', "}}}}"))
    assert same(load(path).params, zoo.fitted("frame").params)


@settings(max_examples=40)
@given(draw=st.data())
def test_any_wrong_value_in_the_header_gives_a_fit_or_a_data_error(draw, tmp_path_factory):
    def spoil(text):
        header = node = json.loads(text)
        while True:
            key = draw.draw(
                st.sampled_from(list(node if isinstance(node, dict) else range(len(node))))
            )
            if (
                not (node[key] and isinstance(node[key], dict | list))
                or draw.draw(st.integers(0, 3)) == 3
            ):
                node[key] = draw.draw(st.sampled_from([None, -1, 10**30, 0.5, "x", [], {}, [[]]]))
                return json.dumps(header)
            node = node[key]

    path = tmp_path_factory.getbasetemp() / "spoilt"
    save(zoo.fitted("markov"), path)
    rewrite(path, spoil)
    try:
        assert isinstance(load(path), emkit.Fit)
    except DataError as error:
        assert str(path) in str(error)  # noqa: PT017


def test_a_version_1_file_still_loads_and_predicts():
    fit = load(FIXTURES / "v1-frame.emkit")
    assert fit.model == GaussianMixture(2)
    assert fit.score(zoo.FRAME) == pytest.approx(-1130.264, abs=1e-3)  # as in mclust
    assert np.bincount(fit.predict(zoo.FRAME[["waiting", "eruptions"]])).tolist() == [97, 175]


CARS = matrix("mtcars.csv", "mpg", "disp", "hp", "wt", "qsec")
VERSION_1 = {
    "prior": FAITHFUL,
    "t": FAITHFUL,
    "product": FAITHFUL,
    "markov": FAITHFUL[:, 1],
    "regression": emkit.Rows(FAITHFUL[:, 1], covariates=FAITHFUL[:, 0]),
    "factors": CARS,
    "state-space": FAITHFUL[:, 1],
}


@pytest.mark.parametrize("name", VERSION_1)
def test_version_1_files_of_other_models_give_the_likelihood_that_they_record(name):
    """These files are the format's promise: never write them again."""
    fit = load(FIXTURES / f"v1-{name}.emkit")
    assert fit.score(VERSION_1[name]) == pytest.approx(fit.loglik, abs=1e-8)
