import numpy as np
import pytest
from numpy.testing import assert_allclose

from emkit.products import project, row_sums, weighted_sums


@pytest.mark.parametrize("n", [1, 700, 49_152, 70_001])
@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (3, 28), (7, 10), (2, 5, 6), (40, 60)])
def test_products_in_blocks_equal_the_plain_ones(shape, n):
    rng = np.random.default_rng(0)
    natural, features = rng.random(shape), rng.random((shape[-1], n))
    resp = natural @ features
    assert_allclose(project(natural, features), resp, 1e-13)
    assert_allclose(weighted_sums(resp, features), resp @ features.T, 1e-12)
    assert_allclose(row_sums(resp), resp.sum(-1), 1e-12)
