"""Tables, and the obvious row-by-row formulas, for the Gaussian and t tests."""

import numpy as np

import emkit
from tests import reference

IRIS = reference.matrix("iris.csv", "sepal_length", "sepal_width", "petal_length", "petal_width")
SPECIES = np.repeat([0, 1, 2], 50)
AIR = reference.matrix("airquality.csv", "ozone", "solar", "wind", "temp")
BY_SPECIES = emkit.starts.Partition(SPECIES)


def blanked(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def steps(model, x, n, start=BY_SPECIES):
    """Exactly n plain steps."""
    return emkit.fit(model, x, start=start, algorithm=emkit.EM(), tol=0, max_iter=n, warn=False)


def conditional(row, mean, covariance):
    """The observed cells' squared distance and log-determinant; the row's mean and covariance."""
    seen = ~np.isnan(row)
    block, residual = covariance[np.ix_(seen, seen)], (row - mean)[seen]
    slopes = np.linalg.solve(block, covariance[seen]).T
    distance = residual @ np.linalg.solve(block, residual)
    rest = covariance - slopes @ covariance[seen]
    return distance, np.linalg.slogdet(block)[1], mean + slopes @ residual, rest


def textbook_step(x, weights, means, covariances, df=None):
    """The log-likelihood, the next means and covariances, and the imputed table."""
    from scipy.special import gammaln, logsumexp

    parts = [
        [conditional(row, *pair) for row in x] for pair in zip(means, covariances, strict=True)
    ]
    distance, log_det, filled, rest = (
        np.array([[each[i] for each in part] for part in parts]) for i in range(4)
    )
    p = (~np.isnan(x)).sum(1)
    if df is None:
        log_density, u = -(p * np.log(2 * np.pi) + log_det + distance) / 2, 1
    else:
        log_density = gammaln((df + p) / 2) - gammaln(df / 2) - p / 2 * np.log(df * np.pi)
        log_density = log_density - log_det / 2 - (df + p) / 2 * np.log1p(distance / df)
        u = (df + p) / (df + distance)
    log_joint = np.log(weights)[:, None] + log_density
    resp = np.exp(log_joint - logsumexp(log_joint, 0))
    new = np.einsum("kn,knd->kd", resp * u, filled) / (resp * u).sum(1)[:, None]
    z = filled - new[:, None]
    scatter = np.einsum("kn,kni,knj->kij", resp * u, z, z) + np.einsum("kn,knij->kij", resp, rest)
    imputed = np.einsum("kn,knd->nd", resp, filled)
    return logsumexp(log_joint, 0).sum(), new, scatter / resp.sum(1)[:, None, None], imputed


def assert_batch_is_its_members(model, x):
    problem = emkit.Problem(model, x, np.random.default_rng(0))
    members = [model.init(problem.data, problem.rng) for _ in range(3)]
    batch = emkit.tree.stack(members)
    stats, logliks = model.e_step(problem.data, batch)
    moved = problem.m_step(stats, batch)
    for i, params in enumerate(members):
        alone = problem.e_step(params)
        np.testing.assert_allclose(logliks[i], alone.loglik, rtol=1e-10)
        best = problem.q(alone.stats, problem.m_step(alone.stats, params))
        before, after = problem.q(alone.stats, params), problem.q(stats, moved)[i]
        # A batch stops its inner iterations early, so it may fall a little short.
        assert before + 0.8 * (best - before) - 1e-8 <= after <= best + 1e-8
