import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import emkit
from emkit import GaussianMixture, starts
from emkit.families.gaussian import axes
from emkit.families.gaussian.structures import NAMES, STRUCTURES, SYNONYMS
from tests import reference
from tests.families.gaussian.cases import (
    BY_SPECIES,
    IRIS,
    assert_batch_is_its_members,
    blanked,
    steps,
)

CASES = reference.cases("gaussian_mixtures")
every_structure = pytest.mark.parametrize("name", NAMES)


def model_and_table(case):
    model = GaussianMixture(case["k"], case["covariance_model"])
    return model, reference.matrix(case["data"], *case["columns"])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_reaches_the_reference_maximum_from_its_start(case):
    fit = emkit.fit(*model_and_table(case), start=starts.Partition(reference.partition(case)))
    best = case.get("not_a_local_maximum", case)
    first = best.get("loglik_after_first_m_step") or best["loglik_after_exact_first_m_step"]
    assert fit.converged
    assert fit.n_params == case["n_params"]
    assert fit.loglik == pytest.approx(best["loglik"], abs=1e-6)
    assert fit.trace.loglik[0] == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_default_fit_is_no_worse_than_the_reference(case):
    fit = emkit.fit(*model_and_table(case), rng=0)
    assert fit.loglik >= case.get("not_a_local_maximum", case)["loglik"] - 1e-6


@every_structure
def test_obeys_the_laws(name):
    emkit.check_model(GaussianMixture(3, name), IRIS)


@every_structure
def test_a_batch_advances_as_its_members_do(name):
    assert_batch_is_its_members(GaussianMixture(3, name), IRIS)


@pytest.mark.parametrize(("synonym", "name"), SYNONYMS.items())
def test_synonyms_give_the_same_fit(synonym, name):
    ours, theirs = (steps(GaussianMixture(3, n), IRIS, 2) for n in (synonym, name))
    assert ours.loglik == theirs.loglik


def test_a_fit_starts_exactly_the_structures_that_contain_its_own():
    fits = {name: steps(GaussianMixture(3, name), IRIS, 1) for name in NAMES}
    for small, large in itertools.product(NAMES, NAMES):
        model = GaussianMixture(3, large)
        if all("IEV".index(a) <= "IEV".index(b) for a, b in zip(small, large, strict=True)):
            trace = steps(model, IRIS, 1, fits[small]).trace.loglik
            assert trace[0] == pytest.approx(fits[small].loglik, abs=1e-8)
            assert trace[1] > trace[0]
        else:
            with pytest.raises(emkit.DataError, match="do not have the structure"):
                steps(model, IRIS, 1, fits[small])


@every_structure
@given(seed=st.integers(0, 2**32), k=st.integers(1, 4), d=st.integers(1, 5))
def test_an_estimate_has_its_structure_and_beats_the_previous_one(name, seed, k, d):
    structure, rng = STRUCTURES[name], np.random.default_rng(seed)
    counts = rng.uniform(1, 9, k)
    roots = rng.normal(size=(2, k, d, d + 2))
    old, new = roots @ roots.mT
    pack = (lambda m: m.diagonal(0, -2, -1)) if structure.diagonal else (lambda m: m)
    previous = structure.estimate(pack(old), counts, pack(np.tile(np.eye(d), (k, 1, 1))))
    both = previous, structure.estimate(pack(new), counts, previous)
    previous, estimate = (c[:, None] * np.eye(d) if structure.diagonal else c for c in both)

    def deviance(c):
        return counts @ (np.linalg.slogdet(c)[1] + np.linalg.solve(c, new).trace(0, 1, 2))

    assert deviance(estimate) <= deviance(previous) + 1e-9
    volumes = np.linalg.det(estimate) ** (1 / d)
    shapes = np.linalg.eigvalsh(estimate) / volumes[:, None]
    if name[0] == "E":
        assert_allclose(volumes, volumes[0])
    if name[1] != "V":
        assert_allclose(shapes / (1 if name[1] == "I" else shapes[0]), 1)
    if name[2] != "V":  # matrices that share their axes commute
        assert_allclose(estimate @ estimate[0], estimate[0] @ estimate, atol=1e-9)


