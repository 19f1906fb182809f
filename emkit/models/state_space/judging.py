"""What may be wrong with a state-space fit, and how far rounding reaches."""

from collections.abc import Iterator

import numpy as np

from emkit import linalg
from emkit.linalg import EPS
from emkit.models.linear import root
from emkit.models.state_space.equation import Equation, Sums, Values
from emkit.models.state_space.params import StateSpaceParams
from emkit.models.state_space.stats import StateSpaceStats
from emkit.protocols import Flaw

COLLAPSED = (
    "Some outputs are predicted exactly, or too nearly so to compute with. Use fewer states, drop "
    "a redundant column, or fix observation_covariance or initial_covariance."
)
TIED = (
    "These sequences are too few to estimate initial_covariance, so it is tied to the transition "
    "noise. If they start far apart, fix it at a wide value instead."
)
AT_ZERO = "The likelihood is highest where {} is singular: some of that noise is zero."


def has_collapsed(stats: StateSpaceStats, params: StateSpaceParams) -> bool:
    """Whether the floor holds the likelihood down, or the errors are nearly lost in rounding."""
    equation, sums = stats.frame.equations[-1], stats.sums[-1]
    # Each cell that is predicted exactly adds 1/2 to the likelihood as log(floor) falls by 1.
    held = -linalg.diagonal(sums.evidence.by_covariance * equation.loose) @ equation.floor
    return bool(held > 0.25 or rounding(stats, params) > 1e-4 * sums.n)


def flaws(stats: StateSpaceStats, params: StateSpaceParams) -> Iterator[Flaw]:
    _, moves, outputs = stats.parts(params)
    if has_collapsed(stats, params):
        yield Flaw(True, COLLAPSED)
        return
    if moves[1].uu[-1, -1] > 1.5:  # the number of first states under the tie
        yield Flaw(True, TIED, fatal=False, demotes=False)
    # A state's noise adds up over the steps, so a far smaller share of it still matters.
    if _least_share(*moves) < max(1e-4 / outputs[1].n ** 2, 1e-11):
        yield Flaw(True, AT_ZERO.format("transition_covariance"), fatal=False, demotes=False)
    if _least_share(*outputs) < 1e-7:
        yield Flaw(True, AT_ZERO.format("observation_covariance"), fatal=False, demotes=False)


def _least_share(equation: Equation, sums: Sums, values: Values) -> float:
    """The least share of the estimated noise, over its directions, in all that hides it."""
    if not (equation.loose.any() and sums.n):
        return 1.0
    precision = sums.evidence.precision / sums.n
    if not equation.loose.all():
        return float((values.covariance * precision)[equation.loose].min())
    lower = root(values.covariance)
    return float(np.linalg.eigvalsh(lower.T @ precision @ lower)[0])


def rounding(stats: StateSpaceStats, params: StateSpaceParams) -> float:
    """Each noise is known to the rounding of its sums and of its level."""
    total = 0.0
    for _, sums, values in stats.parts(params):
        precision = np.abs(linalg.diagonal(sums.evidence.precision)) / max(sums.n, 1)
        squares = linalg.diagonal(sums.tt) + sums.n * linalg.diagonal(values.covariance)
        levels = values.coefficients**2 @ linalg.diagonal(sums.uu)
        total += precision @ np.abs(squares) + np.sqrt(sums.n * precision * levels).sum()
    return 16 * EPS * float(total)
