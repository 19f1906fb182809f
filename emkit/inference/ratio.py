"""The bootstrap likelihood-ratio test (McLachlan, 1987).

Between k and k + 1 components the statistic is not chi-squared, so its distribution is simulated.
"""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from emkit import report
from emkit.errors import DataError, DegenerateError, MissingMethodError
from emkit.execution import Problem
from emkit.fitting import draw_seed
from emkit.inference import columns, jobs, simulation
from emkit.protocols import Array, require
from emkit.result import Fit
from emkit.sizes import whole_number


@attrs.frozen(eq=False, repr=False)
class RatioTest(report.Tabular):
    """Two fits, twice the gain from one to the other, and that `statistic` on simulated data."""

    null: Fit
    alternative: Fit
    statistic: float
    replicates: Array
    failures: list[str]
    seed: int

    @property
    def p_value(self) -> float:
        """The share of the data sets, the real one among them, that gain as much as it does."""
        as_large = np.count_nonzero(self.replicates >= self.statistic - 1e-6)
        return (1 + int(as_large)) / (1 + len(self.replicates))

    def to_dict(self) -> dict[str, list[Any]]:
        fits = self.null, self.alternative
        return {
            "hypothesis": ["null", "alternative"],
            "model": [report.name(fit.model) for fit in fits],
            "loglik": [fit.loglik for fit in fits],
        }

    def page(self) -> report.Page:
        verdict = f"statistic {self.statistic:.4f}, p = {self.p_value:.3g}"
        above = [f"Likelihood-ratio test: {verdict} from {len(self.replicates)} replicates"]
        return report.Page(above, report.cells(self.to_dict(), ".4f"), jobs.left_out(self.failures))


def likelihood_ratio_test(
    null: Any,
    alternative: Any,
    data: Any,
    *,
    n_replicates: int = 199,
    rng: Any = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> RatioTest:
    """Test the model `null` against a larger one, such as k components against k + 1.

    Both are fitted to `data`, and in just the same way to each data set simulated from the null
    fit. `options` are for `emkit.fit`, and `executor` runs the replicates in parallel.
    """
    whole_number(n_replicates, "n_replicates", 2)
    require(null, "sample", simulation.PURPOSE)
    seed, options = draw_seed(rng), jobs.fit_options(options, executor)
    first, second, statistic = _compare(null, alternative, data, seed, options)
    with contextlib.suppress(MissingMethodError):
        if first.n_params > second.n_params:
            counts = f"{first.n_params} parameters, and the alternative {second.n_params}"
            raise ValueError(f"The null model has {counts}. Give the smaller one first.")
    make = functools.partial(_replicator, first, alternative, options)
    kept, failures = jobs.replicate(first, make, n_replicates, seed, executor, progress)
    return RatioTest(first, second, statistic, np.array(kept), failures, seed)


def _compare(
    null: Any, alternative: Any, data: Any, seed: int, options: dict[str, Any]
) -> tuple[Fit, Fit, float]:
    first, second = (jobs.fit_quietly(model, data, seed, options) for model in (null, alternative))
    for fit in (first, second):
        if fit.status == "degenerate":
            raise DegenerateError(f"{report.name(fit.model)} is degenerate. {fit.message}")
    if columns.shared_layout([first.layout, second.layout]):
        notes = " ".join(first.notes + second.notes)
        raise DataError(f"The models use different columns; drop those that are redundant. {notes}")
    return first, second, max(2 * (second.loglik - first.loglik), 0.0)


def _replicator(
    null: Fit, alternative: Any, options: dict[str, Any], problem: Problem
) -> Callable[[Generator], float]:
    draw = simulation.simulator(problem, null.params)
    return lambda rng: _compare(null.model, alternative, draw(rng), draw_seed(rng), options)[2]
