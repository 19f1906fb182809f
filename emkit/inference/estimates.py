"""What asymptotic and bootstrap errors share: a table with a row for each parameter."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from emkit import report, tree
from emkit.errors import DataError
from emkit.protocols import Array
from emkit.result import Fit

MOST_ROWS = 400


def check_fit(fit: Any) -> None:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"This needs a Fit, as emkit.fit and selection.best give, not a {type(fit).__name__}."
        )


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")


def check_data(fit: Any, loglik: float) -> None:
    if not abs(loglik - fit.loglik) <= 1e-6 * (1 + abs(fit.loglik)):
        raise DataError(
            f"This data has log-likelihood {loglik:.6f}, but the fit's is {fit.loglik:.6f}. Pass "
            "the data that was fitted, with its weights and labels."
        )


class Estimates(report.Tabular):
    """Estimates with their errors. A subclass gives `fit` and the three flat arrays below."""

    fit: Any

    def _errors(self) -> Array:
        raise NotImplementedError

    def _limits(self, level: float) -> Array:
        raise NotImplementedError

    def _covariance(self) -> Array:
        raise NotImplementedError

    def _entries(self) -> Iterator[report.Entry]:
        return report.entries(self.fit.params, self.fit.layout)

    @property
    def names(self) -> list[str]:
        """A name for each entry of `tree.flatten(fit.params)`, such as "means[0, waiting]"."""
        return [entry.name() for entry in self._entries()]

    @property
    def standard_errors(self) -> Any:
        """Shaped as `fit.params` is."""
        return tree.unflatten(self.fit.params, self._errors())

    @property
    def covariance(self) -> Array:
        """Shape (P, P), in the order of `names`. Ties and simplexes make it singular."""
        return self._covariance()

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and the upper confidence limits, each shaped as `fit.params` is."""
        check_level(level)
        low, high = self._limits(level)
        return tree.unflatten(self.fit.params, low), tree.unflatten(self.fit.params, high)

    def _table(self, level: float, **more: Any) -> dict[str, list[Any]]:
        check_level(level)
        low, high = self._limits(level)
        columns = {
            "parameter": self.names,
            "estimate": tree.flatten(self.fit.params),
            "std_error": self._errors(),
            "low": low,
            "high": high,
            **more,
        }
        shown = [not entry.is_mirrored for entry in self._entries()]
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
