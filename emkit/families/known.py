"""Components with nothing to estimate, for use in `Unlike`."""

from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit import tree
from emkit.data import Rows
from emkit.errors import DataError
from emkit.families import options
from emkit.protocols import Array


@attrs.frozen(eq=False)
class Box:
    """The least and the greatest value in each column."""

    low: Array = tree.static()
    high: Array = tree.static()


class _Known:
    """One component, spread evenly over a `Box`. Its support is for `Unlike` to enforce."""

    broadcasts: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True
    outside: Callable[[Rows], NDArray[np.bool_]]
    __repr__ = options.brief

    def check(self, rows: Rows) -> None:
        rows.refuse(self.outside(rows), f"{self} cannot produce it.")

    def known(self, k: int) -> bool:
        return True

    def init(self, rows: Rows, k: int) -> Box:
        if k != 1:
            raise DataError(f"{self} is one component, not {k}. Put it first in an Unlike([...]).")
        box: Box = rows.frame
        return box

    def evaluate(self, rows: Rows, box: Box) -> tuple[Array, Callable[[Array], Any]]:
        logs = -np.log(np.where(box.high > box.low, box.high - box.low, 1))
        log_density = rows.memo("log_density", lambda rows: ~np.isnan(rows.x) @ logs)
        return log_density[None].copy(), lambda resp: ()

    def m_step(self, stats: Any, box: Box) -> Box:
        return box

    def complete_loglik(self, stats: Any, box: Box) -> float:
        return 0.0

    def n_params(self, box: Box) -> int:
        return 0

    def row_size(self, rows: Rows, k: int) -> int:
        return 1

    def impute(self, rows: Rows, box: Box, resp: Array) -> Array:
        return np.where(np.isnan(rows.x), (box.low + box.high) / 2, rows.x)

    def sample(self, box: Box, labels: NDArray[np.intp], rng: Generator) -> Array:
        return rng.uniform(box.low, box.high, (len(labels), len(box.low)))


@attrs.frozen(repr=False)
class PointMass(_Known):
    """Rows that equal `value`, a number or one for each column.

    Beside a discrete family it inflates that value. Beside a continuous one it takes every such
    row, which makes a hurdle model.
    """

    value: Any = attrs.field(
        default=0.0,
        converter=options.setting,
        validator=attrs.validators.instance_of((float, list)),
        hash=False,
    )
    discrete: ClassVar[bool] = True

    def survey(self, rows: Rows) -> Box:
        return Box(*[_by_column(self.value, rows, "value")] * 2)

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        return (rows.x != _by_column(self.value, rows, "value")) & ~np.isnan(rows.x)


@attrs.frozen(repr=False)
class Uniform(_Known):
    """Noise, spread evenly from `low` to `high`: numbers, or one for each column.

    A bound that is left out is the training data's extreme. New rows may lie beyond it, and have
    the same density there, so that a new outlier is still noise.
    """

    low: Any = attrs.field(default=None, converter=options.setting, hash=False)
    high: Any = attrs.field(default=None, converter=options.setting, hash=False)
    discrete: ClassVar[bool] = False

    def survey(self, rows: Rows) -> Box:
        low = _by_column(self.low, rows, "low", np.fmin.reduce(rows.counted))
        high = _by_column(self.high, rows, "high", np.fmax.reduce(rows.counted))
        if not (low < high).all():
            column = rows.columns[int((low < high).argmin())]
            raise DataError(f"A Uniform has no width in column {column!r}. Give low below high.")
        return Box(low, high)

    def outside(self, rows: Rows) -> NDArray[np.bool_]:
        below = rows.x < _by_column(self.low, rows, "low", -np.inf)
        return below | (rows.x > _by_column(self.high, rows, "high", np.inf))


def _by_column(value: Any, rows: Rows, name: str, default: Any = None) -> Array:
    return options.spread(default if value is None else value, rows.x.shape[1:], name).copy()
