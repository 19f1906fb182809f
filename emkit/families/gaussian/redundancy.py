"""Columns that would make every covariance singular."""

from collections.abc import Iterator

import numpy as np

from emkit import linalg
from emkit.data import Rows
from emkit.families.gaussian.structures import Structure
from emkit.families.gaussian.survey import SAMPLE
from emkit.linalg import EPS
from emkit.protocols import Array

MOST_TERMS = 5  # of a combination that is sought without the help of complete rows


def find(rows: Rows, structure: Structure) -> dict[int, str]:
    """The redundant columns, each with the reason."""
    if structure.spherical:
        return {}
    found = _find(sample := rows.thinned(SAMPLE), structure)
    return _find(rows, structure) if found and rows.total > len(sample) else found


def _find(rows: Rows, structure: Structure) -> dict[int, str]:
    x = rows.counted
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    size = np.maximum(-low, high)
    constant = high - low <= 4 * EPS * size
    found = {int(j): "is constant" for j in np.flatnonzero(constant)}
    if structure.diagonal or np.sum(~constant) < 2:
        return found
    varying = np.flatnonzero(~constant)
    z = (x[:, varying] - low[varying]) / size[varying]  # each cell is now known to within rows.eps
    relations = _relations(z, rows.eps)
    dependent = {columns[-1] for columns in relations or ()}
    if np.isnan(z).any():
        # A relation must hold in every row that shows its columns, not only in the complete ones.
        dependent = set()
        for columns in _suspects(z) if relations is None else relations:
            columns = [j for j in columns if j not in dependent]
            dependent.update(
                columns[sure[-1]] for sure in _relations(z[:, columns], rows.eps) or ()
            )
    reason = "is a linear combination of the columns before it"
    return found | {int(varying[j]): reason for j in dependent}


def _relations(z: Array, eps: float) -> list[list[int]] | None:
    """Sets of columns whose last is a combination of the others, judging by the complete rows.

    None if those rows are so few that they would lie in a plane in any case.
    """
    z = z[~np.isnan(z).any(1)]
    n, d = z.shape
    if n <= d + 1 or d < 2:
        return None
    z -= z.mean(0)
    gram = z.T @ z
    noise = 2 * eps * np.sqrt(n)
    if linalg.is_positive_definite(gram - np.diag(1e-10 * linalg.diagonal(gram) + d * noise**2)):
        return []
    # QR keeps the digits that the Gram matrix loses, and so tells a sum of columns from clusters
    # that lie far apart along a diagonal.
    r = np.asarray(np.linalg.qr(z, mode="r"))
    norms = np.linalg.norm(r, axis=0)
    basis: list[int] = []
    relations = []
    for j in range(d):
        coefficients = np.linalg.lstsq(r[:, basis], r[:, j])[0]
        residual = np.linalg.norm(r[:, j] - r[:, basis] @ coefficients)
        allowed = (noise + 16 * EPS * norms[j]) * (1 + np.abs(coefficients).sum())
        if residual <= allowed and norms[j] > 1e3 * noise:
            matters = np.abs(coefficients) * norms[basis] > allowed
            relations.append([*np.compress(matters, basis).tolist(), j])
        else:
            basis.append(j)
    return relations


def _suspects(z: Array) -> Iterator[list[int]]:
    """Regress each column on the few that explain it best, and report where little is left."""
    z = z[:: 1 + len(z) // 512]
    known = ~np.isnan(z)
    z = np.where(known, z - np.nansum(z, 0) / np.maximum(known.sum(0), 1), 0.0)
    for j in range(z.shape[1]):
        columns, rows = [j], np.flatnonzero(known[:, j])
        residual = z[rows, j]
        while len(columns) <= min(MOST_TERMS, z.shape[1] - 1, len(rows) - 5):
            others = z[rows]
            scores = (residual @ others) ** 2 / (np.einsum("nd,nd->d", others, others) + 1e-300)
            scores[columns] = -1
            if scores.max() < 0.05 * residual @ residual:
                break
            columns.append(int(scores.argmax()))
            rows = rows[known[rows, columns[-1]]]
            target, design = z[rows, j], z[np.ix_(rows, columns)]
            design[:, 0] = 1
            residual = target - design @ np.linalg.lstsq(design, target)[0]
            if residual @ residual <= 1e-8 * target @ target:
                yield sorted(columns)
                break
