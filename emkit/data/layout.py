"""What a fit remembers of its training table, so that it reads new tables in the same way."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from emkit.data.restoring import Origin
from emkit.data.rows import Rows
from emkit.data.tables import Levels
from emkit.errors import DataError

UNSEEN = "The fit never saw that category. Make it missing, or fit again with it."


@attrs.frozen(eq=False)
class Layout:
    """The training table's columns, those that the model uses, and the family's frame."""

    given: tuple[str | int, ...]  # every column's name, or its position if it had none
    kept: tuple[int, ...]
    levels: Levels
    covariate_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    frame: Any = None
    labels: dict[str, Any] = attrs.Factory(dict)  # by axis, or by a part's path and axis

    @classmethod
    def of(cls, rows: Rows, redundant: dict[int, str]) -> Layout:
        """The layout of `rows`, less the `redundant` columns, each of which has its reason."""
        if not 1e-3 <= rows.n_units <= 1e18:  # tolerances are in nats, and draws in 64 bits
            raise DataError(
                f"weights average {rows.n_units / len(rows):.3g}, but they are frequencies, and "
                "must add up to between 0.001 and 1e18 rows. Rescale them to average 1."
            )
        kept = tuple(j for j in range(len(rows.columns)) if j not in redundant)
        notes = tuple(
            f"Column {rows.columns[j]!r} {reason}, so it is left out: the parameters and the "
            "likelihood are those of the other columns."
            for j, reason in sorted(redundant.items())
        )
        return cls(rows.columns, kept, rows.levels, rows.covariate_names, notes)

    @property
    def columns(self) -> tuple[str | int, ...]:
        """The columns that the parameters refer to."""
        return tuple(self.given[j] for j in self.kept)

    def axis_labels(self, path: str, axis: str) -> Sequence[Any]:
        """The names along one axis of the parameter at `path`, where there are any."""
        part = path.removeprefix("components.").rpartition(".")[0]
        default = self.labels.get(axis, self.columns if axis == "column" else ())
        return tuple(self.labels.get(f"{part}.{axis}", default))

    def arrange(self, rows: Rows) -> Rows:
        """`rows` with the kept columns, matched by name where both tables have names."""
        if rows.named and isinstance(self.given[0], str):
            index = positions(self.columns, rows.columns, "x")
        elif len(rows.columns) == len(self.given):
            index = list(self.kept)
        elif rows.prepared and rows.columns == self.columns:
            index = list(range(len(self.kept)))
        else:
            raise DataError(
                f"x has {len(rows.columns)} column(s), but the fit was given {len(self.given)}. "
                f"Pass an array of shape (n, {len(self.given)})."
            )
        origin = Origin(rows, index, self.given)
        rows = rows.select(index).replace(columns=self.columns, _origin=origin)
        if rows.covariates is not None and rows.covariate_names and self.covariate_names:
            index = positions(self.covariate_names, rows.covariate_names, "covariates")
            names = self.covariate_names
            rows = rows.replace(covariates=rows.covariates[:, index], covariate_names=names)
        return self._recoded(rows).replace(frame=self.frame, prepared=True)

    def _recoded(self, rows: Rows) -> Rows:
        """Give each text the code that it had in the training table."""
        known = {new: self.levels[j] for new, j in enumerate(self.kept) if j in self.levels}
        if rows.levels == known:
            return rows
        rows.replace(levels={j: t for j, t in rows.levels.items() if j not in known}).refuse_text()
        x = rows.x.copy()
        for j, texts in known.items():
            code = {text: i for i, text in enumerate(texts)}
            seen = np.flatnonzero(~np.isnan(x[:, j]))
            if j in rows.levels:
                cells, index = rows.levels[j], x[seen, j].astype(np.intp)
            else:
                numbers, index = np.unique(x[seen, j], return_inverse=True)
                cells = tuple(f"{number:.15g}" for number in numbers)
            x[seen, j] = codes = np.array([code.get(cell, -1) for cell in cells], int)[index]
            if (codes < 0).any():
                i = codes.argmin()
                place = f"x, column {rows.columns[j]!r}, row {rows.first + seen[i]}"
                raise DataError(f"{place} is {cells[index[i]]!r}. {UNSEEN}")
        return rows.replace(x=x, levels=known)


def positions(wanted: Sequence[Any], present: Sequence[Any], argument: str) -> list[int]:
    position = {name: j for j, name in enumerate(present)}
    for name in wanted:
        if name not in position:
            raise DataError(f"{argument} lacks column {name!r}, which the fit uses. Add it.")
    return [position[name] for name in wanted]
