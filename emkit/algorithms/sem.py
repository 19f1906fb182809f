"""Stochastic EM."""

from collections.abc import Iterator
from typing import Any, Literal

import attrs
import numpy as np
from attrs import validators
from numpy.random import Generator

from emkit import tree
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Step
from emkit.protocols import Posterior

count = validators.optional([validators.instance_of(int), validators.ge(0)])


@attrs.frozen(eq=False)
class Chain:
    """What SEM visited.

    Attributes
    ----------
    params : list
        The start and every draw. The first `burn_in` are left out of the mean.
    mean
        The M-step of the mean statistics after the burn-in. Unlike a mean of the parameters, it
        respects every constraint of the model.
    best
        The draw with the highest objective.
    """

    params: list[Any]
    mean: Any
    best: Any
    burn_in: int = tree.static()


@attrs.frozen
class SEM:
    """Stochastic EM (Celeux and Diebolt, 1985): the E-step draws z from its posterior.

    The parameters wander around a maximum and never converge. The last iteration reports the
    chain's `estimate`, and `fit.chain` has the rest.

    Parameters
    ----------
    n_iter : int, optional
        The length of the run: by default `fit`'s `max_iter`, or else 500.
    burn_in : int, optional
        The iterations to leave out of the mean: by default the first fifth.
    estimate : "mean" or "best"
        If the chain moved between modes, so that its mean is worse than most draws, it is "best".
    """

    n_iter: int | None = attrs.field(default=None, validator=count)
    burn_in: int | None = attrs.field(default=None, validator=count)
    estimate: Literal["mean", "best"] = attrs.field(
        default="mean", validator=validators.in_(("mean", "best"))
    )

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        n_iter, burn_in = schedule(self.n_iter, self.burn_in, limits, 1 / 5)
        visited: list[Any] = []
        heights: list[float] = []
        best, average, n_averaged = None, None, 0
        for step in draws(problem, params, n_iter):
            yield step
            visited.append(step.params)
            heights.append(step.objective)
            if best is None or step.objective > best.objective:
                best = step
            if len(visited) > burn_in:
                n_averaged = n_averaged + 1 if tree.same_frame(average, step.stats) else 1
                share = 1 / n_averaged
                average = tree.blend(average, step.stats, share) if share < 1 else step.stats
        if best is None:
            yield problem.e_step(params)._replace(ascent=False, final=True)
            return
        chain = Chain(visited, problem.m_step(average, best.params), best.params, burn_in)
        step = problem.e_step(getattr(chain, self.estimate))
        if step.objective < np.median(heights[burn_in:]) - 1:  # a mean of several modes
            step = problem.e_step(chain.best)
        yield step._replace(ascent=False, final=True, chain=chain)


def schedule(
    n_iter: int | None, burn_in: int | None, limits: Limits, share: float
) -> tuple[int, int]:
    """The length and the burn-in of a stochastic run."""
    n_iter = min((n for n in (n_iter, limits.max_iter) if n is not None), default=500)
    if burn_in is not None and burn_in >= n_iter:
        raise ValueError(f"burn_in={burn_in} leaves nothing of {n_iter} iterations. Run longer.")
    return n_iter, int(share * n_iter) if burn_in is None else burn_in


def draws(problem: Problem, params: Any, n: int, shares: Any = None) -> Iterator[Step]:
    """`n` stochastic steps. Step i moves the statistics `shares[i]` of the way to its draw.

    A draw that would empty or collapse a component is discarded, and the chain stays where it is
    for that iteration: it could never leave such a state.
    """
    stats, was_degenerate = None, False
    for i in range(n):
        step = problem.e_step(params, _sample)._replace(ascent=False)
        yield step
        if i == 0:
            was_degenerate = problem.is_degenerate(problem.e_step(params))
        drawn = step.stats
        if shares is not None and shares[i] < 1 and tree.same_frame(stats, drawn):
            drawn = tree.blend(stats, drawn, shares[i])
        try:
            proposal = problem.m_step(drawn, params)
        except DegenerateError:
            continue
        if drawn is step.stats and hasattr(problem.model, "loosen"):
            proposal = problem.model.loosen(drawn, proposal)
        is_degenerate = problem.is_degenerate(step._replace(params=proposal, stats=drawn))
        if was_degenerate or not is_degenerate:
            params, stats, was_degenerate = proposal, drawn, is_degenerate


def _sample(posterior: Posterior[Any], rng: Generator) -> tuple[Any, Any]:
    return posterior.sample(rng), posterior.mean()[1]
