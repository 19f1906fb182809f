"""Deterministic annealing."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from attrs import validators
from numpy.random import Generator

from emkit import tree
from emkit.algorithms.anderson import Anderson
from emkit.algorithms.em import Algorithm
from emkit.execution import Limits, Problem, Step
from emkit.protocols import Posterior

SHAKE = 0.05


@attrs.frozen
class Annealed:
    """Deterministic annealing EM (Ueda and Nakano, 1998).

    The E-step raises the posterior to a power beta, which smooths small optima away. Beta rises
    geometrically from `beta` over `stages` temperatures of `n_iter` steps each, and `then`
    finishes at beta = 1. The tempered likelihood never falls within one temperature.
    """

    beta: float = attrs.field(default=0.5, validator=[validators.gt(0), validators.le(1)])
    stages: int = attrs.field(default=8, validator=validators.ge(1))
    n_iter: int = attrs.field(default=10, validator=validators.ge(1))
    then: Algorithm = attrs.field(factory=Anderson)

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        origin = None
        for beta in np.geomspace(self.beta, 1, self.stages + 1)[:-1]:

            def temper(posterior: Posterior[Any], rng: Generator, beta: float = beta) -> Any:
                return posterior.mean(beta)

            for i in range(self.n_iter):
                step = problem.e_step(params, temper)
                yield step._replace(ascent=i > 0, warm_up=True)
                origin, stats = origin or step, step.stats
                # Heat merges components, and EM never parts equal ones. A trace of the start
                # keeps them distinct, so that they can part when it is cool enough.
                if i == self.n_iter - 1 and tree.same_frame(stats, origin.stats):
                    stats = tree.blend(stats, origin.stats, SHAKE)
                params = problem.m_step(stats, params)
        steps = self.then.steps(problem, params, limits)
        yield next(steps)._replace(ascent=False)
        yield from steps
