"""From the runs of a search, finished or not, to one `Fit`."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from emkit.algorithms import EM
from emkit.errors import DegenerateError
from emkit.execution import Limits, Problem, Run
from emkit.execution.problem import computing
from emkit.protocols import Flaw
from emkit.result import Fit, Optimum, Trace
from emkit.runner import climb

SAME_OPTIMUM = 1e-4  # nats
STREAMED = (
    "The data was read once, so the log-likelihood sums each batch's as it arrived. It is a little "
    "below that of these parameters, which fit.score(data) gives."
)


def conclude(problem: Problem, data: Any, seed: int, workers: int | None) -> Fit:
    model, record = problem.model, problem.record
    if not record.runs:
        raise DegenerateError("Every start collapsed at once. Use a smaller model, or more data.")
    runs = [_in_standard_order(problem, run) for run in sorted(record.runs, key=lambda r: r.rank)]
    best = runs[0]
    # An interrupted search is unfinished even if its best run is not.
    ending = record.runs[-1] if record.runs[-1].status == "interrupted" else best
    streamed = [STREAMED] * isinstance(data, Iterator)
    return Fit(
        model=model,
        params=best.last.params,
        loglik=float(best.last.loglik),
        status=ending.status,
        message=" ".join([ending.message, *map(_describe, best.flaws), *streamed]).strip(),
        trace=Trace(np.array(best.objective), np.array(best.loglik), best.params),
        n_passes=problem.n_passes,
        optima=_distinct(runs),
        chain=best.last.chain,
        seed=seed,
        n_units=problem.n_units,
        layout=problem.layout,
        data=data,
        workers=workers,
    )


def rescue(problem: Problem, data: Any, seed: int, workers: int | None) -> Fit | None:
    """After Ctrl-C: the best run so far, or the search's leader if no run has begun."""
    record = problem.record
    record.tick = None
    with computing(problem.model, workers):
        if not record.runs and record.leader is not None:
            record.runs.append(climb(problem, EM(), record.leader, Limits(0, 0)))
        if not record.runs:
            return None
        run = record.runs[-1]
        run.status, run.message = "interrupted", "Stopped by Ctrl-C."
        run.flaws = run.flaws or problem.flaws(run.last)
        return conclude(problem, data, seed, workers)


def _in_standard_order(problem: Problem, run: Run) -> Run:
    model = problem.model
    if run.keep_order:
        return run
    order = model.order(problem.data, run.last.params) if hasattr(model, "order") else None

    def permute(params: Any) -> Any:
        params = params if order is None else model.permute(params, order)
        return model.standard_form(params) if hasattr(model, "standard_form") else params

    chain = run.last.chain
    if chain is not None:
        visited, mean, best = (
            [*map(permute, chain.params)],
            permute(chain.mean),
            permute(chain.best),
        )
        chain = attrs.evolve(chain, params=visited, mean=mean, best=best)
    return attrs.evolve(
        run,
        last=run.last._replace(params=permute(run.last.params), stats=None, chain=chain),
        params=run.params and [*map(permute, run.params)],
        flaws=[
            f._replace(where=f.where[order]) if order is not None and np.ndim(f.where) else f
            for f in run.flaws
        ],
    )


def _distinct(runs: list[Run]) -> list[Optimum]:
    optima: list[Optimum] = []
    for run in runs:
        loglik = float(run.last.loglik)
        if optima and abs(optima[-1].loglik - loglik) < SAME_OPTIMUM:
            optima[-1] = optima[-1]._replace(hits=optima[-1].hits + run.hits)
        else:
            optima.append(Optimum(loglik, run.hits, run.status, run.last.params))
    return optima


def _describe(flaw: Flaw) -> str:
    if np.ndim(flaw.where) == 0:
        return flaw.message
    which = np.flatnonzero(flaw.where)
    return f"Component{'s' * (len(which) > 1)} {', '.join(map(str, which))}: {flaw.message}"
