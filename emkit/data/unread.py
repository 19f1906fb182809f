"""What `Rows` makes of a memory-mapped array or a Dask collection."""

from typing import Any, Self

import numpy as np

from emkit.data.rows import Rows
from emkit.errors import DataError


class UnreadRows(Rows):
    """The arguments of `Rows`, kept as they are so that a fit can read them block by block.

    Any other use reads them all, and leaves an ordinary `Rows`.
    """

    def __init__(self, x: Any, **extras: Any):
        self.given = {"x": x} | {name: v for name, v in extras.items() if v is not None}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.load(), name)

    def __repr__(self) -> str:
        return f"Rows({', '.join(self.given)}; not yet read)"

    def replace(self, **changes: Any) -> Self:
        return self.load().replace(**changes)

    def load(self) -> Self:
        rows = object.__new__(Rows)
        Rows.__init__(rows, **self.given)
        self.__dict__, self.__class__ = rows.__dict__, Rows  # type: ignore[assignment]
        return self

    def per_row(self) -> dict[str, Any]:
        """The arguments that have an entry for each row, which leaves out `trials=10`."""
        return {name: v for name, v in self.given.items() if hasattr(v, "__len__") and _ndim(v)}

    def check_lengths(self, n: int) -> None:
        for name, value in self.per_row().items():
            if len(value) != n:
                raise DataError(
                    f"{name} has shape {np.shape(value)}, but x has {n} rows. "
                    "Give one entry for each row."
                )


def _ndim(value: Any) -> int:
    return int(getattr(value, "ndim", 1))
