"""Waiting times and other positive amounts, in one column or in several independent ones."""

from collections.abc import Iterator
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.special import digamma, gammaln, zeta

from emkit import linalg, tree
from emkit.data import Rows
from emkit.families.cellwise import Cellwise, Sums
from emkit.families.gaussian import GaussianParams
from emkit.families.gaussian.slivers import find_slivers
from emkit.families.options import Fixed, fixed_field, free, held
from emkit.families.priors import GammaPrior, best_rates, prior_field
from emkit.families.saddle import LARGE, log_poisson
from emkit.families.support import SLIVER
from emkit.protocols import Array, Flaw

POSITIVE = (1e-300, np.inf)
MAX_SHAPE = 1e9  # beyond this, the sums no longer tell the spread from rounding error


def _by_component(flags: Any, stats: Sums) -> Any:
    return flags.any(-1) if stats.values.shape[-1] > 1 else flags


@attrs.frozen(eq=False)
class ExponentialParams:
    """`rates`, one over the means, has shape (k,) for one column and (k, d) for several."""

    rates: Array = tree.array("component", "column", bounds=POSITIVE)


@attrs.frozen(repr=False)
class Exponential(Cellwise):
    """p(x) = rate exp(-rate x), for x from 0 up.

    A component that sits on exact zeros has an unbounded likelihood. The guard keeps each mean
    above a hundredth of its column's least positive value.

    Parameters
    ----------
    prior : GammaPrior, optional
    fixed : {"rates": values}, optional
    """

    prior: GammaPrior | None = prior_field(GammaPrior)
    fixed: Fixed = fixed_field(ExponentialParams)
    discrete: ClassVar[bool] = False
    support: ClassVar[str] = "An exponential variable cannot be negative."

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        return rows.x < 0

    def survey(self, rows: Rows) -> Array:
        """The highest rate that the guard allows in each column."""
        chunks = rows.chunks(1 << 16)
        least = np.min([c.x.min(0, where=c.x > 0, initial=np.inf) for c in chunks], 0)
        return 100 / np.where(np.isinf(least), 1, least.clip(1e-290))

    def natural(self, params: ExponentialParams) -> tuple[Array, Array]:
        return np.log(params.rates), -params.rates

    def estimate(self, sums: Sums, params: ExponentialParams | None) -> ExponentialParams:
        size, total = map(np.abs, sums)
        rates = best_rates(size + 1e-300, total, self.prior)
        # To pull a start back to the guard would lower the likelihood.
        most = np.maximum(sums.frame, 0 if params is None else params.rates)
        return ExponentialParams(rates if self.prior else np.minimum(rates, most))

    def flaws(self, stats: Sums, params: ExponentialParams) -> Iterator[Flaw]:
        collapsed = (params.rates >= stats.frame) & free(self.fixed, "rates", params.rates)
        message = "collapsed onto the zeros. Give them a PointMass of their own, or use a prior."
        yield Flaw(_by_component(collapsed & (self.prior is None), stats), message)

    def mean(self, params: ExponentialParams) -> Array:
        return 1 / params.rates

    def draw(self, params: ExponentialParams, rng: Generator) -> Any:
        return rng.exponential(1 / params.rates)

    def points(self, rows: Rows) -> Any:
        return np.log(rows.x + 50 / rows.frame)


@attrs.frozen(eq=False)
class GammaParams:
    """Both have shape (k,) for one column and (k, d) for several. The mean is shape / rate."""

    shapes: Array = tree.array("component", "column", bounds=(1e-300, MAX_SHAPE))
    rates: Array = tree.array("component", "column", bounds=POSITIVE)


