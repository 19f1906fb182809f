"""Standard errors and intervals from the observed information, for any model."""

import contextlib
import statistics
import warnings
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import report, tree
from emkit.errors import MissingMethodError
from emkit.execution import Problem, Run, Step
from emkit.execution.problem import computing
from emkit.inference import diagnosis, fisher
from emkit.inference.estimates import Estimates, check_data, check_level, lengths
from emkit.protocols import Array
from emkit.result import Fit, check_fit

MOST_PARAMS = 2000
SHORTFALL = 0.05  # nats: a fit further than this from its maximum is not that maximum

REASONS = {
    "boundary": "at the edge of its range, where errors are not normal. The others hold it fixed.",
    "unidentified": "the data cannot tell this value from others nearby.",
    "degenerate": "the fit has collapsed, so the likelihood's curvature means nothing.",
}


@attrs.frozen(eq=False, repr=False)
class Summary(Estimates):
    """A fit's estimates, errors and criteria. `emkit.summary` makes one.

    Attributes
    ----------
    standard_errors, covariance, names, interval(level)
        Zero for a fixed parameter, and NaN for one that has none.
    status : shape (P,)
        For each of `names`: "free", "fixed", "boundary", "unidentified" or "degenerate".
    rank : int
        The number of free parameters, or of combinations of them, that the data identifies.
    rate : float
        The largest fraction of missing information among those: plain EM's rate of convergence.
    """

    status: NDArray[np.str_]
    _shares: Array  # of the complete information, kept along each column of the root but the last

    @property
    def rank(self) -> int:
        return len(self._shares)

    @property
    def rate(self) -> float:
        return float(np.clip(1 - self._shares.min(), 0, 1)) if self.rank else np.nan

    @property
    def missing_information(self) -> Any:
        """For each parameter, the share of its variance that is due to the latent variables."""
        complete = lengths(self._root[:, :-1] * np.sqrt(self._shares.clip(0, 1)))
        errors = np.where(self.status == "free", lengths(self._root), np.nan)
        return tree.unflatten(self.fit.params, np.clip(1 - (complete / errors) ** 2, 0, 1))

    def _limits(self, level: float) -> Array:
        """Wald intervals on the logit scale between two bounds, and the log scale beside one."""
        value = tree.flatten(self.fit.params)
        low, high = np.reshape([entry.bounds for entry in self._entries], (-1, 2)).T
        z = statistics.NormalDist().inv_cdf((1 + level) / 2)
        half, below, above = np.outer([-z, z], lengths(self._root)), value - low, high - value
        with np.errstate(all="ignore"):
            between = low + (high - low) / (1 + above / below / np.exp(half / below + half / above))
            limits: Array = np.select(
                [half == 0, np.isfinite(below + above), np.isfinite(below), np.isfinite(above)],
                [
                    value,
                    between,
                    low + below * np.exp(half / below),
                    high - above / np.exp(half / above),
                ],
                value + half,
            )
        return limits

    def to_dict(self) -> dict[str, list[Any]]:
        return self._table(missing=tree.flatten(self.missing_information), status=self.status)

    def page(self) -> report.Page:
        table = self.to_dict()
        table["missing"] = ["" if np.isnan(share) else f"{share:.0%}" for share in table["missing"]]
        table[""] = ["" if status == "free" else status for status in table.pop("status")]
        notes = [f"low, high: {100 * self.level:g}% intervals from the observed information."]
        if self.rank:
            notes.append(
                f"missing: information lost to the latent variables; at most {self.rate:.1%}."
            )
        notes += [f"{status}: {why}" for status, why in REASONS.items() if status in self.status]
        return self._page(table, notes)


def standard_errors(fit: Fit, data: Any = None) -> Any:
    """The standard errors of `fit.params`, in the same structure.

    A fixed parameter gets zero. One that is unidentified or on the boundary gets NaN, and a
    warning names it. `emkit.summary` gives the same with intervals and covariances, silently.
    """
    result = summary(fit, data)
    for status, why in REASONS.items():
        if names := np.array(result.names)[result.status == status].tolist():
            listed = ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
            message = f"No standard error (NaN) for {listed}. {status.capitalize()}: {why}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result.standard_errors


def summary(fit: Fit, data: Any = None, *, level: float = 0.95) -> Summary:
    """Estimates, standard errors, `level` intervals and criteria, as a table and as arrays.

    It needs only the model's four methods, and about four passes for each free parameter. With a
    prior, the errors come from the posterior's curvature. A loaded fit must be given its `data`.
    """
    check_fit(fit)
    check_level(level)
    n_params = None
    with contextlib.suppress(MissingMethodError):
        n_params = fit.n_params
    if (n_params or 0) > MOST_PARAMS:
        raise ValueError(
            f"Standard errors stop at {MOST_PARAMS} free parameters, and this model has "
            f"{n_params}. Use emkit.bootstrap."
        )
    fit = fit if data is None else attrs.evolve(fit, data=data)
    status, root, shares = _examine(fit, n_params)
    root = np.where((status == "free")[:, None], root, 0)
    blanks = np.where(np.isin(status, list(REASONS)), np.nan, 0)
    return Summary(fit, level, np.column_stack([root, blanks]), status, shares)


def _examine(fit: Fit, n_params: int | None) -> diagnosis.Findings:
    if fit.status == "degenerate":
        size = len(tree.flatten(fit.params))
        return diagnosis.Findings(np.full(size, "degenerate"), np.empty((size, 0)), np.empty(0))
    with computing(fit.model, fit.workers):
        problem = fit.problem()
        if hasattr(fit.model, "chart"):
            return fisher.examine(problem, summit(problem, fit))
        return diagnosis.examine(problem, summit(problem, fit), n_params)


def summit(problem: Problem, fit: Fit) -> Step:
    """The maximum at which `fit` stopped, or an error if it stopped well short of one."""

    def has_left(run: Run) -> bool:
        check_data(fit, run.loglik[0])
        return run.objective[-1] - run.objective[0] > SHORTFALL

    run = diagnosis.polish(problem, fit.params, has_left)
    if has_left(run):
        raise ValueError(
            "Standard errors need a maximum of the likelihood, and EM still climbs from this fit. "
            "Finish it first: emkit.fit(fit.model, data, start=fit). Or, for the errors of "
            "another estimate, use emkit.bootstrap(fit, algorithm=emkit.CEM())."
        )
    return run.last
