"""Whole paths of states, in blocks: the most probable one, or one drawn from the posterior."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.posteriors.independent import argmax
from emkit.posteriors.markov.grid import Grid, Map, unbuffer
from emkit.posteriors.markov.logs import Best, Logs, forward, settle, sweep
from emkit.protocols import Array

type States = NDArray[np.unsignedinteger]

# Repeated values make paths tie exactly. The higher state then wins, whatever the rounding.
TIE = 1e-11


@np.errstate(all="ignore")
def path(
    log_initial: Array,
    log_transition: Array,
    log_density: Array,
    starts: NDArray[np.intp],
    map: Map,
    rng: Generator | None = None,
) -> States:
    """As `textbook.viterbi`; or given `rng`, as `textbook.sample`."""
    unbuffer()
    algebra = Best(log_transition) if rng is None else Logs(log_transition)
    grid, rounds = algebra.plan(log_density.shape, starts, map)
    scores = forward(grid, rounds, algebra, log_initial, log_density)
    if rng is not None:
        for step in scores:
            step -= np.log(rng.standard_exponential(step.shape))  # Gumbel noise
    return _trace_back(scores, log_transition, grid, rounds)


def _trace_back(scores: Array, log_transition: Array, grid: Grid, rounds: int) -> States:
    k = len(log_transition)
    # After a sequence's last step comes state k, which every state reaches at no cost.
    into = np.column_stack([log_transition, np.zeros(k)]) + TIE * np.arange(k)[:, None]
    ends = grid.restarts(-1)

    def advance(t: int, following: States, out: States) -> None:
        t = grid.length - 1 - t
        if t in ends:
            following = following.copy()
            following[..., ends[t]] = k
        options = into.take(following, 1, mode="clip")
        options = options.swapaxes(0, -2)
        options += scores[t]
        out[:] = argmax(options)[0]

    states = np.full((grid.length + 1, grid.width), k, np.min_scalar_type(k))
    if not settle(advance, states, np.array_equal, rounds, -1):
        # Paths from different ends have not merged: follow all k through each block.
        origins = np.repeat(np.arange(k, dtype=states.dtype)[:, None], grid.width, 1)
        for t in range(grid.length):
            advance(t, origins, origins)
        entries = [0]
        for origin in origins.T[:0:-1].tolist():
            entries.append(origin[entries[-1]])
        states[0] = entries[::-1]
        sweep(advance, states)
    return grid.unfold(states[:0:-1])
