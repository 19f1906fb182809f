"""Counts that share out a total, such as the words of a document."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError
from emkit.families.counts import WHOLE, log_factorial, not_counts, trials_to_draw
from emkit.families.kernel import log_probability
from emkit.families.options import Fixed, fixed_field
from emkit.families.priors import Dirichlet, prior_field
from emkit.families.saddle import LARGE, log_poisson
from emkit.families.shares import Shares
from emkit.products import project, weighted_sums
from emkit.protocols import Array

NO_TOTAL = "A multinomial with missing cells needs each row's total: pass Rows(x, trials=...)."


@attrs.frozen(eq=False)
class MultinomialParams:
    """`probs` has shape (k, d), and each component's add up to 1."""

    probs: Array = tree.array("component", "column", bounds=(0, 1))


@attrs.frozen(repr=False)
class Multinomial(Shares):
    """p(x) = n! product over columns of probs^x / x!, where n is the row's total.

    Given the totals as `Rows(x, trials=...)`, cells may be missing. They then count as one merged
    category, which the E-step shares out.

    Parameters
    ----------
    prior : Dirichlet, optional
    fixed : {"probs": values}, optional
    """

    prior: Dirichlet | None = prior_field(Dirichlet)
    fixed: Fixed = fixed_field(MultinomialParams)

    def check(self, rows: Rows) -> None:
        if rows.x.shape[1] < 2 or (rows.trials is not None and np.ptp(rows.trials, 1).any()):
            raise DataError(
                "A multinomial takes a column of counts for each of two or more categories, and "
                "one number of trials a row. For a column of outcomes, use the Categorical family."
            )
        rows.refuse(not_counts(rows.x), WHOLE)
        if rows.trials is not None:
            rest = _rest(rows)[:, None]
            wrong = (rest < 0) | ((rest > 0) & ~np.isnan(rows.x).any(1, keepdims=True))
            rows.refuse(wrong, "The counts in this row do not add up to its trials.")
        elif rows.has_blanks:
            blank = np.isnan(rows.x)
            rows.refuse(blank & ~blank.all(1, keepdims=True), NO_TOTAL)

    def init(self, rows: Rows, k: int) -> Any:
        return self._first(MultinomialParams(np.ones((k, rows.x.shape[1]))))

    def evaluate(
        self, rows: Rows, params: MultinomialParams
    ) -> tuple[Array, Callable[[Array], Array]]:
        counts = rows.memo("counts", _counts).T
        if params.probs.ndim == 2 and rows.memo("most", lambda rows: _totals(rows).max()) > LARGE:
            log_density = np.array([_without_cancelling(rows, probs) for probs in params.probs])
        else:
            log_density = project(log_probability(params.probs), counts)
            log_density += rows.memo("log_base", _log_base)
            if rows.has_blanks:
                log_density += _rest(rows) * np.log(params.probs @ np.isnan(rows.x.T) + 1e-200)
        if not rows.has_blanks:
            return log_density, lambda resp: weighted_sums(resp, counts)
        blank, rest = 1.0 * np.isnan(rows.x.T), _rest(rows)
        merged = project(params.probs, blank) + 1e-200

        def collect(resp: Array) -> Array:
            shared_out = params.probs * weighted_sums(resp * rest / merged, blank)
            return weighted_sums(resp, counts) + shared_out

        return log_density, collect

    def row_size(self, rows: Rows, k: int) -> int:
        return len(rows.columns)

    def points(self, rows: Rows) -> Array:
        total = _totals(rows)
        roots: Array = np.sqrt(rows.x / np.where(total > 0, total, np.nan)[:, None])
        return roots

    def impute(self, rows: Rows, params: MultinomialParams, resp: Array) -> Array:
        blank = np.isnan(rows.x)
        if rows.trials is None:
            rows.refuse(blank, NO_TOTAL)
        shares = (resp / (params.probs @ blank.T + 1e-200)).T @ params.probs
        return np.where(blank, shares * _rest(rows)[:, None], rows.x)

    def given(self, rows: Rows) -> dict[str, Any]:
        return {"trials": _totals(rows)}

    def sample(
        self,
        params: MultinomialParams,
        labels: NDArray[np.intp],
        rng: Generator,
        trials: Any = None,
    ) -> Any:
        probs = params.probs[labels]
        return rng.multinomial(trials_to_draw(probs, trials)[:, 0], probs)


def _counts(rows: Rows) -> Array:
    return np.nan_to_num(rows.x) if rows.has_blanks else rows.x


def _rest(rows: Rows) -> Array:
    """What each row's missing cells add up to."""
    return np.zeros(len(rows)) if rows.trials is None else rows.trials[:, 0] - np.nansum(rows.x, 1)


def _totals(rows: Rows) -> Any:
    return _counts(rows).sum(1) + _rest(rows)


def _log_base(rows: Rows) -> Any:
    cells = log_factorial(_counts(rows)).sum(1)
    return log_factorial(_totals(rows)) - log_factorial(_rest(rows)) - cells


def _without_cancelling(rows: Rows, probs: Array) -> Any:
    """Each row's log-density under one component."""
    totals, blank = _totals(rows), np.isnan(rows.x)
    cells = log_poisson(rows.x, totals[:, None] * probs).sum(1, where=~blank)
    return cells + log_poisson(_rest(rows), totals * (blank @ probs)) - log_poisson(totals, totals)