@attrs.frozen(repr=False)
class Gamma(Cellwise):
    """p(x) = rate^shape x^(shape - 1) exp(-rate x) / Gamma(shape), for x above 0.

    A component that sits on one value has an unbounded likelihood. The guard keeps shapes at or
    below 1e9.

    Parameters
    ----------
    prior : GammaPrior, optional
        On the rates.
    fixed : {"shapes": values, "rates": values}, optional
    """

    prior: GammaPrior | None = prior_field(GammaPrior)
    fixed: Fixed = fixed_field(GammaParams)
    discrete: ClassVar[bool] = False
    support: ClassVar[str] = "A gamma variable is above 0. Zeros can have a PointMass of their own."

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        return rows.x <= 0

    def features(self, x: Array) -> tuple[Array, Array]:
        return x, np.log(x)

    def natural(self, params: GammaParams) -> tuple[Array, Array, Array]:
        shapes, rates = params.shapes, params.rates
        return shapes * np.log(rates) - gammaln(shapes), -rates, shapes - 1

    def cancels(self, rows: Rows, params: GammaParams) -> bool:
        return bool(params.shapes.max() > LARGE)

    def log_density(self, x: Array, size: Any, params: GammaParams) -> Any:
        return log_poisson(params.shapes, params.rates * x) + np.log(params.shapes / x)

    def estimate(self, sums: Sums, params: Any) -> GammaParams:
        """Solve digamma(shape) = log(rate) + mean(log x), with the best rate for each shape.

        Q is concave, so the root is unique. Newton's method on log(shape) finds it.
        """
        size, total, logs = sums
        size, total, mean_log = abs(size) + 1e-300, abs(total) + 1e-300, logs / (size + 1e-300)
        gap = np.maximum(abs(np.log(total / size) - mean_log), 0.1 / MAX_SHAPE)
        guess = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # within 1.5%
        shapes, rates = held(self.fixed, "shapes", size), held(self.fixed, "rates", size)
        free_shapes, free_rates = np.isnan(shapes), np.isnan(rates)
        shapes = np.where(free_shapes, np.minimum(guess, MAX_SHAPE), shapes)
        extra = np.subtract(self.prior.shape, 1) / size if self.prior else 0.0
        for _ in range(100):
            rates = np.where(free_rates, best_rates(size * shapes, total, self.prior), rates)
            slope = shapes * (zeta(2, shapes) - free_rates / (shapes + extra))
            step = (np.log(rates) + mean_log - digamma(shapes)) / slope * free_shapes
            shapes, previous = np.minimum(shapes * np.exp(step.clip(-2, 2)), MAX_SHAPE), shapes
            if not (abs(shapes / previous - 1) > 3e-5 + 1e-13 * shapes).any():
                break  # the error left is under the square of that
        return GammaParams(shapes, best_rates(size * shapes + 1e-300, total, self.prior))

    def flaws(self, stats: Sums, params: GammaParams) -> Iterator[Flaw]:
        is_free = free(self.fixed, "shapes", params.shapes)
        collapsed = _by_component((params.shapes >= MAX_SHAPE) & is_free, stats)
        message = (
            "collapsed onto one value, or to a spread under 3e-5 of its mean. Use fewer "
            "components, a prior, or for so narrow a cluster a Gaussian."
        )
        yield Flaw(collapsed, message)
        sizes = stats.values[..., 0, :]
        if sizes.shape[-2] > 1 and is_free.any():  # on a log scale, a gamma is roughly normal
            means, shapes = (a.reshape(sizes.shape) for a in (self.mean(params), params.shapes))
            normal = GaussianParams(np.log(means), linalg.diagonal_matrices(1 / shapes))
            yield Flaw(find_slivers(2, sizes.max(-1), normal) & ~collapsed, SLIVER, fatal=False)

    def mean(self, params: GammaParams) -> Array:
        return params.shapes / params.rates

    def draw(self, params: GammaParams, rng: Generator) -> Any:
        return np.maximum(rng.gamma(params.shapes, 1 / params.rates), POSITIVE[0])

    def points(self, rows: Rows) -> Array:
        return np.log(rows.x)
