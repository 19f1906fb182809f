"""Conjugate priors. With one, EM climbs the likelihood times the prior to its mode.

Their numbers broadcast to the shape of the parameter. Each `log_density` is normalised.
"""

from typing import Any

import attrs
import numpy as np
lazy from scipy.special import betaln, gammaln

from emkit.families.kernel import log_probability, proportions
from emkit.families.options import setting, spread
from emkit.protocols import Array


def _number(least: float, default: Any = attrs.NOTHING, above: bool = False) -> Any:
    def validate(prior: Any, field: Any, value: Any) -> None:
        values = np.asarray(value, dtype=float)
        if not (np.isfinite(values) & (values > least if above else values >= least)).all():
            rule = f"above {least:g}" if above else f"at least {least:g}"
            why = " Below 1 the density has no finite mode." * (least == 1)
            name = f"{type(prior).__name__}: {field.name}"
            raise ValueError(f"{name} must be finite and {rule}, not {value!r}.{why}")

    return attrs.field(default=default, converter=setting, validator=validate, hash=False)


def prior_field(kind: type) -> Any:
    """The option `prior=`: None, a `kind`, its arguments, or True for its defaults."""
    fields = attrs.fields(kind)
    needed = [field.name for field in fields if field.default is attrs.NOTHING]

    def convert(given: Any) -> Any:
        if given is None or given is False or isinstance(given, kind):
            return given or None
        if given is True and not needed:
            return kind()
        if given is not True and not attrs.has(type(given)):
            if len(fields) == 1:
                return kind(given)
            if isinstance(given, tuple | list) and max(2, len(needed)) <= len(given) <= len(fields):
                return kind(*given)
        names = ", ".join(field.name for field in fields)
        raise TypeError(f"prior must be emkit.families.{kind.__name__}({names}), not {given!r}.")

    return attrs.field(default=None, kw_only=True, converter=convert)


def check_shapes(prior: Any, like: Array) -> None:
    for name, value in attrs.asdict(prior).items() if prior else ():
        spread(value, like.shape, f"prior: {name}")


@attrs.frozen
class Beta:
    """On a probability: as if a - 1 more successes and b - 1 more failures had been seen."""

    a: Any = _number(1, 2.0)
    b: Any = _number(1, 2.0)

    def log_density(self, probs: Array) -> Any:
        a, b = np.asarray(self.a), np.asarray(self.b)
        kernel = (a - 1) * log_probability(probs) + (b - 1) * log_probability(1 - probs)
        return kernel - betaln(a, b)


@attrs.frozen
class GammaPrior:
    """On a rate r, with density in proportion to r^(shape - 1) exp(-rate r)."""

    shape: Any = _number(1)
    rate: Any = _number(0, above=True)

    def log_density(self, rates: Array) -> Any:
        a, b = np.asarray(self.shape), np.asarray(self.rate)
        return (a - 1) * log_probability(rates) - b * rates + a * np.log(b) - gammaln(a)


@attrs.frozen
class Dirichlet:
    """On shares that add up to 1: as if each had been seen alpha - 1 more times."""

    alpha: Any = _number(1, 2.0)

    def log_density(self, shares: Array, free: Any = True) -> Any:
        """Along the last axis. If only some shares are `free`, the density of their split."""
        free = np.broadcast_to(free, shares.shape)
        alpha = np.where(free, self.alpha, 1.0)
        kernel = (alpha - 1) * log_probability(proportions(shares * free)) - gammaln(alpha)
        return kernel.sum(-1) + gammaln(np.maximum((alpha * free).sum(-1), 1))


@attrs.frozen
class NormalInverseGamma:
    """On a regression: sd^2 is inverse gamma, and each coefficient N(mean, sd^2 / precision).

    A precision of 0 leaves that coefficient without a prior.
    """

    shape: Any = _number(0, above=True)
    scale: Any = _number(0, above=True)
    mean: Any = _number(-np.inf, 0.0)
    precision: Any = _number(0, 0.0)


def best_rates(events: Array, exposure: Array, prior: GammaPrior | None) -> Array:
    """The rates that maximise events log(rate) - exposure rate, plus the log prior."""
    if prior is not None:
        events, exposure = events + np.subtract(prior.shape, 1), exposure + prior.rate
    return events / (exposure + 1e-300)


def simplex(counts: Array, prior: Dirichlet | None = None, held: Array | None = None) -> Array:
    """The shares along the last axis that maximise sum(counts log shares) plus the log prior.

    `held` gives the fixed shares, and NaN elsewhere. The free ones split what those leave.
    """
    if prior is not None:
        counts = np.abs(counts) + np.subtract(prior.alpha, 1)
    if held is None:
        return proportions(counts)
    free = np.isnan(held)
    counts = (np.abs(counts) + 1e-300) * free
    left = np.maximum(1 - np.nansum(held, -1, keepdims=True), 0)
    return np.where(free, left * counts / np.maximum(counts.sum(-1, keepdims=True), 1e-300), held)


def check_shares(held: Array, name: str) -> None:
    """Refuse fixed shares (NaN where free) that cannot add up to 1."""
    total = np.nansum(held, -1)
    bad = (total > 1 + 1e-9) | ((total < 1 - 1e-9) & ~np.isnan(held).any(-1))
    if bad.any():
        raise ValueError(
            f"fixed: {name} add up to {np.extract(bad, total)[0]:.12g}. Make that 1, or less "
            "with NaN for those that are free."
        )


def n_free_shares(held: Array) -> int:
    return int(np.maximum(np.isnan(held).sum(-1) - 1, 0).sum())
