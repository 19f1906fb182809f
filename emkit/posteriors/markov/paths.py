"""Whole paths of states, in blocks: the most probable one, or one drawn from the posterior."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.posteriors.independent import argmax
from emkit.posteriors.markov.algebra import Best, Logs
from emkit.posteriors.markov.blocks import Grid, Map, recur, settle, sweep
from emkit.protocols import Array

States = NDArray[np.intp]

# Repeated values make paths tie exactly. The higher state then wins, whatever the rounding.
TIE = 1e-11


def path(
    log_initial: Array,
    log_transition: Array,
    log_density: Array,
    starts: NDArray[np.intp],
    map: Map,
    rng: Generator | None = None,
) -> States:
    """As `textbook.viterbi`; or given `rng`, as `textbook.sample`."""
    algebra = Best(log_transition) if rng is None else Logs(log_transition)
    grid = Grid.plan(algebra, log_density.shape, starts, map)
    scores, _ = grid.fold(log_density, lambda values: (values, 0), 0.0)
    scores += recur(grid, algebra, log_initial, scores)
    if rng is not None:
        for step in scores:
            step -= np.log(rng.standard_exponential(step.shape))  # Gumbel noise
    return _trace_back(scores, log_transition, grid)


def _trace_back(scores: Array, log_transition: Array, grid: Grid) -> States:
    k = len(log_transition)
    # After a sequence's last step comes state k, which every state reaches at no cost.
    into = np.column_stack([log_transition, np.zeros(k)]) + TIE * np.arange(k)[:, None]
    scores, last = scores[::-1], grid.last[::-1]
    any_last = last.max(1).tolist()

    def advance(t: int, following: States, out: States) -> None:
        options = into.take(np.where(last[t], k, following) if any_last[t] else following, 1)
        options = options.swapaxes(0, -2)
        options += scores[t]
        out[:] = argmax(options)[0]

    states = np.full((grid.length + 1, grid.width), k)
    if not settle(advance, states, np.array_equal, grid.rounds, -1):
        # Paths from different ends have not merged: follow all k through each block.
        origins = np.repeat(np.arange(k)[:, None], grid.width, 1)
        for t in range(grid.length):
            advance(t, origins, origins)
        entries = [0]
        for origin in origins.T[:0:-1].tolist():
            entries.append(origin[entries[-1]])
        states[0] = entries[::-1]
        sweep(advance, states)
    return grid.unfold(states[:0:-1])
