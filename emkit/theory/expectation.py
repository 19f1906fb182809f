"""One E-step, and all that follows from it."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from emkit.ascent import check_ascent
from emkit.execution import Problem, pose
from emkit.execution.problem import computing
from emkit.fitting import as_start
from emkit.protocols import require
from emkit.sizes import whole_number
from emkit.starts.protocol import seeds


class Expectation:
    """What an E-step found. `theory.e_step` and `theory.steps` make these.

    Attributes
    ----------
    params
        The current parameters, at which the expectation was taken.
    stats
        The expected complete-data statistics.
    loglik : float
        The log-likelihood of `params`.
    """

    def __init__(self, problem: Problem, params: Any):
        with computing(problem.model):
            self._step = problem.e_step(params)
        self.problem, self.params = problem, params
        self.stats, self.loglik = self._step.stats, float(self._step.loglik)

    @functools.cached_property
    def resp(self) -> Any:
        """The responsibilities, shape (n, k), if the model has `predict_proba`."""
        predict_proba = require(self.problem.model, "predict_proba", "Showing responsibilities")
        with computing(self.problem.model):
            problem = self.problem.in_memory("Showing responsibilities")
            return predict_proba(problem.data, self.params)

    def Q(self, params: Any) -> float:
        """The expected complete-data log-likelihood of `params`."""
        return self._q(_admit(self.problem, params))

    def H(self, params: Any) -> float:
        """Q minus the log-likelihood. No `params` give more than the current ones."""
        there = self.e_step(params)
        return self._q(there.params) - there.loglik

    def bound(self, params: Any) -> float:
        """Jensen's lower bound on the log-likelihood of `params`."""
        return self.loglik + (self.Q(params) - self._q(self.params))

    def m_step(self) -> Any:
        """The next parameters."""
        with computing(self.problem.model):
            return self.problem.m_step(self.stats, self.params)

    def e_step(self, params: Any) -> Expectation:
        """Another E-step on the same data."""
        return Expectation(self.problem, _admit(self.problem, params))

    def _q(self, params: Any) -> float:
        with np.errstate(all="ignore"):
            return float(self.problem.model.complete_loglik(self.stats, params))

    def __repr__(self) -> str:
        return f"Expectation(loglik={self.loglik!r}, params={self.params!r}, stats={self.stats!r})"


def e_step(model: Any, data: Any, params: Any, *, rng: Any = None) -> Expectation:
    """One E-step at `params`: anything that `emkit.fit` takes as its `start`."""
    for method in ("e_step", "m_step", "complete_loglik"):
        require(model, method, "A model")
    with computing(model):
        problem = pose(model, data, np.random.default_rng(rng))
        return Expectation(problem, _admit(problem, params))


def steps(
    model: Any, data: Any, start: Any, n_iter: int = 10, *, rng: Any = None
) -> Iterator[Expectation]:
    """Plain EM: the E-step at `start`, then one after each of `n_iter` M-steps.

    Each is worked out when it is asked for.

    Raises
    ------
    MonotonicityError
        A step went down or gave NaN, as in `emkit.fit`.
    """
    whole_number(n_iter, "n_iter", 0)
    climb = _climb(e_step(model, data, start, rng=rng))
    return itertools.islice(climb, n_iter + 1)


def _climb(step: Expectation) -> Iterator[Expectation]:
    before = None
    for iteration in itertools.count():
        with np.errstate(all="ignore"):
            check_ascent(step.problem, before, step._step, iteration)
        yield step
        before, step = step._step, Expectation(step.problem, step.m_step())


def Q(model: Any, data: Any, params: Any, current: Any) -> float:
    """E log p(x, z | params), over z given x and `current`: what the M-step maximises."""
    return e_step(model, data, current).Q(params)


def H(model: Any, data: Any, params: Any, current: Any) -> float:
    """E log p(z | x, params), over z given x and `current`: Q minus the log-likelihood."""
    return e_step(model, data, current).H(params)


def bound(model: Any, data: Any, params: Any, current: Any) -> float:
    """loglik(current) + Q(params, current) - Q(current, current).

    It is at most the log-likelihood of `params`, and equal to it at `current`.
    """
    return e_step(model, data, current).bound(params)


def _admit(problem: Problem, params: Any) -> Any:
    with np.errstate(all="ignore"):
        return next(iter(seeds(problem, as_start(params)))).params
