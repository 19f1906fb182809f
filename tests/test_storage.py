import hashlib
import os
import pickle
import re
import sys
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import emkit
from benchmarks import damage
from emkit import DataError, GaussianMixture, load, save, tree
from emkit.families import Cellwise, Gaussian, LinearRegression, Unlike
from emkit.storage.classes import BUILT_IN, PRIVATE
from tests.fixtures import write
from tests.inference import plugins, zoo
from tests.reference import FAITHFUL, ROOT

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
    save(attrs.evolve(fit, params=params, optima=[]), path)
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

    fit = attrs.evolve(zoo.fitted("float"), params=Hidden(0.5), optima=[])
    save(fit, path)
    with pytest.raises(DataError, match=r"'Hidden'.*classes="):
        load(path, fit.model)
    assert same(load(path, fit.model, classes=[Hidden]).params, fit.params)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"fit\.params holds a set"):
        save(attrs.evolve(zoo.fitted("float"), params={1}, optima=[]), path)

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
        ('"record":"MixtureParams"', '"class":"this.s"'),
        ('"message":""', '"message":' + "[" * 100_000),
    ],
    ids=lambda text: text[:30],
)
def test_absurd_sizes_and_foreign_names_are_refused_under_a_right_checksum(path, old, new):
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(DataError):
        load(path)
    assert "this" not in sys.modules


def test_a_file_from_before_a_family_gained_an_argument_still_loads(path):
    model, data = zoo.ALL["product"]
    save(zoo.fitted("product"), path)
    rewrite(path, lambda text: text.replace('"covariance":"full",', ""))
    assert load(path).score(data) == load(path, model).score(data) == zoo.fitted("product").score()


@pytest.mark.parametrize("old", ['"covariance":', '"centre":'])
def test_an_argument_or_a_field_from_a_later_version_asks_for_an_upgrade(path, old):
    rewrite(path, lambda text: text.replace(old, f'"later":1,{old}'))
    with pytest.raises(DataError, match="Upgrade emkit"):
        load(path)


def test_a_file_whose_model_is_no_model_is_refused(path):
    rewrite(path, lambda text: '{"model":3,' + text[text.index('"params":') :])
    with pytest.raises(DataError, match="damaged"):
        load(path)


def test_a_sound_fit_that_cannot_be_rehearsed_still_loads(path):
    model = emkit.Mixture(Unlike([LinearRegression(), Gaussian()]), 2)
    fit = emkit.fit(model, emkit.Rows(zoo.LINES.x, covariates=zoo.T), start=emkit.starts.Init())
    save(fit, path)
    assert load(path).score(fit.data) == fit.score()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("frame", '"shape":[2,2]', '"shape":[2,1]'),
        ("frame", '"record":"gaussian frame"', '"record":"box"'),
        ("poisson", '"Poisson"', '"Gamma"'),
        ("product", '{"tuple":[1]},null', '{"tuple":[7]},null'),
        ("state space", '"k":1', '"k":2'),
        ("family", '"kept":{"tuple":[0]}', '"kept":{"tuple":[]}'),
    ],
)
def test_parts_that_do_not_belong_together_are_refused(path, name, old, new):
    save(zoo.fitted(name), path)
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(DataError):
        load(path, zoo.ALL[name][0] if name in zoo.USERS else None)


@pytest.mark.parametrize("name", zoo.ALL)
def test_an_edited_file_works_or_is_refused(name, path):
    endings = {damage.ending(name, damage.edited, number, path) for number in range(4)}
    assert "refused by load" in endings


def test_a_covariate_may_be_called_intercept(path):
    design = pd.DataFrame({"intercept": 1.0, "t": zoo.T})
    data = emkit.Rows(zoo.LINES.x, covariates=design)
    fit = emkit.fit(emkit.Mixture(LinearRegression(intercept=False), 1), data)
    save(fit, path)
    assert load(path).score(data) == fit.score()


@pytest.mark.parametrize("name", write.CASES)
def test_a_version_1_file_opens_whole_and_gives_the_likelihood_that_it_records(name):
    model, data = write.CASES[name]
    fit = load(FIXTURES / f"v1-{name}.emkit", model if name in write.USERS else None)
    assert repr(fit.model) == repr(model)
    assert fit.score(data) == pytest.approx(fit.loglik, abs=1e-8)
    assert len(fit.trace.params) == len(fit.trace.loglik)
    assert same(fit.optima[0].params, fit.params)
    assert (fit.chain is not None) == (name == "chain")
    resumed = emkit.fit(model, data, start=fit, tol=0, max_iter=1)
    assert resumed.trace.loglik[0] == pytest.approx(fit.loglik, abs=1e-8)


def test_a_version_1_file_matches_columns_by_name():
    fit = load(FIXTURES / "v1-frame.emkit")
    assert fit.score(zoo.FRAME) == pytest.approx(-1130.264, abs=1e-3)  # as in mclust
    assert np.bincount(fit.predict(zoo.FRAME[["waiting", "eruptions"]])).tolist() == [97, 175]


def test_the_version_1_files_hold_every_class_that_the_format_names():
    headers = b"".join(file.read_bytes().split(b"\n")[2] for file in FIXTURES.glob("*.emkit"))
    found = {name.decode() for name in re.findall(rb'"(?:call|record)":"(.*?)"', headers)}
    assert found >= {name for name, cls in BUILT_IN.items() if cls is not Cellwise}
    assert set(re.findall(rb'"class":"(.*?)"', headers)) == {b"Blobs"}  # the user's, and no other


def test_the_manual_lists_the_fields_of_every_private_record():
    manual = (ROOT / "docs" / "saving.md").read_text()
    for name, cls in PRIVATE.items():
        assert f"| `{name}` | {', '.join(f'`{field}`' for field in tree.fields(cls))} |" in manual
