"""Quasi-Newton steps on a plug-in whose maximum may have a variance of zero."""

from typing import NamedTuple

import numpy as np
import pytest

import emkit


class Spread(NamedTuple):
    """The chart variance = (origin + step u)^2."""

    origin: float
    step: float
    size: int = 1

    def params(self, u):
        return (self.origin + self.step * u[0]) ** 2

    def gradient(self, stats, u):
        (n, squares), sd = stats, self.origin + self.step * u
        return self.step * (squares / sd**3 - n / sd)


class Signal:
    """x = signal + standard noise. The signal's best variance is max(mean(x^2) - 1, 0)."""

    def init(self, x, rng):
        return rng.uniform(0.5, 2)

    def e_step(self, x, variance):
        share = variance / (1 + variance)
        loglik = -0.5 * np.sum(x**2 / (1 + variance) + np.log(2 * np.pi * (1 + variance)))
        return (len(x), np.sum((share * x) ** 2 + share)), loglik

    def m_step(self, stats, variance):
        return stats[1] / stats[0]

    def complete_loglik(self, stats, variance):
        return -0.5 * (stats[0] * np.log(variance) + stats[1] / variance)


class Charted(Signal):
    def chart(self, stats, variance):
        return Spread(variance**0.5, ((1 + variance) / stats[0]) ** 0.5)


@pytest.mark.parametrize("start", [1e-6, 1.0, 1e4])
@pytest.mark.parametrize("size", [0.8, 1.05, 3.0])
def test_the_maximum_is_reached_in_few_passes_inside_or_on_the_boundary(size, start):
    x = np.full(100, size)
    fit = emkit.fit(Charted(), x, start=start)
    assert fit.converged
    assert fit.loglik == pytest.approx(Signal().e_step(x, max(size**2 - 1, 0))[1], abs=1e-8)
    assert fit.n_passes < 60


def test_plain_em_is_still_far_from_the_boundary_by_then():
    x = np.full(100, 0.8)
    fit = emkit.fit(Charted(), x, algorithm=emkit.EM(), start=1.0, tol=0, max_iter=600)
    assert fit.loglik < Signal().e_step(x, 0)[1] - 0.01


def test_without_a_tolerance_it_takes_exactly_max_iter_steps():
    assert emkit.fit(Charted(), np.full(9, 2.0), start=1.0, tol=0, max_iter=90).n_iter == 90


def test_a_model_without_a_chart_is_told_to_add_one():
    with pytest.raises(emkit.MissingMethodError, match="`chart`"):
        emkit.fit(Signal(), np.ones(5), algorithm=emkit.QuasiNewton(), start=1.0)
