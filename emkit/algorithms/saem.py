"""Stochastic approximation EM."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from attrs import validators

from emkit.algorithms.sem import count, draws, schedule
from emkit.execution import Limits, Problem, Step


@attrs.frozen
class SAEM:
    """Stochastic approximation EM (Delyon, Lavielle and Moulines, 1999).

    It is SEM for `burn_in` iterations (by default half). After t more, the statistics move only
    t^-decay of the way to each new draw, so the noise dies away and the run settles on a maximum.
    It runs for `n_iter` iterations: by default `fit`'s `max_iter`, or else 500.
    """

    n_iter: int | None = attrs.field(default=None, validator=count)
    burn_in: int | None = attrs.field(default=None, validator=count)
    decay: float = attrs.field(default=0.7, validator=[validators.gt(0.5), validators.le(1)])

    def steps(self, problem: Problem, params: Any, limits: Limits) -> Iterator[Step]:
        n_iter, burn_in = schedule(self.n_iter, self.burn_in, limits, 1 / 2)
        shares = np.maximum(np.arange(n_iter + 1) - burn_in + 1.0, 1) ** -self.decay
        for i, step in enumerate(draws(problem, params, n_iter + 1, shares)):
            yield (
                step
                if i < n_iter
                else problem.e_step(step.params)._replace(ascent=False, final=True)
            )
