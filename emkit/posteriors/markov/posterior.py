"""The posterior of a hidden Markov model: each step's state depends on its neighbours'."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.posteriors.independent import one_hot
from emkit.posteriors.markov import paths, smoothing
from emkit.posteriors.markov.grid import Map, in_turn
from emkit.protocols import Array


class Visits(NamedTuple):
    """A path of states, or the expectation of one."""

    resp: Array  # (..., k, n): whether step t is in state j
    first: Array  # (..., k): the number of sequences that begin in state j
    moves: Array  # (..., k, k): the number of moves from state i to state j


@attrs.define(eq=False, on_setattr=attrs.setters.NO_OP)  # the default hook is slow
class Markov:
    """The posterior over the paths through k states of one or more sequences, laid end to end.

    Parameters
    ----------
    initial : shape (..., k)
    transition : shape (..., k, k)
        Probabilities. Exact zeros are allowed.
    log_density : shape (..., k, n)
        log p(step t | state j): 0 for a missing step, and -inf for a state that is ruled out.
    collect : function
        From `Visits` to statistics.
    starts : shape (m,), optional
        The step at which each sequence begins.
    map : function, optional
        `emkit.execution.map_chunks`, to use the fit's threads.
    """

    initial: Array
    transition: Array
    log_density: Array
    collect: Callable[[Visits], Any] = lambda visits: visits
    starts: NDArray[np.intp] = attrs.field(default=(0,), converter=np.asarray)
    map: Map = in_turn
    _untempered: tuple[Visits, Any] | None = attrs.field(default=None, init=False)

    def mean(self, beta: float = 1.0) -> tuple[Visits, Any]:
        """Forward-backward."""
        if beta == 1 and self._untempered:
            return self._untempered
        model = self.initial, self.transition, self.log_density
        if beta != 1:
            model = self.initial**beta, self.transition**beta, beta * self.log_density
        resp, first, moves, log_sum = smoothing.smooth(*model, self.starts, self.map)
        if beta != 1:
            return Visits(resp, first, moves), log_sum / beta
        self._untempered = Visits(resp, first, moves), log_sum
        return self._untempered

    def mode(self) -> tuple[Visits, Any]:
        """Viterbi."""
        path = self.path()
        return self._visits(path), self.log_joint(path)

    def sample(self, rng: Generator) -> Visits:
        """Forward filtering, backward sampling."""
        return self._visits(self.path(rng))

    def summarize(self, visits: Visits) -> Any:
        return self.collect(visits)

    def probabilities(self) -> Array:
        """p(z[t] = j | x), shape (..., k, n), with zero for what is only the kernels' floor."""
        resp = self.mean()[0].resp
        return resp * (resp > smoothing.NEGLIGIBLE)

    def path(self, rng: Generator | None = None) -> NDArray[np.intp]:
        """The most probable states, shape (..., n); or given `rng`, a draw of them."""
        states = np.empty(self.log_density[..., 0, :].shape, np.intp)
        with np.errstate(all="ignore"):
            for c in np.ndindex(states.shape[:-1]) if states.size else ():
                logs = np.log(self.initial[c]), np.log(self.transition[c]), self.log_density[c]
                states[c] = paths.path(*logs, self.starts, self.map, rng)
        return states

    def log_joint(self, path: NDArray[np.intp]) -> Any:
        """log p(x, path)."""
        first, moves = self._count(path)
        with np.errstate(divide="ignore"):
            total = (first * np.log(np.where(first > 0, self.initial, 1))).sum(-1)
            total += (moves * np.log(np.where(moves > 0, self.transition, 1))).sum((-2, -1))
        return total + np.take_along_axis(self.log_density, path[..., None, :], -2).sum((-2, -1))

    def _visits(self, path: NDArray[np.intp]) -> Visits:
        return Visits(one_hot(path, self.initial.shape[-1]), *self._count(path))

    def _count(self, path: NDArray[np.intp]) -> tuple[Array, Array]:
        k = self.initial.shape[-1]
        origin = np.roll(path, 1, -1)
        origin[..., self.starts] = k  # a first step comes from a state of its own
        counts = np.apply_along_axis(np.bincount, -1, k * origin + path, minlength=k * k + k)
        table = counts.reshape(*path.shape[:-1], k + 1, k).astype(float)
        return table[..., k, :], table[..., :k, :]
