"""What asymptotic and bootstrap errors share: a table with a row for each parameter."""

import itertools
from typing import Any

import attrs
import numpy as np

from emkit import report, tree
from emkit.errors import DataError
from emkit.protocols import Array
from emkit.result import Fit

MOST_ROWS = 400


@attrs.frozen(eq=False, repr=False)
class Estimates(report.Tabular):
    """A fit's estimates with their errors. A subclass says where an interval's limits lie."""

    fit: Fit
    level: float
    _root: Array  # covariance = root @ root.T, with NaN in the row of an entry that has no error

    def _limits(self, level: float) -> Array:
        raise NotImplementedError

    @property
    def _entries(self) -> list[report.Entry]:
        return list(report.entries(self.fit.params, self.fit.layout))

    @property
    def names(self) -> list[str]:
        """A name for each entry of `tree.flatten(fit.params)`, such as "means[0, waiting]"."""
        return [entry.name() for entry in self._entries]

    @property
    def standard_errors(self) -> Any:
        """Shaped as `fit.params` is."""
        return tree.unflatten(self.fit.params, lengths(self._root))

    @property
    def covariance(self) -> Array:
        """Shape (P, P), in the order of `names`. Ties and simplexes make it singular."""
        covariance: Array = self._root @ self._root.T
        return covariance

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and the upper confidence limits, each shaped as `fit.params` is."""
        low, high = self._limits(check_level(level))
        return tree.unflatten(self.fit.params, low), tree.unflatten(self.fit.params, high)

    def _table(self, **more: Any) -> dict[str, list[Any]]:
        low, high = self._limits(self.level)
        columns = {"parameter": self.names, "estimate": tree.flatten(self.fit.params)}
        columns |= {"std_error": lengths(self._root), "low": low, "high": high, **more}
        shown = [not entry.is_mirrored for entry in self._entries]
        return {name: np.asarray(cells)[shown].tolist() for name, cells in columns.items()}

    def _page(self, table: dict[str, list[Any]], notes: list[str]) -> report.Page:
        # The zeros of a diagonal covariance would crowd out everything else.
        shown = [True, *(np.abs(table["estimate"]) + table["std_error"] != 0)]
        rows = list(itertools.compress(report.cells(table, ".5g"), shown))
        notes = notes + ["Entries that are fixed at zero are not shown."] * (not all(shown))
        if len(rows) > MOST_ROWS + 1:
            notes = [f"... and {len(rows) - 1 - MOST_ROWS} more: see .to_frame().", *notes]
        above = report.heading(self.fit, ("aic", "bic", "icl"))
        return report.Page(above, rows[: MOST_ROWS + 1], notes)


def lengths(rows: Array) -> Array:
    """Euclidean lengths whose squares cannot overflow, whatever the units."""
    return np.asarray(np.hypot.reduce(rows, axis=1, initial=0))


def check_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    return level


def check_data(fit: Fit, loglik: float) -> None:
    if not abs(loglik - fit.loglik) <= 1e-6 * (1 + abs(fit.loglik)):
        raise DataError(
            f"This data has log-likelihood {loglik:.6f}, but the fit's is {fit.loglik:.6f}. Pass "
            "the data that was fitted, with its weights and labels."
        )