def test_small_eigenvalues_keep_their_digits_when_units_differ():
    rng = np.random.default_rng(0)
    correlation, scales = np.corrcoef(rng.normal(size=(30, 60))), np.logspace(-6, 6, 30)
    scales = rng.permutation(scales)
    values, vectors = axes.principal(correlation * np.outer(scales, scales))
    assert_allclose(
        axes.compose(values, vectors) / np.outer(scales, scales), correlation, atol=1e-9
    )


@every_structure
def test_units_and_origin_change_only_the_parameters(name):
    model = GaussianMixture(3, name)
    plain = steps(model, IRIS, 4)
    by_column = name[1] != "I" and name not in ("EVE", "VVE", "EEV", "VEV")
    scale = np.array([1e-6, 1e6, 1, 1e3]) if by_column else np.full(4, 1e-5)
    moved = steps(model, (IRIS + 1e4) * scale, 4)
    assert moved.loglik + len(IRIS) * np.log(scale).sum() == pytest.approx(plain.loglik, abs=1e-6)
    assert_allclose(moved.predict_proba(), plain.predict_proba(), atol=1e-7)


@pytest.mark.parametrize("name", ["EVE", "VVE", "EEV", "VEV"])
def test_rotating_structures_converge_with_columns_in_very_different_units(name):
    fit = emkit.fit(GaussianMixture(3, name), IRIS * [1e-6, 1e6, 1, 1e3], start=BY_SPECIES)
    assert fit.converged


@every_structure
def test_clusters_far_apart_keep_their_covariances(name):
    x = np.vstack([IRIS, IRIS + 1e7])
    fit = steps(GaussianMixture(2, name), x, 2, starts.Partition(np.repeat([0, 1], 150)))
    alone = steps(GaussianMixture(1, name), IRIS, 0, starts.Partition(np.zeros(150, int)))
    assert_allclose(
        fit.params.components.covariances, alone.params.components.covariances[[0, 0]], rtol=1e-6
    )


@pytest.mark.parametrize("name", NAMES[2:])
def test_columns_that_make_the_covariance_singular_are_named_and_left_out(name):
    extra = [np.full(150, 0.1)] + [IRIS[:, 0] + IRIS[:, 1]] * (name[2] != "I")
    fit = steps(GaussianMixture(3, name), np.column_stack([IRIS, *extra]), 2)
    assert fit.loglik == pytest.approx(steps(GaussianMixture(3, name), IRIS, 2).loglik)
    assert [note[:8] for note in fit.notes] == ["Column 4", "Column 5"][: len(extra)]


@every_structure
def test_a_component_on_one_value_is_degenerate_unless_it_borrows_its_covariance(name):
    x = np.vstack([IRIS, np.full((3, 4), 50.0)])
    start = starts.Partition(np.repeat([0, 1], [150, 3]))
    fit = emkit.fit(GaussianMixture(2, name), x, start=start, warn=False)
    assert np.isfinite(fit.loglik)
    if "V" in name[:2]:
        assert fit.status == "degenerate"
        assert fit.message.startswith("Component 1: collapsed")
    else:
        assert fit.converged


@every_structure
def test_columns_constant_within_clusters_never_break_ascent(name):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    x = rng.poisson(3.0 * (rng.random((3, 8)) < 0.6)[labels])
    fit = steps(GaussianMixture(3, name), blanked(x, 0.02), 12, starts.Partition(labels))
    assert np.linalg.eigvalsh(fit.params.components.covariances).min() > 0
    assert np.diff(fit.trace.loglik).min() > -1e-7


def test_one_letter_needs_one_column():
    with pytest.raises(emkit.DataError, match="'E' is for one column, but x has 4"):
        emkit.fit(GaussianMixture(2, "E"), IRIS)


def test_an_unknown_structure_is_refused_with_the_list():
    with pytest.raises(ValueError, match=r"one of full, .*VEV.*not 'VIE'"):
        GaussianMixture(2, "VIE")
