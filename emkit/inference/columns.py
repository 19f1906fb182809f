"""Likelihoods are comparable only on the same columns.

A full covariance leaves out a column that is the sum of two others, and a diagonal one keeps it.
Before such models are compared, the column is left out of them all.
"""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from emkit.data import Layout
from emkit.execution import pose
from emkit.inference.units import readable


def shared_layout(layouts: Iterable[Any]) -> Layout | None:
    """A layout of the columns that all of `layouts` keep, or None if they agree already."""
    tables = [layout for layout in layouts if isinstance(layout, Layout)]
    if len({layout.kept for layout in tables}) < 2:
        return None
    kept = set.intersection(*(set(layout.kept) for layout in tables))
    notes = dict.fromkeys(note for layout in tables for note in layout.notes)
    return attrs.evolve(tables[0], kept=tuple(sorted(kept)), notes=tuple(notes))


def narrowed(model: Any, data: Any, shared: Layout) -> Any:
    """`data` with the shared columns alone."""
    table = readable(pose(model, data, np.random.default_rng(0)), data)
    return data if table is None else table.select(shared.kept)


def widened(layout: Any, shared: Layout) -> Any:
    """The layout of a fit of narrowed data, changed so that it reads the whole table."""
    if not isinstance(layout, Layout) or len(layout.given) != len(shared.kept):
        return layout
    kept = tuple(shared.kept[j] for j in layout.kept)
    notes = shared.notes + layout.notes
    return attrs.evolve(layout, given=shared.given, kept=kept, levels=shared.levels, notes=notes)
