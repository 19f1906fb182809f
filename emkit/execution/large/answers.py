"""Score and predict on data of any kind, which is read once, and not surveyed again."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from emkit.data import Rows
from emkit.execution.large.inputs import source_of
from emkit.execution.large.parts import pose
from emkit.execution.large.source import Batch, Source
from emkit.execution.problem import Problem, computing, prepare
from emkit.protocols import require


def score(fit: Any, data: Any) -> float:
    """The log-likelihood of `data` under `fit`."""
    model, layout, params = fit.model, fit.layout, fit.params

    def visit(block: Any, first: int = 0) -> float:
        problem = Problem(model, block, np.random.default_rng(0), layout)
        if hasattr(model, "score_rows") and isinstance(problem.data, Rows):  # with no statistics
            return float(model.score_rows(problem.data, params) @ problem.data.frequencies)
        return float(problem.sums(params)[1])

    with computing(model, fit.workers):
        source = _source(fit, data)
        return visit(data) if source is None else float(source.fold(visit, math.fsum))


def answer(fit: Any, method: str, data: Any, *arguments: Any) -> Any:
    """The model's `method(data, fit.params, *arguments)`, in the form that `data` has."""
    model, layout, params = fit.model, fit.layout, fit.params
    function = require(model, method, f"fit.{method}")

    def visit(block: Any) -> Any:
        return function(prepare(model, block, layout), params, *arguments)

    with computing(model, fit.workers):
        source = _source(fit, data)
        if source is None:
            return visit(data)
        empty = {}  # Dask can be lazy only if it is told an answer's type
        if hasattr(model, "from_resp"):
            empty = {"predict": np.empty(0, np.intp), "predict_proba": np.empty((0, model.k))}
        answers = source.map(visit, empty.get(method))
    return _in_turn(fit, answers) if isinstance(answers, Iterator) else answers


def _source(fit: Any, data: Any) -> Source | None:
    source = source_of(fit.model, data, once=True)
    if isinstance(source, Batch) and not source.tabular:
        source = pose(fit.model, data, np.random.default_rng(0), fit.layout).source
    return source  # None also if the model's sums do not bear cutting


def _in_turn(fit: Any, answers: Iterator[Any]) -> Iterator[Any]:
    while True:
        with computing(fit.model, fit.workers):  # not across the yield: that time is the user's
            answer = next(answers, answers)
        if answer is answers:
            return
        yield answer
