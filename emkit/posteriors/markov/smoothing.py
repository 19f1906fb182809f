"""Forward-backward: in plain probabilities where that is provably right, else in logarithms.

Rescaled probabilities cannot underflow if every transition is well above zero. So `LEAK` is added
to each. That only adds paths, and the result tells how many leaks the posterior expects to use.
If that number is below rounding error, the added paths changed nothing. If not, the data press
against a zero of the model, and the work is redone in logarithms.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import LOG_TINY, softmax
from emkit.posteriors.markov import banded
from emkit.posteriors.markov.algebra import LOWEST, Logs, Scaled
from emkit.posteriors.markov.blocks import Grid, Map, recur
from emkit.protocols import Array

# Densities are floored at exp(LOG_TINY) of a step's largest. That is far below LEAK squared, the
# price of a detour through the best state, so the floor changes nothing either.
LEAK = 1e-55
NEGLIGIBLE = 1e-15


def smooth(
    initial: Array, transition: Array, log_density: Array, starts: NDArray[np.intp], map: Map
) -> tuple[Array, Array, Any]:
    """p(z[t] = j | x), the expected number of moves from i to j, and log p(x)."""
    leaky = initial + LEAK, transition + LEAK
    found = None
    if banded.suits(log_density.shape, len(starts)):
        density, offset = _densities(log_density)
        found = banded.smooth(*leaky, density, starts)
    if found is None:
        grid = Grid.plan(Scaled(transition), log_density.shape, starts, map)
        density, offset = grid.fold(log_density, _densities, 1.0)
        found = _scaled(*leaky, density, grid)
    resp, pairs, loglik = found
    leaks = pairs.sum((-2, -1)) + (resp[..., starts].sum(-1) / leaky[0]).sum(-1)
    moves, loglik = pairs * transition, np.asarray(loglik + offset)
    doubt = ~(LEAK * leaks < NEGLIGIBLE)
    if doubt.any():
        logs = np.log(initial[doubt]), np.log(transition[doubt]), log_density[doubt]
        resp[doubt], moves[doubt], loglik[doubt] = _in_logs(*logs, starts, map)
    return resp, moves, loglik[()]


def relative(log_density: Array) -> tuple[Array, Any]:
    """Log-densities less each step's largest, and the sum of those."""
    top = np.maximum.reduce(log_density, -2, keepdims=True, initial=LOWEST)
    return log_density - top, top.sum((-2, -1))


def _densities(log_density: Array) -> tuple[Array, Any]:
    density, offset = relative(log_density)
    return np.exp(density.clip(LOG_TINY, 0.0, out=density), out=density), offset


def _scaled(
    initial: Array, transition: Array, density: Array, grid: Grid
) -> tuple[Array, Array, Any]:
    """The responsibilities, the expected moves divided by `transition`, and the log-likelihood."""
    ways = [(Scaled(transition), initial, 1), (Scaled(transition.mT), np.ones(initial.shape), -1)]
    ahead, behind = grid.map(lambda way: recur(grid, way[0], way[1], density, way[2]), ways)
    # Joining blocks loses the scale of their first vectors, and the likelihood needs it.
    entering = np.roll(Scaled.rescale(ahead[-1] * density[-1], -2), 1, -1)
    ahead[0] = np.where(grid.first[0], initial[..., None], transition.mT @ entering)
    used = grid.n - (grid.width - 1) * grid.length  # steps of the last block
    any_first = grid.first.max(1).tolist()

    def combine(steps: range) -> tuple[Array, Any]:
        pairs, loglik, t = np.zeros(transition.shape), 0.0, steps[0]
        previous = Scaled.rescale(ahead[t - 1] * density[t - 1], -2) if t else entering
        divisor: Any = 1.0
        for t in steps:
            width = grid.width - (t >= used)
            future, filtered = density[t] * behind[t], density[t] * ahead[t]
            resp = np.multiply(filtered, behind[t], out=behind[t])
            scale = np.reciprocal(np.add.reduce(resp, -2, keepdims=True))
            resp *= scale
            scale /= divisor
            future *= scale * ~grid.first[t] if any_first[t] else scale
            pairs += previous[..., :width] @ future[..., :width].mT
            previous, divisor = filtered, np.add.reduce(filtered, -2, keepdims=True)
            loglik += np.log(divisor[..., 0, :width]).sum(-1)
        return pairs, loglik

    steps = range(grid.length)
    parts = grid.map(combine, [steps[t : t + 32] for t in steps[::32]])
    pairs, loglik = (sum(terms) for terms in zip(*parts, strict=True))
    return grid.unfold(behind, spare=density), np.asarray(pairs), loglik


def _in_logs(
    log_initial: Array,
    log_transition: Array,
    log_density: Array,
    starts: NDArray[np.intp],
    map: Map,
) -> tuple[Array, Array, Any]:
    algebra = Logs(log_transition)
    grid = Grid.plan(algebra, log_density.shape, starts, map)
    evidence, offset = grid.fold(log_density, relative, 0.0)
    alpha = grid.unfold(evidence + recur(grid, algebra, log_initial, evidence))
    beta = recur(grid, Logs(log_transition.mT), np.zeros(log_initial.shape), evidence, -1)
    future = algebra.rescale(grid.unfold(evidence + beta), -2)

    alpha -= softmax(algebra.rescale(alpha, -2))[1][..., None, :]
    ahead = np.empty(alpha.shape)
    algebra.push(alpha[..., :-1], ahead[..., 1:])
    ahead[..., starts] = log_initial[..., None]
    loglik = offset + softmax(ahead + relative(log_density)[0])[1].sum(-1)
    resp = softmax(ahead + future)[0]

    # p(z[t - 1] = i, z[t] = j | x) = p(z[t - 1] = i | z[t] = j, x[..t - 1]) p(z[t] = j | x)
    ahead[..., starts] = np.inf
    np.maximum(ahead, LOWEST, out=ahead)
    moves = np.zeros(log_transition.shape)
    for i, (span, term) in enumerate(algebra.terms(alpha[..., :-1])):
        moves[..., i, span] = np.vecdot(np.exp(term - ahead[..., span, 1:]), resp[..., span, 1:])
    return resp, moves, np.where(np.isnan(loglik) & ~np.isnan(offset), -np.inf, loglik)
