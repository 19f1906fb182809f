import numpy as np

import emkit


def test_a_growing_memory_spares_passes_where_many_directions_are_slow():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4)) + 0.9 * rng.normal(size=(4, 4))[rng.integers(4, size=3000)]
    model, start = emkit.GaussianMixture(4, "diag"), emkit.starts.KMeans()
    short, default = (
        emkit.fit(model, x, algorithm=algorithm, start=start, rng=0)
        for algorithm in (emkit.Anderson(4), emkit.Anderson())
    )
    assert default.loglik > short.loglik - 1e-6
    assert default.n_passes < 0.8 * short.n_passes
