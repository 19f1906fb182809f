"""Fit every model to awkward data, and judge each ending.

python -m benchmarks.stress [FIRST [STOP]] [--processes N] [--write]

One number alone replays that case, with its traceback.
"""

import argparse
import collections
import multiprocessing
import time
import warnings

import numpy as np

import emkit
from benchmarks import stress_formulas
from benchmarks.common import publish, setting
from benchmarks.stress_cases import MODELS, Case

EPS = np.finfo(float).eps
ENDINGS = ["converged", "max_iter", "degenerate", "refused", "fault"]


class Fault(Exception):
    pass


def check_likelihood(case, fit):
    """It must be the formula's to seven digits, or at parameters a few roundings away."""
    tables = [emkit.Rows(**table) for table in case.tables]
    tables = [rows.select(fit.layout.kept) for rows in tables] if fit.layout else tables

    def formula(params):
        with np.errstate(all="ignore"):
            return float(stress_formulas.loglik(case.model, params, tables))

    def shaken(leaf):
        return leaf * (1 - 8 * EPS * case.rng.random(np.shape(leaf)))

    expected = formula(fit.params)
    error = abs(fit.loglik - expected) - 1e-7 * (abs(expected) + (fit.n_units or case.n))
    nearby = (formula(emkit.tree.map(shaken, fit.params)) for _ in range(8))
    if not (error <= 0 or any(error <= 4 * abs(other - expected) for other in nearby)):
        raise Fault(f"disputed likelihood: {fit.loglik!r}, not {expected!r} ({fit.status})")


def check_summit(case, fit):
    """Twenty more plain steps must gain under 1e-5 nat, or nine digits of a huge objective."""
    algorithm = case.options["algorithm"]
    algorithm = algorithm if isinstance(algorithm, emkit.CEM) else emkit.EM()
    more = emkit.fit(
        case.model,
        fit.data,
        start=fit,
        algorithm=algorithm,
        tol=0,
        max_iter=20,
        workers=1,
        warn=False,
    )
    first, last = more.trace.objective[[0, -1]]
    units = fit.n_units or case.n
    if last - first > 1e-5 * min(1, units) + 1e-9 * (abs(first) + units):
        raise Fault(f"early stop: {first!r} climbs by {last - first:.3g}")
    if more.status == "degenerate":
        raise Fault(f"converged, but then: {more.message}")


def judge(case):
    """How the case ends. Anything but a truthful status or a clear refusal raises."""
    try:
        fit = emkit.fit(case.model, case.data, **case.options, workers=1, warn=False)
    except emkit.DataError, emkit.DegenerateError:
        return "refused"
    answers = [fit.loglik, emkit.tree.flatten(fit.params), fit.trace.objective]
    if case.kind != "plug-in":
        predict = fit.predict_proba if hasattr(case.model, "predict_proba") else fit.predict
        answers += [fit.bic, *predict()]
    if not np.isfinite(np.concatenate(answers, None)).all() or not str(fit):
        raise Fault("not finite")
    check_likelihood(case, fit)
    if fit.converged:
        check_summit(case, fit)
    elif not fit.message:
        raise Fault(f"{fit.status} without a reason")
    return fit.status


def run(number):
    case = Case(number)
    with warnings.catch_warnings(action="error"):
        try:
            return case.kind, judge(case)
        except Exception as error:
            print(f"{number} {case.name}: {type(error).__name__}: {error}"[:200], flush=True)
            return case.kind, "fault"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", type=int, nargs="*", default=[0, 22_000])
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    if len(given.cases) == 1:
        print(case := Case(*given.cases))
        with warnings.catch_warnings(action="error"):
            return print(judge(case))
    began, numbers = time.perf_counter(), range(*given.cases)
    if given.processes == 1:
        counts = collections.Counter(map(run, numbers))
    else:
        with multiprocessing.Pool(given.processes) as pool:
            counts = collections.Counter(pool.imap_unordered(run, numbers, 50))
    table = np.array([[counts[kind, ending] for ending in ENDINGS] for kind in MODELS])
    table = np.vstack([table, table.sum(0)])
    rows = [[name, row.sum(), *row] for name, row in zip([*MODELS, "all"], table, strict=True)]
    minutes = (time.perf_counter() - began) / 60
    note = f"{minutes:.1f} minutes in {given.processes} process(es). {setting('scipy')}"
    publish("stress", "endings", ["model", "cases", *ENDINGS], rows, note)
    raise SystemExit(int(table[-1, -1] > 0))


if __name__ == "__main__":
    main()
