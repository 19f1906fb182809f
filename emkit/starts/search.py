"""The default start."""

from collections.abc import Iterator
from typing import Any

import attrs

from emkit.execution import Problem


@attrs.frozen
class Search:
    effort: float = 1.0

    def propose(self, problem: Problem) -> Iterator[Any]:
        if hasattr(problem.model, "propose"):
            yield from problem.model.propose(problem, self.effort)
            return
        for _ in range(1 + int(4 * self.effort)):
            yield problem.model.init(problem.data, problem.rng)
