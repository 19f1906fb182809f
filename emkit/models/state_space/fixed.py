"""Read the `fixed` argument, and work out what it leaves free."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from emkit import linalg, tree
from emkit.errors import DataError
from emkit.models.state_space.equation import Equation, symmetric
from emkit.models.state_space.params import StateSpaceParams
from emkit.protocols import Array

AXES = {
    name: meta["axes"] for name, meta in tree.fields(StateSpaceParams).items() if "axes" in meta
}
COVARIANCES = [name for name in AXES if name.endswith("covariance")]


def implied(given: Mapping[str, Any], noise: str) -> dict[str, Any]:
    """`given`, with the values that a model takes unless it is told otherwise."""
    defaults = {"observation_covariance": np.nan} if noise == "diag" else {}
    if "observation" in given:  # the state then carries the level
        defaults["offset"] = 0.0
    if given.keys() & {"transition", "observation", "offset", "initial_mean"}:
        defaults["drift"] = 0.0  # elsewhere it only shifts the state, which smooths the climb
    return {**defaults, **given}


def shaped(fixed: Mapping[str, Any], k: int, d: int) -> dict[str, Array]:
    """The fixed values as checked arrays. NaN marks a free variance."""
    known = {}
    for name, given in fixed.items():
        if name not in COVARIANCES and np.isnan(given).all():
            continue
        value, shape = np.array(given), tuple(k if axis == "state" else d for axis in AXES[name])
        if value.ndim == 0 and len(shape) == 1:
            value = np.full(shape, value)
        elif value.ndim == 0:
            value = np.where(np.eye(shape[0], shape[1]), value, 0)
        elif value.ndim == 1 and name in COVARIANCES:
            value = np.diag(value)
        if np.squeeze(value).shape != tuple(size for size in shape if size != 1):
            raise DataError(
                f"fixed: {name} has shape {np.shape(given)}, but with {k} state(s) and {d} "
                f"column(s) it must be {shape}."
            )
        value = value.reshape(shape)
        if name in COVARIANCES:
            value = covariance(value, f"fixed: {name}", definite=name == "observation_covariance")
        elif not np.isfinite(value).all():
            raise DataError(
                f"fixed: {name} must be finite, or all NaN to estimate the whole of it."
            )
        known[name] = value
    for noise, mean in (("transition",) * 2, ("transition", "drift"), ("initial", "initial_mean")):
        if is_singular(known.get(f"{noise}_covariance")) and mean not in known:
            raise DataError(
                f"fixed: {noise}_covariance is singular, so EM could never move {mean}. "
                f"Fix {mean} too, or allow some variance."
            )
    return known


def is_singular(matrix: Array | None) -> bool:
    return matrix is not None and not linalg.is_positive_definite(np.nan_to_num(matrix, nan=1))


def covariance(matrix: Array, place: str, definite: bool) -> Array:
    """`matrix`, checked and exactly symmetric."""
    free = np.isnan(linalg.diagonal(matrix))
    filled = np.where(np.diag(free), 1, matrix)
    if not np.isfinite(filled).all() or (filled - np.diag(free))[free].any():
        raise DataError(
            f"{place} must be finite, but for a free variance: NaN, with zeros beside it."
        )
    scale = np.sqrt(np.where(linalg.diagonal(filled) > 0, linalg.diagonal(filled), 1))
    scaled = filled / scale / scale[:, None]
    least = 1e-14 if definite else -1e-12
    if np.abs(scaled - scaled.T).max() > 1e-6 or np.linalg.eigvalsh(scaled)[0] < least:
        raise DataError(
            f"{place} must be symmetric and positive {'' if definite else 'semi-'}definite."
        )
    return symmetric(matrix)


def equations(known: dict[str, Array], k: int, centre: Array, floor: Array) -> tuple[Equation, ...]:
    """The initial, transition and observation equations."""

    def equation(name: str, bases: dict[str, Array], floor: Any = 0.0) -> Equation:
        base = np.hstack(list(bases.values()))
        free = np.array([key not in known for key, part in bases.items() for _ in part.T])
        loose = np.isnan(known.get(f"{name}_covariance", np.full((len(base),) * 2, np.nan)))
        return Equation(base, free, loose, np.full(len(base), floor))

    observation = known.get("observation", np.zeros((len(centre), k)))
    offset = known.get("offset", centre)
    level: Any = known.get("initial_mean", np.linalg.lstsq(observation, centre - offset)[0])
    transition, drift = known.get("transition", np.zeros((k, k))), known.get("drift", np.zeros(k))
    moves = {"transition": transition, "drift": drift[:, None]}
    return (
        equation("initial", {"initial_mean": level[:, None]}),
        equation("transition", moves | {"initial_mean": level[:, None]}),
        equation("observation", {"observation": observation, "offset": offset[:, None]}, floor),
    )


def n_free(name: str, known: dict[str, Array], value: Array) -> int:
    free = np.isnan(known[name]) if name in known else np.ones(value.shape, bool)
    return int((np.triu(free) if name in COVARIANCES else free).sum())


def n_symmetries(known: dict[str, Array], params: StateSpaceParams) -> int:
    """The number of ways to change the free parameters that leave the likelihood as it is.

    The state can be changed, x -> (I + X) x + s. And a covariance W that no output shows can be
    added to the first state's, with W - A W A' added to the transition noise.
    """
    k, a, c = len(params.drift), params.transition, params.observation
    eye, n_seen = np.eye(k), k if params.tied else np.linalg.matrix_rank(c)
    pairs = combinations_with_replacement(np.linalg.svd(c)[2][n_seen:], 2)
    hidden = [symmetric(np.outer(u, v)) for u, v in pairs]
    changes = [(x, 0 * eye) for x in np.eye(k * k).reshape(-1, k, k)]
    changes += [(0 * eye, w) for w in hidden]

    def effect(name: str, x: Array, w: Array) -> Any:
        """How a small X and W would move a fixed value."""
        free, value = np.isnan(known[name]), np.nan_to_num(known[name])
        value /= np.abs(value).max() or 1
        if name == "transition":
            return x @ value - value @ x
        if name in ("transition_covariance", "initial_covariance"):
            value += free * np.sqrt(2 + np.arange(k))  # any unequal variances will do
            added = w if name == "initial_covariance" else w - a @ w @ a.T
            return np.where(free, 0, x @ value + value @ x.T + added)
        return value @ x if name == "observation" else x @ value

    held = known.keys() - {"offset", "observation_covariance"}
    effects = [np.concatenate([0, *(effect(name, *xw) for name in held)], None) for xw in changes]
    moved = {"drift": a - eye, "offset": c, "initial_mean": eye}
    shifts = np.vstack([np.zeros(k), *(moved[name] for name in moved if name in known)])
    return len(changes) + k - int(np.linalg.matrix_rank(effects) + np.linalg.matrix_rank(shifts))
