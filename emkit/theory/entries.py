"""Find, read and change single numbers within the parameters."""

from typing import Any

import numpy as np

from emkit import tree
from emkit.report import Entry, entries, leaf_name

SHARES = ("weights", "initial")  # the components' own shares of one


def find(params: Any, name: str, layout: Any = None, *, whole: bool = False) -> list[Entry]:
    """The entry called `name`; with `whole`, it may also be a field, for all its entries."""

    def answers(entry: Entry) -> bool:
        field = leaf_name(entry.path)
        names = [entry.name(), entry.name(brief=True), f"{field}{list(entry.position)}"]
        return wanted in (text.replace(" ", "") for text in names + [field] * whole)

    known, wanted = list(entries(params, layout)), name.removeprefix("components.").replace(" ", "")
    if found := list(filter(answers, known)):
        return found
    examples = [repr(entry.name(brief=True)) for entry in known if not any(entry.position)]
    raise ValueError(
        f"No single parameter is called {name!r}. Their names are like {', '.join(examples)}."
    )


def value_of(entry: Entry, params: Any) -> float:
    return float(np.asarray(tree.named_leaves(params)[entry.path])[entry.position])


def with_value(entry: Entry, params: Any, value: float) -> Any:
    """A copy of `params`. A covariance matrix stays symmetric, and shares still add up to one."""
    leaves = tree.named_leaves(params)
    leaf = leaves[entry.path] = np.array(leaves[entry.path], dtype=float)
    if _holds_shares(entry, leaf):
        row = leaf[entry.position[:-1]]
        row += np.finfo(float).tiny  # if the others are all zero, they share equally
        row[entry.position[-1]] = 0
        row /= row.sum()
        row *= 1 - value
    if entry.metadata.get("definite"):
        leaf.mT[entry.position] = value
    leaf[entry.position] = value
    return tree.unflatten(params, tree.flatten(leaves))


def _holds_shares(entry: Entry, leaf: Any) -> bool:
    if leaf.ndim == 0 or leaf.shape[-1] == 1 or leaf.min() < 0:
        return False
    # Two coins' probabilities may add up to one by chance.
    one_each = entry.metadata.get("axes", ())[: leaf.ndim] == ("component",)
    return np.allclose(leaf.sum(-1), 1, 1e-9) and (leaf_name(entry.path) in SHARES or not one_each)
