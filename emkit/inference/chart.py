"""Coordinates for a model's free parameters, found from its M-step alone.

Whatever the statistics, `m_step` returns parameters that keep every tie, simplex and fixed value.
So u -> m_step(stats + basis @ u) maps out the valid parameters near an estimate, and the task is to
find a `basis` with one column for each free parameter. Lengths are measured by the fall in Q, in
complete-data standard errors, so nothing depends on units.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import qr

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Problem, Step
from emkit.linalg import EPS
from emkit.protocols import Array

# A first change to a statistic, as a share of it. A larger one could ruin a variance that is a
# small difference of raw moments, and an M-step that then keeps it would seem to ignore the change.
TRIAL = 1e-6
FINE = 64  # slopes are taken over this fraction of a step
RANK, FAINT = 1e-5, 1e-10  # independence between moves that is surely, or perhaps, not rounding
STUCK = 0.01  # a parameter that moves less than this share of its reach is on a boundary
RETREAT = 1e-10  # the share of the way to a start's statistics that is enough to leave a brink
SLOPE = 1e-2  # a steeper Q, in nats a standard error, is not at a maximum in that direction


class Move(NamedTuple):
    """A change of the statistics that moves the parameters by one step."""

    index: Any  # the entries that change
    change: Array
    tangent: Array  # of the flattened parameters
    slope: float  # of Q


class StatsChart:
    """The neighbourhood of the maximum at `step`.

    Attributes
    ----------
    length : float
        The size of a step, in complete-data standard errors.
    reach : shape (P,)
        The furthest that a trial moved each parameter: zero for one that is fixed.
    inwards : shape (m,)
        An increase of each statistic whose trial ran into a boundary.
    brink : shape (P,)
        How far each parameter was moved to get away from where rounding alone makes Q invalid.
    """

    def __init__(self, problem: Problem, step: Step):
        self.problem, self._previous, self._rng = problem, step.params, np.random.default_rng(0)
        self._centre_on(step.stats)
        summit = self.centre
        # A probability of 1 is a ratio of two sums, and the least change to either can exceed it.
        jitters = 1e-14 * self._flat * self._rng.standard_normal((8, len(self._flat)))
        if not all(map(self._is_valid, jitters)):
            inner = problem.e_step(problem.model.init(problem.data, self._rng)).stats
            if tree.same_frame(inner, self.stats):
                self._centre_on(self.shifted(RETREAT * (tree.flatten(inner) - self._flat)))
        if not np.isfinite(self.top):
            raise DegenerateError(
                f"complete_loglik is {self.top} at this fit, so it has no curvature. If a "
                "probability is 0 or 1, write its terms with scipy.special.xlogy."
            )
        self.brink, self.objective = abs(self.centre - summit), float(step.objective)
        self.noise = EPS * (1 + abs(self.top) + abs(float(step.loglik)))
        shortest = min(0.1, 0.01 * np.sqrt(problem.n_units or np.inf))  # weights may be tiny
        self.length = float(np.clip(np.sqrt(1e8 * self.noise), shortest, 1))
        self.reach, self.inwards = np.zeros_like(self.centre), np.zeros_like(self._flat)

    def _centre_on(self, stats: Any) -> None:
        self.stats, self.params = stats, self.problem.m_step(stats, self._previous)
        self._flat, self.centre = tree.flatten(stats), tree.flatten(self.params)
        self.top = float(self.problem.q(stats, self.params))

    def _is_valid(self, change: Array) -> bool:
        params, fall = self.at(change)
        return bool(np.isfinite(fall) and np.isfinite(self.problem.q(self.shifted(change), params)))

    def is_stuck(self, moves: Array) -> Any:
        """Which parameters are on a boundary, given how far valid changes can move each."""
        return (moves < STUCK * self.reach) | (self.brink > STUCK * self.reach)

    def simplexes(self) -> Iterator[Any]:
        """The positions in `centre` of each vector of probabilities that add up to 1."""
        positions = tree.unflatten(self.params, np.arange(len(self.centre), dtype=float))
        for leaf, index in zip(tree.leaves(self.params), tree.leaves(positions), strict=True):
            yield from np.atleast_1d(index).astype(int)[_is_simplex(leaf)]

    def shifted(self, change: Array, index: Any = slice(None)) -> Any:
        """The statistics plus `change`. A leaf that it leaves alone keeps its type."""
        total, end = np.zeros_like(self._flat), 0
        total[index] = change

        def add(leaf: Any) -> Any:
            nonlocal end
            end += np.size(leaf)
            part = total[end - np.size(leaf) : end]
            return leaf + part.reshape(np.shape(leaf)) if part.any() else leaf

        return tree.map(add, self.stats)

    def at(self, change: Array, index: Any = slice(None)) -> tuple[Any, float]:
        """The M-step of shifted statistics, and how far Q has fallen there: NaN if invalid."""
        with contextlib.suppress(ArithmeticError, ValueError, TypeError, IndexError):
            params = self.problem.m_step(self.shifted(change, index), self._previous)
            return params, self.top - float(self.problem.q(self.stats, params))
        return self.params, np.nan

    def basis(self, n_params: int | None) -> Array:
        """Shape (m, p): column i moves the i-th free parameter, and those that depend on it."""
        moves = [move for trial in self._trials() if (move := self._move(*trial))]
        if self.brink.any():
            trials = [trial for trial in self._joint_trials(moves) if trial.any()]
            moves += [move for trial in trials if (move := self._move(slice(None), trial))]
        if not moves:
            return np.empty((len(self._flat), 0))
        tangents = np.transpose([move.tangent for move in moves])
        allowed = self._allowed(tangents, np.array([move.slope for move in moves]))
        sizes = abs(tangents).max(1)
        inside = (sizes > 0) & ~self.is_stuck(sizes)
        moving = (tangents[inside] / sizes[inside, None]) @ allowed
        r, pivots = qr(moving.T, mode="r", pivoting=True)
        novelty = abs(r.diagonal())
        rounding = 100 * FINE * EPS * (abs(self.centre[inside]) / sizes[inside])[pivots]
        clear = np.count_nonzero(novelty > RANK)
        faint = np.count_nonzero(novelty > FAINT + rounding[: len(novelty)])
        # A slope and an intercept far from the data move almost as one, and yet are two.
        if n_params is not None:
            faint = min(faint, n_params - np.count_nonzero(self.reach[~inside]))
        free = pivots[: max(clear, faint) if allowed.trace() == len(moves) else clear]
        columns = []
        # Of mixtures that move the parameters alike, the one that changes the statistics by the
        # least share is the nearest to linear.
        ease = np.array([abs(self._flat[m.index]).max() / abs(m.change).max() for m in moves])
        ease = ease.clip(1, 1e5)
        for shares in (allowed * ease @ np.linalg.pinv(moving[free] * ease, 1e-15)).T:
            change = np.zeros_like(self._flat)
            for share, move in zip(shares, moves, strict=True):
                change[move.index] += share * move.change
            columns.append(self._scaled(change))
        return np.reshape(columns, (-1, len(self._flat))).T

    def _trials(self) -> Iterator[tuple[Any, Array]]:
        """Small changes to the statistics that between them move every free parameter."""
        rng, end = self._rng, 0
        again = functools.cache(lambda: tree.leaves(self.problem.e_step(self.params).stats))
        for place, leaf in enumerate(map(np.asarray, tree.leaves(self.stats))):
            index = np.arange(end, end := end + leaf.size).reshape(leaf.shape)
            sizes = TRIAL * np.where(leaf == 0, 1e-9, leaf).astype(float)
            if leaf.size > 8 * len(self.centre) + 64:  # a value for each row, as a GLM keeps
                # Leave the data itself alone: its products with the rest would bend the chart.
                is_data = np.may_share_memory(leaf, again()[place])
                for _ in range(0 if is_data else len(self.centre) + 2):
                    yield index.ravel(), (sizes * rng.standard_normal(leaf.shape)).ravel()
            else:
                mirror = index.mT if self._needs_symmetry(leaf, index) else index
                for i, j, size in zip(index.flat, mirror.flat, sizes.flat, strict=True):
                    if i <= j:
                        yield [i, j], np.array([size, size])

    def _joint_trials(self, moves: list[Move]) -> Iterator[Array]:
        """On a brink, some statistics can only change together: equal ones, or as in an E-step."""
        e_step, blocked = self.problem.e_step, self._flat * (self.inwards > 0)
        for value in np.unique(blocked.astype(np.float32)):
            yield 1e-3 * blocked * np.isclose(blocked, value, 1e-6, 0)
        for move in moves:
            ahead, behind = (self.at(sign * move.change, move.index)[0] for sign in (1, -1))
            yield tree.flatten(e_step(ahead).stats) - tree.flatten(e_step(behind).stats)

    def _needs_symmetry(self, leaf: Any, index: Any) -> bool:
        """Whether `m_step` takes for granted that this statistic is a symmetric matrix."""
        if not _is_symmetric(leaf):
            return False
        lopsided = 1e-6 * np.triu(_scales(leaf), 1)
        after = tree.leaves(self.at(lopsided.ravel(), index.ravel())[0])
        return any(
            _is_symmetric(old) and not _is_simplex(old).all() and not _is_symmetric(new)
            for old, new in zip(tree.leaves(self.params), after, strict=True)
        )

    def _scaled(self, change: Array, index: Any = slice(None)) -> Array:
        """`change`, scaled to one step; or as far as it goes, if it cannot get there."""
        low, high, t, leap = 0.0, np.inf, 1.0, 1e3
        most = min(1e3 * max(abs(self._flat).max(), 1) / abs(change).max(), 1e300)
        for _ in range(200):
            bend = self._both_ways(t * change, index)[2]
            if self._is_step(bend) or (t == most and bend < self.length**2):
                return t * change
            low, high = (t, high) if bend < self.length**2 else (low, t)
            if high < 1.2 * low or high < 1e-100:
                return (low or t) * change
            if 1e3 * self.noise < bend < np.inf:
                t *= self.length / np.sqrt(bend)
            else:
                t, leap = t * leap if t == low else t / leap, min(leap * leap, 1e24)
            t = min(
                t if 1.05 * low < t < high / 1.05 else np.sqrt(low) * np.sqrt(high) or t / 2, most
            )
        return low * change

    def _is_step(self, bend: float) -> bool:
        return 0.5 <= bend / self.length**2 <= 1.5

    def _move(self, index: Any, trial: Array) -> Move | None:
        """None if the trial moves nothing, or runs into a boundary."""
        change = self._scaled(trial, index)
        forward, backward, bend, _ = self._both_ways(change, index)
        moved = np.nan_to_num(np.fmax(abs(forward), abs(backward)))
        moved *= moved > 64 * EPS * abs(self.centre)
        self.reach = np.maximum(self.reach, moved)
        if self._is_step(bend):
            ahead, behind, _, rise = self._both_ways(change / FINE, index)
            further, back, _, _ = self._both_ways(2 * change / FINE, index)
            tangent = (8 * (ahead - behind) - (further - back)) * FINE / 12
            slope = rise * FINE / 2 / self.length
            smooth = (moved > 0) & (abs(forward - tangent) + abs(backward + tangent) < moved)
            quadratic = abs(4 * self._both_ways(change / 2, index)[2] - bend) < 0.15 * bend
            leaves_zero = abs(slope) > SLOPE and (abs(self.centre) < 1e-6 * abs(tangent)).any()
            if quadratic and smooth.any() and not leaves_zero:
                return Move(index, change, np.where(moved > 0, tangent, 0), slope)
        if moved.any():
            self.inwards[index] += self._rng.uniform(0.5, 1) * np.abs(change)
        return None

    def _both_ways(self, change: Array, index: Any) -> tuple[Array, Array, float, float]:
        """The parameters' moves forward and backward, and Q's second and first differences."""
        (ahead, fall), (behind, other) = self.at(change, index), self.at(-change, index)
        forward, backward = (tree.flatten(params) - self.centre for params in (ahead, behind))
        return forward, backward, abs(fall + other), other - fall

    def _allowed(self, tangents: Array, slopes: Array) -> Array:
        """A projection onto the mixtures of moves that keep the parameters valid.

        An M-step such as `counts / n` leaves the simplex if one count changes alone. Q gives it
        away, by having a slope at its maximum.
        """
        allowed = np.eye(len(slopes))

        def forbid(row: Array, negligible: float) -> None:
            row = row @ allowed
            if np.linalg.norm(row) > negligible:
                allowed[:] -= np.outer(row, row) / (row @ row)

        if abs(slopes).max() > SLOPE:
            for group in self.simplexes():
                forbid(tangents[group].sum(0), RANK * np.linalg.norm(tangents[group]))
            forbid(slopes, SLOPE * np.sqrt(len(slopes)))
        return allowed


def _scales(matrices: Array) -> Array:
    roots = np.sqrt(np.abs(matrices.diagonal(0, -2, -1)))
    return roots[..., :, None] * roots[..., None, :]


def _is_symmetric(leaf: Any) -> bool:
    if np.ndim(leaf) < 2 or not leaf.shape[-1] == leaf.shape[-2] > 1:
        return False
    matrices = np.asarray(leaf, float)
    return bool((abs(matrices - matrices.mT) <= 1e-10 * _scales(matrices)).all())


def _is_simplex(leaf: Any) -> Any:
    """Whether each vector along the last axis holds probabilities that add up to 1."""
    vectors = np.atleast_1d(leaf)
    return (vectors >= 0).all(-1) & (abs(vectors.sum(-1) - 1) < 1e-9) & (vectors.shape[-1] > 1)
