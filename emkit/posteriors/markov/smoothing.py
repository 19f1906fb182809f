"""Forward-backward: in plain probabilities where that is provably right, else in logarithms.

Rescaled probabilities cannot underflow if every transition is well above zero. So `LEAK` is added
to each. That only adds paths, and the result tells how many leaks the posterior expects to use.
If that number is below rounding error, the added paths changed nothing. If not, the data press
against a zero of the model, and the work is redone in logarithms.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emkit.posteriors.independent import exponentiate, softmax
from emkit.posteriors.markov import banded
from emkit.posteriors.markov.algebra import LOWEST, Logs, Scaled
from emkit.posteriors.markov.blocks import TILE, Grid, Map, recur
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
    if log_density.size * initial.shape[-1] <= banded.LIMIT:
        resp, first, moves, loglik = banded.smooth(*leaky, log_density, starts)
    else:
        resp, first, moves, loglik = _scaled(*leaky, log_density, starts, map)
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


def relative(log_density: Array) -> tuple[Array, Any]:
    """Log-densities less each step's largest, and the sum of those."""
    top = np.maximum.reduce(log_density, -2, keepdims=True, initial=LOWEST)
    return log_density - top, top.sum((-2, -1))


def _densities(log_density: Array) -> tuple[Array, Any]:
    density, offset = relative(log_density)
    return exponentiate(density), offset


def _scaled(
    initial: Array, transition: Array, log_density: Array, starts: NDArray[np.intp], map: Map
) -> tuple[Array, Array, Array, Any]:
    """As `smooth`, but each expected count is divided by its probability."""
    ways = [(Scaled(transition), initial, 1), (Scaled(transition.mT), np.ones(initial.shape), -1)]
    grid = Grid.plan(ways[0][0], log_density.shape, starts, map)
    density, offset = grid.fold(log_density, _densities, 1.0)
    ahead, behind = grid.map(lambda way: recur(grid, way[0], way[1], density, way[2]), ways)
    # Joining blocks loses the scale of their first vectors, and the likelihood needs it.
    entering = np.roll(Scaled.rescale(ahead[-1] * density[-1], -2), 1, -1)
    ahead[0] = np.where(grid.first[0], initial[..., None], transition.mT @ entering)
    unlinked = np.expand_dims(grid.first, tuple(range(1, density.ndim - 1)))
    used = grid.n - (grid.width - 1) * grid.length  # steps of the last block
    size = max(4, TILE // 4 // density[0].size)

    def combine(t: int) -> tuple[Array, Any]:
        steps, padding = slice(t, t + size), (slice(max(used - t, 0), None), ..., -1)
        filtered, future = density[steps] * ahead[steps], density[steps] * behind[steps]
        evidence = np.add.reduce(filtered, -2, keepdims=True)
        resp = np.multiply(filtered, behind[steps], out=behind[steps])
        scale = 1 / np.add.reduce(resp, -2, keepdims=True)
        resp *= scale
        scale[1:] /= evidence[:-1]
        np.copyto(scale, 0.0, where=unlinked[steps])
        scale[padding], evidence[padding] = 0, 1
        future *= scale
        previous = Scaled.rescale(ahead[t - 1] * density[t - 1], -2) if t else entering
        moves = previous @ future[0].mT + (filtered[:-1] @ future[1:].mT).sum(0)
        return moves, np.log(evidence).sum((0, -2, -1))

    parts = grid.map(combine, range(0, grid.length, size))
    moves, loglik = (np.sum(terms, 0) for terms in zip(*parts, strict=True))
    resp = grid.unfold(behind, spare=density)
    return resp, resp[..., starts].sum(-1) / initial, moves, loglik + offset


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
