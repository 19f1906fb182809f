"""What emkit needs of NumPy and BLAS that their documentation does not promise."""

import numpy as np
import pytest

from emkit import linalg


@pytest.mark.parametrize("d", [1, 2, 7, 70])
def test_a_nan_anywhere_in_a_matrix_reaches_the_end_of_its_cholesky_factor(d):
    """OpenBLAS lets NaN run through where LAPACK stops, and its factor is then inverted."""
    for i, j in {(0, 0), (d - 1, 0), (d // 2, d // 3), (d - 1, d - 1)}:
        matrices = np.array([np.eye(d), np.eye(d)])
        matrices[0, i, j] = matrices[0, j, i] = np.nan
        np.testing.assert_array_equal(linalg.is_positive_definite(matrices), [False, True])
        np.testing.assert_array_equal(linalg.whitener(matrices)[1], [np.nan, 0])


def test_draws_take_probabilities_that_add_up_to_one_only_within_rounding():
    """As responsibilities and fitted weights do."""
    rng, probs = np.random.default_rng(0), np.array([0.5, 0.5 + 1e-13, 1e-130])
    assert rng.multinomial([100], [probs])[0, :2].sum() == 100
    assert set(rng.choice(3, 100, p=probs)) == {0, 1}
