"""The recursions of a hidden Markov chain as the books give them (Rabiner, 1989), in logarithms.

They are the definition that the fast kernels are tested against. Each takes one sequence:

    log_initial     (k,)    log p(z[0] = j)
    log_transition  (k, k)  log p(z[t + 1] = j | z[t] = i)
    log_density     (k, n)  log p(x[t] | z[t] = j)
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.protocols import Array


def forward(
    log_initial: Array, log_transition: Array, log_density: Array, add: np.ufunc = np.logaddexp
) -> Array:
    """alpha[j, t] = log p(x[0..t], z[t] = j), summed with `add` over the paths that lead there."""
    alpha = log_density.copy()
    alpha[:, 0] += log_initial
    for t in range(1, alpha.shape[1]):
        alpha[:, t] += add.reduce(alpha[:, t - 1, None] + log_transition, axis=0)
    return alpha


def backward(log_transition: Array, log_density: Array) -> Array:
    """beta[i, t] = log p(x[t + 1..] | z[t] = i)."""
    beta = np.zeros(log_density.shape)
    for t in range(log_density.shape[-1] - 1, 0, -1):
        ahead = log_density[:, t] + beta[:, t]
        beta[:, t - 1] = np.logaddexp.reduce(log_transition + ahead, axis=1)
    return beta


def forward_backward(
    log_initial: Array, log_transition: Array, log_density: Array
) -> tuple[Array, Array, float]:
    """Baum-Welch's E-step: p(z[t] = j | x), the expected number of moves i to j, and log p(x)."""
    alpha = forward(log_initial, log_transition, log_density)
    beta = backward(log_transition, log_density)
    loglik = np.logaddexp.reduce(alpha[:, -1])
    pairs = alpha[:, None, :-1] + log_transition[:, :, None] + (log_density + beta)[:, 1:]
    return np.exp(alpha + beta - loglik), np.exp(pairs - loglik).sum(-1), float(loglik)


def viterbi(log_initial: Array, log_transition: Array, log_density: Array) -> NDArray[np.intp]:
    """The most probable path: the forward recursion with a maximum in place of the sum."""
    return trace_back(forward(log_initial, log_transition, log_density, np.maximum), log_transition)


def sample(
    log_initial: Array, log_transition: Array, log_density: Array, rng: Generator
) -> NDArray[np.intp]:
    """A path drawn from the posterior, last step first.

    The largest of some log-probabilities plus Gumbel noise is a draw from those probabilities.
    """
    alpha = forward(log_initial, log_transition, log_density)
    return trace_back(alpha + rng.gumbel(size=alpha.shape), log_transition)


def trace_back(scores: Array, log_transition: Array) -> NDArray[np.intp]:
    """End in the state with the best score, and reach each state from its best predecessor."""
    path = np.full(scores.shape[1], scores[:, -1].argmax())
    for t in range(len(path) - 2, -1, -1):
        path[t] = (scores[:, t] + log_transition[:, path[t + 1]]).argmax()
    return path
