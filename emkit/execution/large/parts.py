"""A problem whose data is read in parts, each of which is a problem in memory."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.random import Generator

from emkit import tree
from emkit.data import blocks
from emkit.data.layout import UNSEEN
from emkit.data.witnesses import TOO_MANY, Digest
from emkit.errors import DataError
from emkit.execution.large.census import Census
from emkit.execution.large.inputs import source_of
from emkit.execution.large.source import Batch, Source, counting_from
from emkit.execution.problem import Completion, Problem
from emkit.execution.records import Record
from emkit.execution.threads import add_all


def pose(model: Any, data: Any, rng: Generator, layout: Any = None) -> Problem:
    """The problem of fitting `model` to `data`, wherever that lies."""
    source = source_of(model, data)
    if source is not None:
        problem = InParts(model, source, rng, layout)
        if problem.adds_up():
            return problem
        if not isinstance(source, Batch):  # a mapped array can be handed over whole
            refuse_parts(model)
    return Problem(model, data, rng, layout)


class InParts(Problem):
    """`e_step`, `total` and `subsample` cover all of `source`, but `data` is only a digest of a
    few thousand rows."""

    def __init__(self, model: Any, source: Source, rng: Generator, layout: Any = None):
        self.source = source
        self._checked = False  # whether the blocks are known to pass `prepare`
        self.census = Census(source, model.witnesses if source.tabular and layout is None else None)
        self.digest = self.census.digest()
        try:
            with counting_from(0, self.census.spacing):
                super().__init__(model, self.digest, rng, layout)
        except DataError:
            if self.layout is not None or not hasattr(model, "survey"):
                self.total(lambda part, first: 0)  # this finds the first bad row of all
            raise

    def adds_up(self) -> bool:
        """Whether cutting by rows is right: not so if `prepare` centres each block, say."""
        n = blocks.length(self.digest)
        if n < 3:
            return True
        params = self.model.init(self.data, np.random.default_rng(0))
        whole, *parts = (
            self.on(blocks.take(self.digest, rows)).sums(params)
            for rows in (slice(0, n), slice(0, n // 3), slice(n // 3, n))
        )
        if not all(tree.same_frame(whole, part) for part in parts):
            return False
        pairs = zip(tree.leaves(whole), tree.leaves(add_all(parts)), strict=True)
        # Loose enough for sums in float32. A NaN passes, for the runner to explain.
        return not any(
            np.linalg.norm(a - b * 1.0) > 1e-4 * (1 + np.linalg.norm(a)) for a, b in pairs
        )

    def in_memory(self, purpose: str) -> Problem:
        if isinstance(self.source, Batch):
            return self.on(self.source.data)
        raise DataError(f"{purpose} needs all the data in memory. Load it, or take a sample of it.")

    def subsample(self, size: int) -> Problem:
        rows = self.census.subsample(size, self.rng)
        try:
            return self.on(rows)
        except DataError:
            self.total(lambda part, first: 0)  # so that a row has its number in the whole input
            raise

    def total(self, function: Callable[[Problem, int], Any], add: Any = add_all) -> Any:
        bare, checked = self.holding(None), self._checked
        bare.record = Record()

        def visit(block: Any, first: int) -> Any:
            return function(bare.on(block.replace(checked=True) if checked else block), first)

        try:
            result = self.source.fold(visit, add)
        except DataError as error:
            if isinstance(self.digest, Digest):  # its witnesses hold every category, up to a limit
                error.args = (str(error).replace(UNSEEN, TOO_MANY),)
            raise
        self._checked = self.source.tabular and self.source.is_fixed
        return result

    def sums(self, params: Any, complete: Completion | None = None, batch: int = 0) -> Any:
        seed = None if complete is None else int(self.rng.integers(2**63))

        def visit(part: Problem, first: int) -> Any:
            if seed is not None:
                part.rng = np.random.default_rng([seed, first])
            return part.sums(params, complete, batch), part.n_units  # counted now, to spare a pass

        sums, self._units = self.total(visit)
        return sums


def refuse_parts(model: Any) -> NoReturn:
    raise DataError(
        f"{type(model).__name__}'s statistics for two blocks of rows do not add up to those for "
        "both together, so it cannot read data in parts. Fit it in memory, at once."
    )
