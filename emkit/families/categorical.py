"""Answers from a list. With several columns, a mixture of these is latent class analysis."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from emkit import tree
from emkit.data import Rows
from emkit.data.layout import UNSEEN
from emkit.errors import DataError
from emkit.families.cellwise import remembered
from emkit.families.kernel import log_probability
from emkit.families.options import Fixed, fixed_field
from emkit.families.priors import Dirichlet, prior_field
from emkit.families.shares import Shares
from emkit.products import project, weighted_sums
from emkit.protocols import Array

type Categories = tuple[tuple[Any, ...], ...]
DENSE = 24  # categories a column, up to which dense products beat sparse ones
MOST_PADDING = 50_000  # zeros in one component's probs
MOST_POINTS = 32  # categories of one column that a start tells apart exactly


@attrs.frozen(eq=False)
class CategoricalParams:
    """`probs[j, i, c]` is component j's probability of `categories[i][c]` in column i.

    A column with fewer categories than the others is padded with zeros. For a single column,
    `probs` has shape (k, categories).
    """

    probs: Array = tree.array("component", "column", "category", bounds=(0, 1))
    categories: Categories = tree.static(default=())


class _Ready(NamedTuple):
    logs: Array  # (k, all the columns' categories)
    slots: NDArray[np.bool_]


@attrs.frozen(repr=False)
class Categorical(Shares):
    """Independent columns of text or whole numbers, whose distinct values are the categories.

    Parameters
    ----------
    prior : Dirichlet, optional
    fixed : {"probs": values}, optional
    """

    prior: Dirichlet | None = prior_field(Dirichlet)
    fixed: Fixed = fixed_field(CategoricalParams)
    takes_text: ClassVar[bool] = True

    def survey(self, rows: Rows) -> Categories:
        categories: Categories = tuple(
            rows.levels.get(j) or tuple(map(int, np.unique(column[~np.isnan(column)])))
            for j, column in enumerate(rows.x.T)
        )
        sizes = np.array([*map(len, categories)])
        if (sizes.max() - sizes).sum() > MOST_PADDING:
            raise DataError(
                f"x, column {rows.columns[sizes.argmax()]!r} has {sizes.max()} categories, far "
                "more than the others. Drop it, or make it a part of its own in a Product."
            )
        return categories

    def axis_labels(self, rows: Rows) -> dict[str, Any]:
        if len(set(rows.frame)) > 1:  # no one heading fits, so each column lists its own
            listed = (", ".join(map(str, c[:8])) + ", ..." * (len(c) > 8) for c in rows.frame)
            return {"column": tuple(map("{} ({})".format, rows.columns, listed, strict=True))}
        return {"category" if len(rows.frame) > 1 else "column": rows.frame[0]}

    def check(self, rows: Rows) -> None:
        rows.refuse(rows.x > np.floor(rows.x), "A category is a text or a whole number.")
        rows.refuse(abs(rows.x) >= 2.0**53, "Codes from 2^53 up run together. Pass them as text.")
        if rows.frame is not None:
            values = [*map(_values, rows.frame)]
            unseen = (rows.x < [v[0] for v in values]) | (rows.x > [v[-1] for v in values])
            for j, known in enumerate(values):
                if known[-1] - known[0] >= len(known):  # there are gaps between them too
                    unseen[:, j] = ~(np.isin(rows.x[:, j], known) | np.isnan(rows.x[:, j]))
            rows.refuse(unseen, UNSEEN)

    def init(self, rows: Rows, k: int) -> Any:
        return self._first(CategoricalParams(np.ones((k, *_slots(rows.frame).shape)), rows.frame))

    def precompute(self, rows: Rows, params: CategoricalParams) -> _Ready:
        slots = _slots(rows.frame)
        return _Ready(log_probability(np.ascontiguousarray(params.probs[..., slots])), slots)

    def coarsen(self, rows: Rows, ready: _Ready) -> _Ready:
        return ready._replace(logs=ready.logs.astype(np.float32)) if rows.weights is None else ready

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Array]]:
        """The features are the indicators of every column's categories."""
        logs, slots = params if isinstance(params, _Ready) else self.precompute(rows, params)
        leading, dense = logs.shape[:-1], logs.shape[-1] <= DENSE * len(rows.frame)
        if dense:
            (marks,) = remembered(rows, lambda rows: [_bits(rows)], logs.dtype)
            log_density = project(logs, marks)
        else:
            marks = rows.memo("sparse", _sparse)
            log_density = np.ascontiguousarray(logs.reshape(-1, logs.shape[-1]) @ marks)

        def collect(resp: Array) -> Array:
            resp = resp.reshape(-1, len(rows))
            counts = np.zeros((len(resp), *slots.shape))
            counts[:, slots] = weighted_sums(resp, marks) if dense else resp @ marks.T
            return counts.reshape(*leading, *slots.shape)

        return log_density.reshape(*leading, -1), collect

    def row_size(self, rows: Rows, k: int) -> int:
        return min(sum(map(len, rows.frame)), DENSE * len(rows.frame))

    def points(self, rows: Rows) -> Array:
        """Indicators of the categories. Where there are very many, several share one."""
        parts = []
        for codes, known in zip(_codes(rows), rows.frame, strict=True):
            marks = codes[:, None] % MOST_POINTS == np.arange(min(len(known), MOST_POINTS))
            parts.append(np.where(codes[:, None] < 0, np.nan, marks))
        return np.hstack(parts)

    def impute(self, rows: Rows, params: CategoricalParams, resp: Array) -> Array:
        """The most probable category, since categories have no mean."""
        x, probs = rows.x.copy(), params.probs.reshape(len(resp), len(rows.frame), -1)
        for j, known in enumerate(rows.frame):
            blank = np.isnan(x[:, j])
            x[blank, j] = _values(known)[(resp[:, blank].T @ probs[:, j]).argmax(1)]
        return x

    def sample(self, params: CategoricalParams, labels: NDArray[np.intp], rng: Generator) -> Any:
        """The categories themselves: an array of objects if any is text."""
        text = any(isinstance(known[0], str) for known in params.categories)
        x = np.empty((len(labels), len(params.categories)), object if text else int)
        k = len(params.probs)
        # Component j's categories share out the stretch from j to j + 1.
        ends = params.probs.reshape(k, x.shape[1], -1).cumsum(-1)
        ends = ends / ends[..., -1:] + np.arange(k)[:, None, None]
        for j, known in enumerate(params.categories):
            found = np.searchsorted(ends[:, j].ravel(), labels + rng.random(len(x)), "right")
            x[:, j] = np.array(known, x.dtype).take(found - labels * ends.shape[-1], mode="clip")
        return x

    def _held(self, params: CategoricalParams) -> Array | None:
        held, slots = super()._held(params), _slots(params.categories)
        if held is None and slots.all():
            return None
        return np.where(slots, params.probs * np.nan if held is None else held, 0.0)

    def _axes(self, params: CategoricalParams) -> tuple[int, ...]:
        return (-3, -2, -1) if len(params.categories) > 1 else (-2, -1)


