"""Single numbers within the parameters, by name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from emkit import tree
from emkit.report import axis_labels

SHARES = ("weights", "initial")  # the components' own shares of one


class Entry(NamedTuple):
    """One number, such as "theta", "probs[1]" or "means[0, waiting]"."""

    name: str
    field: str  # the name without its index
    path: str  # of its leaf in the tree
    position: tuple[int, ...]
    metadata: Any

    def answers_to(self, name: str) -> bool:
        """Whether `name` is its name, or has its full index in numbers. Spaces do not count."""
        spellings = self.name, f"{self.field}{list(self.position)}"
        return name.removeprefix("components.").replace(" ", "") in (
            spelling.replace(" ", "") for spelling in spellings
        )

    def get(self, params: Any) -> float:
        return float(np.asarray(tree.named_leaves(params)[self.path])[self.position])

    def set(self, params: Any, value: float) -> Any:
        """A copy of `params` with this entry changed.

        A covariance matrix stays symmetric, and shares of one still add up to one.
        """
        leaves = tree.named_leaves(params)
        leaf = leaves[self.path] = np.array(leaves[self.path], dtype=float)
        row = leaf[self.position[:-1]] if leaf.ndim else leaf
        if self._holds_shares(leaf):
            row += np.finfo(float).tiny  # if the others are all zero, they share equally
            row[self.position[-1]] = 0
            row /= row.sum()
            row *= 1 - value
        if self.metadata.get("definite"):
            leaf.mT[self.position] = value
        leaf[self.position] = value
        return tree.unflatten(params, tree.flatten(leaves))

    def _holds_shares(self, leaf: Any) -> bool:
        if leaf.ndim == 0 or leaf.shape[-1] == 1 or leaf.min() < 0:
            return False
        # Two coins' probabilities may add up to one by chance.
        one_each = self.metadata.get("axes", ())[: leaf.ndim] == ("component",)
        return np.allclose(leaf.sum(-1), 1, 1e-9) and (self.field in SHARES or not one_each)


def entries(params: Any, layout: Any = None) -> Iterator[Entry]:
    """Every entry. Names leave out axes of length one, and use the data's column names."""
    for path, leaf, metadata in tree.walk(params):
        if metadata.get("static"):
            continue
        field, labels = path.removeprefix("components."), axis_labels(leaf, metadata, layout)
        field = field if field[:1] not in ("", "[") else f"params{field}"
        for index in np.ndindex(np.shape(leaf)):
            place = ", ".join(str(a[i]) for a, i in zip(labels, index, strict=True) if len(a) > 1)
            yield Entry(f"{field}[{place}]" if place else field, field, path, index, metadata)


def find(params: Any, name: str, layout: Any = None, *, whole: bool = False) -> list[Entry]:
    """The entry called `name`; with `whole`, it may also be a field, for all its entries."""
    known, field = list(entries(params, layout)), name.removeprefix("components.")
    found = [e for e in known if e.answers_to(name) or (whole and e.field == field)]
    if not found:
        examples = {entry.field: entry.name for entry in reversed(known)}
        raise ValueError(
            f"No single parameter is called {name!r}. Their names are like "
            f"{', '.join(map(repr, reversed(examples.values())))}."
        )
    return found
