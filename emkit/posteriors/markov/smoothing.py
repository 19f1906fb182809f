"""Forward-backward: in plain probabilities where that is provably right, else in logarithms.

Rescaled probabilities cannot underflow if every transition is well above zero. So `LEAK` is added
to each. That only adds paths, and the result tells how many leaks the posterior expects to use.
If that number is below rounding error, the added paths changed nothing. If not, the data press
against a zero of the model, and the work is redone in logarithms.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import softmax
from emkit.posteriors.markov import banded, scaled
from emkit.posteriors.markov.grid import LOWEST, TILE, Map, relative, unbuffer
from emkit.posteriors.markov.logs import Logs, forward, rescale
from emkit.protocols import Array

# Densities are floored at TINY of a step's largest. That is far below LEAK squared, the
# price of a detour through the best state, so the floor changes nothing either.
LEAK = 1e-55
NEGLIGIBLE = 1e-15


@np.errstate(all="ignore")
def smooth(
    initial: Array, transition: Array, log_density: Array, starts: NDArray[np.intp], map: Map
) -> tuple[Array, Array, Array, Any]:
    """p(z[t] = j | x), the expected first states and moves, and log p(x)."""
    leaky = initial + LEAK, transition + LEAK
    if log_density.size * (initial.shape[-1] + 8) <= banded.LIMIT:
        resp, first, moves, loglik = banded.smooth(*leaky, log_density, starts)
    else:
        resp, first, moves, loglik = scaled.smooth(*leaky, log_density, starts, map)
    leaks = np.add.reduce(first + np.add.reduce(moves, -1), -1)
    first *= initial
    moves *= transition
    sound = leaks < NEGLIGIBLE / LEAK
    if not (sound.all() if sound.ndim else sound):
        doubt, loglik = ~sound, np.array(loglik)
        logs = np.log(initial[doubt]), np.log(transition[doubt]), log_density[doubt]
        resp[doubt], moves[doubt], loglik[doubt] = _in_logs(*logs, starts, map)
        first[doubt] = resp[doubt][..., starts].sum(-1) * (initial[doubt] > 0)
    return resp, first, moves, loglik[()]


def _in_logs(
    log_initial: Array,
    log_transition: Array,
    log_density: Array,
    starts: NDArray[np.intp],
    map: Map,
) -> tuple[Array, Array, Any]:
    """As `smooth`, less the first states."""
    unbuffer()
    (evidence, offset), n = relative(log_density), log_density.shape[-1]

    def recurse(algebra: Logs, first: Array, evidence: Array, starts: NDArray[np.intp]) -> Array:
        grid, rounds = algebra.plan(evidence.shape, starts, map)
        return rescale(grid.unfold(forward(grid, rounds, algebra, first, evidence)), -2)

    # The backward recursion is the forward one of the sequences read from their ends.
    algebra, ends = Logs(log_transition), np.append(0, n - starts[:0:-1])
    alpha = recurse(algebra, log_initial, evidence, starts)
    future = recurse(Logs(log_transition.mT), np.zeros_like(log_initial), evidence[..., ::-1], ends)

    alpha = np.roll(alpha - softmax(alpha)[1][..., None, :], 1, -1)  # p(z[t - 1] | x[..t - 1])
    size = max(64, TILE // algebra.moves.size)
    spans = [np.s_[..., t : t + size] for t in range(0, n, size)]
    ahead = np.concatenate([algebra.total(algebra.terms(alpha[span])) for span in spans], -1)
    ahead[..., starts] = log_initial[..., None]
    loglik = offset + softmax(ahead + evidence)[1].sum(-1)
    resp = softmax(ahead + future[..., ::-1])[0]

    # p(z[t - 1] = i, z[t] = j | x) = p(z[t - 1] = i | z[t] = j, x[..t - 1]) p(z[t] = j | x)
    ahead[..., starts] = np.inf
    np.maximum(ahead, LOWEST, out=ahead)
    ahead, weights = ahead[..., None, :, :], resp[..., None, :, :]
    moves = np.zeros(log_transition.shape)
    moves[..., *algebra.entries] = sum(
        np.vecdot(np.exp(algebra.terms(alpha[span]) - ahead[span]), weights[span]) for span in spans
    )
    return resp, moves, np.where(np.isnan(loglik) & ~np.isnan(offset), -np.inf, loglik)
