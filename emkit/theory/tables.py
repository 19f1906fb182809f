"""The iteration table."""

import itertools
from collections.abc import Iterable
from typing import Any

from emkit.report import align, entries
from emkit.result import Fit
from emkit.theory.entries import find, value_of
from emkit.theory.expectation import Expectation

MOST_COLUMNS = 12


def table(run: Fit | Iterable[Expectation], *names: str, digits: int = 6) -> str:
    """A row for each iteration: the parameters, the log-likelihood, and its gain.

    Parameters
    ----------
    run
        `theory.steps(..., n_iter)`, or a fit made with `trace_params=True`.
    *names : str
        The parameters to show, such as "means" or "probs[0]". By default, the first twelve.
    digits : int
        Significant digits of a parameter, and decimals of the log-likelihood.
    """
    if isinstance(run, Fit):
        path, logliks, layout = iterates(run), list(run.trace.loglik), run.layout
    else:
        taken = list(run)
        if not taken:
            raise ValueError("These steps are used up. Call theory.steps again, or keep a list.")
        path, logliks = [step.params for step in taken], [step.loglik for step in taken]
        layout = taken[0].problem.layout
    shown = [entry for name in names for entry in find(path[0], name, layout, whole=True)]
    rest = entries(path[0], layout)
    shown = shown or list(itertools.islice(rest, MOST_COLUMNS))
    gains = ["", *(f"{after - before:.2e}" for before, after in itertools.pairwise(logliks))]
    rows = [["iteration", *(entry.name(brief=True) for entry in shown), "loglik", "gain"]]
    for i, (params, loglik, gain) in enumerate(zip(path, logliks, gains, strict=True)):
        values = (f"{value_of(entry, params):#.{digits}g}" for entry in shown)
        rows.append([str(i), *values, f"{loglik:.{digits}f}", gain])
    lines = [line.rstrip() for line in align(rows)]
    if not names and (hidden := sum(1 for _ in rest)):
        lines.append(f"... and {hidden} more parameters. Name those that you want to see.")
    return "\n".join(lines)


def iterates(fit: Fit) -> list[Any]:
    """The parameters at each iteration of a fit."""
    if fit.trace.params is None:
        raise ValueError("This fit did not keep its iterates. Fit again with trace_params=True.")
    return fit.trace.params
