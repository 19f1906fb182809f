import dataclasses
from typing import NamedTuple

import attrs
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from emkit import linalg, tree


@attrs.frozen
class Framed:
    value: object
    origin: float = tree.static(default=7.0)


@dataclasses.dataclass(frozen=True)
class Plain:
    value: object


class Pair(NamedTuple):
    first: object
    second: object


numbers = st.floats(-1e3, 1e3)
trees = st.recursive(
    numbers | arrays(float, array_shapes(max_side=3), elements=numbers) | st.none(),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(st.sampled_from("abc"), inner),
        *(st.builds(cls, inner) for cls in (Framed, Plain)),
        st.builds(Pair, inner, inner),
    ),
    max_leaves=6,
)


@given(trees)
def test_arithmetic_on_a_tree_is_arithmetic_on_its_vector(t):
    vector = tree.flatten(t)
    other = tree.unflatten(t, np.arange(len(vector), dtype=float))
    assert tree.same_frame(t, other)
    assert_array_equal(tree.flatten(tree.add(t, other)), vector + np.arange(len(vector)))
    assert_array_equal(tree.flatten(tree.take(tree.stack([other, t]), 1)), vector)


def test_the_frame_is_carried_and_compared_but_never_added():
    assert tree.add(Framed(1.0), Framed(2.0)) == Framed(3.0)
    assert not tree.same_frame(Framed(1.0), Framed(1.0, origin=8.0))
    assert not tree.same_frame(np.ones(2), np.ones(3))


@given(st.integers(1, 5), st.sampled_from([2, 200]))
def test_one_bad_matrix_does_not_spoil_a_stack(d, n):
    roots = np.random.default_rng(d).normal(size=(n, d, d + 3))
    matrices = roots @ roots.mT
    matrices[0] *= -1
    with np.errstate(invalid="ignore"):
        whitener, log_det = linalg.whitener(matrices)
    assert np.isnan(log_det[0])
    assert_allclose(log_det[1:], np.linalg.slogdet(matrices[1:])[1], atol=1e-10)
    assert_allclose((whitener.mT @ whitener)[1:], np.linalg.inv(matrices[1:]), atol=1e-9)
