"""A family's side of a chain: it sees the observed steps as independent rows, and never a gap."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit.data import Layout, Rows
from emkit.data.sequences import Sequences, as_sequences
from emkit.errors import DataError
from emkit.execution import map_chunks, sum_chunks
from emkit.families import support
from emkit.models.components import Components
from emkit.protocols import Array

CHUNK_CELLS = 1 << 19  # log-densities in a group of sequences


@attrs.frozen(slots=False)
class Emissions(Components):
    """Reads, splits and evaluates sequences."""

    sequential: ClassVar[bool] = True  # its rows are not independent, so no table may be cut

    def survey(self, data: Any, drop: bool = True) -> Layout:
        sequences = as_sequences(data)
        if drop and len(sequences.rows) < self.k:
            raise DataError(
                f"k is {self.k}, but x has only {len(sequences.rows)} step(s), one a row. Use "
                "fewer states; or if each row is a sequence, pass emkit.Sequences([x1, x2, ...])."
            )
        try:
            return self._survey(sequences.observed, drop)
        except DataError:
            sequences.checked(self._check_steps)  # the same error, with the gaps counted
            raise

    def prepare(self, data: Any, layout: Layout) -> Sequences:
        sequences = as_sequences(data)
        sequences = sequences.replace(sequences.checked(layout.arrange))
        sequences.checked(self._check_steps)
        return sequences

    def _check_steps(self, rows: Rows) -> None:
        if rows.has_blanks and not getattr(self._family, "takes_missing", False):
            # Each gap borrows an observed row, so that an error gives the right row number.
            seen = ~np.isnan(rows.x).all(1)
            lenders = np.maximum.accumulate(np.where(seen, np.arange(len(rows)), seen.argmax()))
            rows = rows.take(lenders).replace(labels=rows.labels)
        self._check(rows)

    def _sequences(self, data: Any) -> Sequences:
        """`data` if it is prepared; so that the four methods also take raw data, else prepared."""
        found = as_sequences(data)
        return found if found.rows.prepared else self.prepare(found, self.survey(found, False))

    def split(self, data: Any, n_candidates: int = 1) -> list[Sequences]:
        """Groups of whole sequences."""
        sequences = self._sequences(data)
        groups = sequences.chunks(max(256, CHUNK_CELLS // (self.k * n_candidates)))
        adds_up = len(groups) > 1 and support.adds_up(self._family, sequences.observed, self.k)
        return groups if adds_up and all(group.n_observed for group in groups) else [sequences]

    def take(self, data: Any, index: NDArray[np.intp]) -> Sequences:
        """Whole sequences, since only they are independent."""
        return self._sequences(data).take(index)

    def n_units(self, data: Any) -> float:
        """The number of observed steps."""
        return float(as_sequences(data).n_observed)

    def _emit(
        self, sequences: Sequences, components: Any, batch: tuple[int, ...], once: bool
    ) -> tuple[Array, Callable[[Array], Any]]:
        """Every step's log-densities (..., k, n), and the function from `resp` to statistics.

        If only the log-densities are wanted, `once` saves keeping each chunk's features.
        """
        rows, seen, labels = sequences.observed, sequences.seen, sequences.rows.labels
        size = math.prod(batch)
        chunks = rows.memo(f"chunks of {size}", lambda rows: self._chunks(rows.replace(), size))
        if len(chunks) == 1 and seen is None:
            return self._evaluate(chunks[0], components)

        ready = self._ask("precompute", components, rows, components)
        allocate = np.empty if seen is None else np.zeros
        log_density = allocate((*batch, self.k, len(sequences.rows)))
        if labels is not None:  # a gap may have a known state
            log_density[..., (labels >= 0) & (labels != np.arange(self.k)[:, None])] = -np.inf

        def evaluate(chunk: Rows) -> Any:
            span = slice(chunk.first - rows.first, chunk.first - rows.first + len(chunk))
            steps = span if seen is None else seen[span]
            log_density[..., steps], collect = self._evaluate(
                chunk.replace() if once else chunk, ready
            )
            return None if once else (steps, collect)

        parts = map_chunks(evaluate, chunks)
        return log_density, lambda resp: sum_chunks(lambda p: p[1](resp[..., p[0]]), parts)
