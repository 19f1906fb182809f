"""Linear Gaussian state-space models, fitted by EM with the Kalman smoother."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator

from emkit.data import Layout
from emkit.data.sequences import Sequences, as_sequences
from emkit.errors import DataError, DegenerateError
from emkit.execution import Problem, map_chunks, sum_chunks
from emkit.families import options
from emkit.models import linear
from emkit.models.arguments import read_start
from emkit.models.linear import Normals
from emkit.models.state_space import fixed, judging, scan, start
from emkit.models.state_space.chart import StateSpaceChart
from emkit.models.state_space.equation import Equation, symmetric
from emkit.models.state_space.outputs import Series
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.smoother import Smoothed, smooth
from emkit.models.state_space.stats import StateSpaceFrame, StateSpaceStats, pack, unpack
from emkit.protocols import Array, Flaw
from emkit.sizes import check_size, whole_number

CHUNK_STEPS = 8192
RESTARTS, HITS = 6, 3  # the most random starts, and the runs that must reach the best optimum


def _count(k: Any) -> int:
    return whole_number(k, "k, the number of states,")


@attrs.frozen(repr=False)
class LinearStateSpace:
    """A hidden state that moves linearly and is seen through noise: see `StateSpaceParams`.

    The data is one table with a row for each step, or `Sequences`. NaN is a missing cell.

    Parameters
    ----------
    k : int
        The dimension of the state.
    fixed : dict, optional
        Values for any of the parameters, by name, which are then not estimated. A number stands
        for that multiple of the identity. A covariance may be given as its diagonal, where NaN
        is a variance to estimate. Fixing `observation` makes `offset` zero, and fixing anything
        but a covariance makes `drift` zero; give either as NaN to estimate it all the same.
    noise : "full" or "diag"
        The form of `observation_covariance`, unless it is fixed.
    """

    k: int = attrs.field(converter=_count)
    fixed: options.Fixed = options.fixed_field(StateSpaceParams)
    noise: str = attrs.field(default="full", validator=attrs.validators.in_(("full", "diag")))
    sequential: ClassVar[bool] = True  # its rows are not independent, so no table may be cut
    __repr__ = options.brief

    def init(self, data: Any, rng: Generator) -> StateSpaceParams:
        data = self._sequences(data)
        return start.guess(data, self._known(len(data.rows.columns)), rng)

    def e_step(self, data: Any, params: StateSpaceParams) -> tuple[StateSpaceStats, float]:
        def visit(series: Series) -> tuple[StateSpaceStats, float]:
            smoothed = smooth(series, params)
            return StateSpaceStats.of(smoothed.evidence, params, series.frame), smoothed.loglik

        return sum_chunks(visit, [data] if isinstance(data, Series) else self.split(data))

    def m_step(self, stats: StateSpaceStats, params: StateSpaceParams) -> StateSpaceParams:
        if judging.has_collapsed(stats, params):
            raise DegenerateError(judging.COLLAPSED)
        return pack([Equation.fit(*part) for part in stats.parts(params)], params.tied)

    def complete_loglik(self, stats: StateSpaceStats, params: StateSpaceParams) -> float:
        return sum(Equation.q(*part) for part in stats.parts(params))

    def _known(self, d: int) -> dict[str, Array]:
        return fixed.shaped(fixed.implied(self.fixed or {}, self.noise), self.k, d)

    # Reading and splitting data

    def survey(self, data: Any) -> Layout:
        return self._survey(as_sequences(data), drop_constants=not self.fixed)

    def _survey(self, data: Sequences, drop_constants: bool) -> Layout:
        size = 2 * self.k + len(data.rows.columns)
        check_size("The joint covariance", (size, size), "Use fewer states or columns.")
        data.checked(linear.check)
        layout = linear.survey(data.rows, drop_constants)
        frame, known = layout.frame, self._known(len(layout.kept))
        jitter = start.jitter(data.replace(layout.arrange(data.rows)), frame.variances)
        floor = np.maximum(1e-9 * jitter, 1e-12 * frame.variances * ("observation" not in known))
        equations = fixed.equations(known, self.k, frame.centre, floor)
        return attrs.evolve(layout, frame=StateSpaceFrame(frame.variances, jitter, equations))

    def prepare(self, data: Any, layout: Layout) -> Sequences:
        given = as_sequences(data)
        arranged = given.replace(layout.arrange(given.rows))
        arranged.checked(linear.check)
        return arranged

    def _sequences(self, data: Any) -> Sequences:
        """`data`, prepared: so that the four methods also take a bare table."""
        given = as_sequences(data)
        return given if given.rows.prepared else self.prepare(given, self._survey(given, False))

    def split(self, data: Any) -> list[Series]:
        """Runs of whole sequences."""
        return [Series.of(part) for part in self._sequences(data).chunks(CHUNK_STEPS)]

    def n_units(self, data: Any) -> float:
        """The number of steps at which something was seen."""
        return float(as_sequences(data).n_observed)

    # Starting and climbing

    def propose(self, problem: Problem, effort: float) -> Iterator[StateSpaceParams]:
        """A subspace estimate, then random starts until the best optimum has been found again."""
        data, runs = problem.data, problem.record.runs
        known = self._known(len(data.rows.columns))
        yield start.guess(data, known, None)
        # A few sequences can collapse as one does, and the same tie prevents it.
        tie = len(data) > 1 and bool(runs) and runs[-1].status == "degenerate"
        if tie and (retry := start.guess(data, known, None, tie)).tied:
            yield retry
        for _ in range(int(RESTARTS * effort)):
            best = problem.record.best.last.objective if runs else np.inf
            if sum(abs(run.last.objective - best) < 1e-3 for run in runs) >= HITS * effort:
                return
            yield start.guess(data, known, problem.rng, tie)

    def chart(self, stats: StateSpaceStats, params: StateSpaceParams) -> StateSpaceChart:
        return StateSpaceChart(stats, params)

    def admit(self, data: Sequences, given: Any) -> StateSpaceParams:
        """Fixed values replace the start's own."""
        known = self._known(len(data.rows.columns))
        guess = start.guess(data, known, None, getattr(given, "tied", False))
        params = read_start(guess, given)
        changes = {name: getattr(params, name) for name in fixed.AXES}
        for name, value in known.items():
            changes[name] = np.where(np.isnan(value), changes[name], value)
        for name in fixed.COVARIANCES:
            definite = not fixed.is_singular(known.get(name))
            changes[name] = fixed.covariance(changes[name], f"start: {name}", definite)
        tied = "initial_covariance" not in given if isinstance(given, Mapping) else given.tied
        for name in {"offset", "drift"} & known.keys() - (self.fixed or {}).keys():
            if getattr(params, name).any():
                raise DataError(f"start: this model's {name} is zero. Pass it in `fixed` instead.")
        return pack(unpack(StateSpaceParams(**changes)), guess.tied and tied)

    # Judging a fit

    def flaws(self, stats: StateSpaceStats, params: StateSpaceParams) -> Iterator[Flaw]:
        return judging.flaws(stats, params)

    def rounding(self, stats: StateSpaceStats, params: StateSpaceParams) -> float:
        return judging.rounding(stats, params)

    def n_params(self, params: StateSpaceParams) -> int:
        known = self._known(len(params.offset))
        count = sum(fixed.n_free(name, known, getattr(params, name)) for name in fixed.AXES)
        return count - params.tied * self.k * (self.k + 1) // 2 - fixed.n_symmetries(known, params)

    def standard_form(self, params: StateSpaceParams) -> StateSpaceParams:
        """With the state measured from its resting point, if it has one and is free to move."""
        pull = np.eye(self.k) - params.transition
        held = self._known(len(params.offset)).keys() & {"drift", "offset", "initial_mean"}
        if held or np.abs(np.linalg.eigvals(pull)).min() < 1e-3:
            return params
        rest = np.linalg.solve(pull, params.drift)
        offset, mean = params.offset + params.observation @ rest, params.initial_mean - rest
        return attrs.evolve(params, drift=np.zeros(self.k), offset=offset, initial_mean=mean)

    # Using a fit. Given `Sequences`, each method returns a list with an entry a sequence.

    def smooth(self, data: Any, params: StateSpaceParams) -> Any:
        """The means (n, k) and covariances (n, k, k) of the states, given all the steps."""
        data = self._sequences(data)
        means, covariances = self._gather(data, params, "means", "covariances")
        parts = data.unstack(means), data.unstack(symmetric(covariances))
        return Normals(*parts) if data.single else list(map(Normals, *parts, strict=True))

    def predict(self, data: Any, params: StateSpaceParams) -> Any:
        """The most probable states, which are the smoothed means: shape (n, k)."""
        data = self._sequences(data)
        return data.unstack(*self._gather(data, params, "means"))

    def impute(self, data: Any, params: StateSpaceParams) -> Any:
        data = self._sequences(data)
        means, pulls = self._gather(data, params, "means", "pulls")
        expected = means @ params.observation.T + params.offset
        expected += pulls @ params.observation_covariance
        return data.restore(np.where(np.isnan(data.rows.x), expected, data.rows.x))

    def forecast(self, data: Any, params: StateSpaceParams, steps: int) -> Any:
        """The means (steps, d) and covariances (steps, d, d) of the outputs that follow."""
        data, a, c = self._sequences(data), params.transition, params.observation
        last = data.starts + data.lengths - 1
        mean, spread = (part[last] for part in self._gather(data, params, "means", "covariances"))
        means, covariances = [], []
        for _ in range(whole_number(steps, "steps, the length of the forecast,")):
            mean = mean @ a.T + params.drift
            spread = a @ spread @ a.T + params.transition_covariance
            means.append(mean @ c.T + params.offset)
            covariances.append(symmetric(c @ spread @ c.T + params.observation_covariance))
        forecasts = list(map(Normals, np.stack(means, 1), np.stack(covariances, 1), strict=True))
        return forecasts[0] if data.single else forecasts

    def _gather(self, data: Sequences, params: StateSpaceParams, *names: str) -> list[Array]:
        parts: list[Smoothed] = map_chunks(lambda part: smooth(part, params), self.split(data))
        return [np.concatenate([getattr(part, name) for part in parts]) for name in names]

    def sample(self, params: StateSpaceParams, n: int, rng: Generator) -> tuple[Array, Array]:
        """One new sequence: its outputs (n, d) and its states (n, k)."""

        def noise(covariance: Array, size: int) -> Any:
            return rng.standard_normal((size, len(covariance))) @ linear.root(covariance).T

        shifts = params.drift + noise(params.transition_covariance, n)
        shifts[:1] = params.initial_mean + noise(params.initial_covariance, 1)
        states = scan.affine(np.broadcast_to(params.transition, (n, self.k, self.k)), shifts)
        outputs = states @ params.observation.T + params.offset
        return outputs + noise(params.observation_covariance, n), states