def _slots(categories: Categories) -> NDArray[np.bool_]:
    """Which entries of one component's `probs` are not padding."""
    sizes = [*map(len, categories)]
    slots = np.arange(max(sizes)) < np.array(sizes)[:, None]
    return slots if len(sizes) > 1 else slots[0]


def _values(known: tuple[Any, ...]) -> Array:
    """What stands for each category in `rows.x`."""
    return np.array(range(len(known)) if isinstance(known[0], str) else known, dtype=float)


def _codes(rows: Rows) -> NDArray[np.intp]:
    """Each cell's position among its column's categories, or -1 if it is blank. Shape (d, n)."""
    pairs = zip(rows.frame, rows.x.T, strict=True)
    codes = np.array([np.searchsorted(_values(known), column) for known, column in pairs])
    return np.where(np.isnan(rows.x.T), -1, codes)


def _bits(rows: Rows) -> NDArray[np.bool_]:
    pairs = zip(rows.frame, np.ascontiguousarray(rows.x.T), strict=True)
    return np.concatenate([column == _values(known)[:, None] for known, column in pairs])


def _sparse(rows: Rows) -> Any:
    codes, ends = _codes(rows).T, np.cumsum([0, *map(len, rows.frame)])
    starts = np.arange(0, codes.size + 1, codes.shape[1])
    entries = 1.0 * (codes >= 0).ravel(), (codes.clip(0) + ends[:-1]).ravel(), starts
    return csr_array(entries, shape=(len(rows), ends[-1])).T
