"""When to stop. `fit`'s `tol` is one of these rules, or a number for the first."""

from collections.abc import Sequence
from typing import Any, Protocol

import attrs
import numpy as np

from emkit import tree
from emkit.execution import Step
from emkit.linalg import EPS

NOISE = 4 * EPS  # a gain below this share of the objective is rounding
SLOWEST = 1e-3  # after a jump, assume that a plain step gains only this share of what is left


class Rule(Protocol):
    def met(self, climb: Sequence[float], steps: Sequence[Step]) -> bool:
        """Whether to stop, given the objectives since the last step that promised no ascent.

        `steps` holds the last few of those steps: at least two, the latest last.
        """


@attrs.frozen
class DistanceToLimit:
    """Stop when the objective is estimated to be within `tol` nats of its limit.

    EM's gains shrink geometrically, so a gain g at rate r leaves g r / (1 - r) to come (Aitken's
    extrapolation). The last gain alone misleads: slow EM gains little while it is still far away.
    """

    tol: float = 1e-8

    def met(self, climb: Sequence[float], steps: Sequence[Step]) -> bool:
        gain, noise = climb[-1] - climb[-2], NOISE * abs(climb[-1])
        if gain > max(self.tol, noise) or steps[-1].jump:
            return False
        if len(climb) < 3 or steps[-2].jump:
            return False
        # A jump stirs up the fast directions, whose rate then hides the slow one.
        if any(step.jump for step in steps):
            if gain > max(self.tol * SLOWEST, noise):
                return False
        elif gain > noise and not _is_steady(climb):
            return False
        # One step's gain can drown in rounding long before a slow climb is over, so a span of
        # many steps must agree.
        spans = {1, max(1, len(climb) // 16)}
        if not all(_remaining(climb, span, noise) <= self.tol for span in spans):
            return False
        return not _is_leaving_zero(steps[-2].params, steps[-1].params)


def _is_leaving_zero(before: Any, after: Any) -> bool:
    """A probability of 1e-50 can double at every step for a long time before any gain shows."""
    for (_, old, meta), (_, new, _) in zip(tree.walk(before), tree.walk(after), strict=True):
        if meta.get("bounds", [None])[0] == 0 and np.any((old < 1e-8) & (new > 1.01 * old)):
            return True
    return False


def _is_steady(climb: Sequence[float]) -> bool:
    """Whether the gains have a rate. As a fast direction dies out, a slow one can surface, or the
    way off a saddle."""
    gains = np.diff(climb[-4:])
    return len(gains) == 3 and gains[2] * gains[0] <= 2 * gains[1] ** 2


def _remaining(climb: Sequence[float], span: int, noise: float) -> float:
    earlier, later = climb[-1 - span] - climb[-1 - 2 * span], climb[-1] - climb[-1 - span]
    if later <= noise:
        return 0.0
    return later * earlier / (earlier - later) if earlier > later else np.inf


@attrs.frozen
class ParameterChange:
    """The textbook rule: stop when a plain step moves the parameters less than `precision`.

    The distance is Euclidean. It depends on the data's units, and slow EM can meet it early.
    """

    precision: float

    def met(self, climb: Sequence[float], steps: Sequence[Step]) -> bool:
        change = tree.flatten(steps[-1].params) - tree.flatten(steps[-2].params)
        return not steps[-1].jump and bool(np.linalg.norm(change) < self.precision)


@attrs.frozen
class RelativeGain:
    """Stop when the last gain is at most `share` of the gain so far: the rule of a short run."""

    share: float = 0.01

    def met(self, climb: Sequence[float], steps: Sequence[Step]) -> bool:
        return climb[-1] - climb[-2] <= self.share * (climb[-1] - climb[0])
