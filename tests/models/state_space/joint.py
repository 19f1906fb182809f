"""A state-space model as one large Gaussian, to check the smoother against."""

import numpy as np
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from emkit.models.state_space import StateSpaceParams


def random_params(k, d, rng, diagonal=False):
    def covariance(size):
        factor = rng.normal(size=(size, size + 2))
        return factor @ factor.T / (size + 2)

    transition, noise = rng.normal(size=(k, k)), covariance(d)
    return StateSpaceParams(
        transition=0.9 * transition / np.abs(np.linalg.eigvals(transition)).max(),
        drift=np.zeros(k),
        transition_covariance=covariance(k),
        observation=rng.normal(size=(d, k)),
        observation_covariance=np.diag(np.diag(noise)) if diagonal else noise,
        offset=rng.normal(size=d),
        initial_mean=rng.normal(size=k),
        initial_covariance=covariance(k),
    )


class Joint:
    """All the states and then all the outputs of one sequence, given the cells that are seen."""

    def __init__(self, y, params):
        (n, d), k = y.shape, len(params.transition)
        states = np.linalg.inv(np.eye(n * k) - np.kron(np.eye(n, k=-1), params.transition))
        outputs = np.kron(np.eye(n), params.observation) @ states
        mixing = np.block([[states, np.zeros((n * k, n * d))], [outputs, np.eye(n * d)]])
        noises = block_diag(
            params.initial_covariance,
            *[params.transition_covariance] * (n - 1),
            *[params.observation_covariance] * n,
        )
        mean = mixing[:, : n * k] @ np.concatenate([params.initial_mean, *[params.drift] * (n - 1)])
        mean[n * k :] += np.tile(params.offset, n)
        covariance = mixing @ noises @ mixing.T
        seen, cells = n * k + np.flatnonzero(~np.isnan(y)), y[~np.isnan(y)]
        inner = covariance[np.ix_(seen, seen)]
        self.loglik = multivariate_normal(mean[seen], inner).logpdf(cells) if len(seen) else 0.0
        gain = np.linalg.solve(inner, covariance[seen]).T
        self.mean = mean + gain @ (cells - mean[seen])
        self.covariance = covariance - gain @ covariance[seen]
        self.x, self.y = np.arange(n * k).reshape(n, k), n * k + np.arange(n * d).reshape(n, d)

    def normals(self, index):
        return self.mean[index], self.covariance[index[:, :, None], index[:, None, :]]

    def products(self, first, second):
        """The expected sum over steps of first @ second.T, for two tables of positions."""
        moments = self.covariance + np.outer(self.mean, self.mean)
        return moments[first[:, :, None], second[:, None, :]].sum(0)
