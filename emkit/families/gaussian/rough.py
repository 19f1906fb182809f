"""The E-step in single precision, for a batch of candidates that are only to be ranked.

It is about two and a half times as fast. A component that would lose too many digits keeps its two
products in double precision.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emkit.data import Rows
from emkit.families.gaussian import kernel, moments
from emkit.families.gaussian.moments import Moments
from emkit.products import project, weighted_sums
from emkit.protocols import Array

CANCELLATION = 2e3
LARGEST = 1e12  # of each feature: times the least responsibility, it is still no denormal
HUGE = 1e28  # a term beyond this could overflow, or make the least responsibility count


class Rough(NamedTuple):
    exact: kernel.Kernel


def evaluate(rows: Rows, exact: kernel.Kernel) -> tuple[Array, Callable[[Array], Moments]]:
    components, natural = exact.components, exact.coefficients
    if exact.route != "features":
        return kernel.evaluate(rows, exact)
    single, scales = rows.memo("single", lambda rows: _features(rows, components.diagonal))
    scaled = natural * scales
    if not abs(scaled).max() < HUGE / LARGEST:
        return kernel.evaluate(rows, exact)
    log_density = project(scaled.astype(np.float32), single)
    sharp = np.nonzero(exact.cancellation > CANCELLATION)
    if len(sharp[0]):
        log_density[sharp], collect_sharp = kernel.evaluate(rows, exact.take(sharp))

    def collect(resp: Array) -> Moments:
        sums = weighted_sums(resp, single) * scales
        if len(sharp[0]):
            sums[sharp] = collect_sharp(resp[sharp].astype(float)).sums
        return Moments(sums, exact.anchors, rows.frame.floor)

    return log_density, collect


def _features(rows: Rows, diagonal: bool) -> tuple[Any, Array]:
    """The features, rescaled so that single precision holds them in any units; and the scales."""
    features = moments.features(rows.x, rows.frame.centre, diagonal)
    scales = abs(features).max(1) / LARGEST + 1e-300
    return (features / scales[:, None]).astype(np.float32), scales
