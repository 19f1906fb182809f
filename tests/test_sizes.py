"""A model too large to hold is refused before anything of its size is allocated."""

import tracemalloc

import numpy as np
import pytest

import emkit
from emkit import families

WIDE = np.random.default_rng(0).normal(size=(250, 1000))


@pytest.mark.parametrize(
    ("make", "culprit"),
    [
        (lambda: emkit.GaussianMixture(10**10), "weights"),
        (lambda: emkit.GaussianMixture(201, "diag"), r"covariances .* \(201, 1000, 1000\)"),
        (lambda: emkit.HiddenMarkov(families.Gaussian(), 15_000), "transition"),
        (lambda: emkit.LinearStateSpace(7000), "joint covariance"),
    ],
)
def test_a_model_past_the_limit_is_refused_in_little_memory(make, culprit):
    tracemalloc.start()
    try:
        with pytest.raises(emkit.DataError, match=f"{culprit}.* Use fewer"):
            emkit.fit(make(), WIDE)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
