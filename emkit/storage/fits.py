"""`save` and `load`."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import numpy as np

from emkit.algorithms import Chain
from emkit.errors import DataError
from emkit.execution.records import Status
from emkit.protocols import require_model
from emkit.result import Fit, Optimum, Trace, check_fit
from emkit.storage import container
from emkit.storage.classes import PUBLIC, records_near
from emkit.storage.rehearsal import check_alike, rehearse
from emkit.storage.values import Reader, Unknown, Writer

type Path = str | os.PathLike[str]
KINDS = ("call", "plugin", "arguments", "tuple", "dict")  # a recipe's keys that name no argument


def save(fit: Fit, path: Path) -> None:
    """Write `fit` to one file, atomically, without pickle and without the training data."""
    check_alike(check_fit(fit))
    chain = fit.chain
    parts = {
        "params": fit.params,
        "loglik": float(fit.loglik),
        "status": fit.status,
        "message": fit.message,
        "n_passes": int(fit.n_passes),
        "n_units": None if fit.n_units is None else float(fit.n_units),
        "seed": fit.seed,
        "layout": fit.layout,
        "trace": [fit.trace.objective, fit.trace.loglik, fit.trace.params],
        "optima": [[o.loglik, o.hits, o.status, o.params] for o in fit.optima],
        "chain": chain and [chain.params, chain.mean, chain.best, chain.burn_in],
    }
    writer = Writer()
    header = {"model": writer.recipe(fit.model)}
    header |= {name: writer.encode(part, f"fit.{name}") for name, part in parts.items()}
    container.write(path, header, bytes(writer.blob))


def load(path: Path, model: Any = None, *, classes: Iterable[type] = ()) -> Fit:
    """Read what `save` wrote. No code in the file runs, and nothing that it names is imported.

    Parameters
    ----------
    model : optional
        Needed if it, or its family, is your own.
    classes : list of classes, optional
        The record classes of your parameters, if your model's module does not name them.

    Raises
    ------
    DataError
        The file is foreign, damaged or newer, or it needs a model other than the one given.
    """
    if isinstance(model, type):
        raise TypeError(f"model must be an instance: write {model.__name__}(...).")
    if model is not None and not hasattr(model, "e_step"):
        raise TypeError("Pass the whole model. For a family, that is Mixture(family, k), say.")
    header, blob = container.read(path)
    writer = Writer()
    given = writer.recipe(model)
    reader = Reader(blob, [*classes, *records_near(writer.plugins)])
    try:
        saved = header.pop("model")
        if model is None:
            require_model(model := reader.decode(saved))
        elif found := next(_differences(saved, given), None):
            raise Unknown(f"it was fitted with another model ({found}).")
        fit = _assemble(model, {name: reader.decode(node) for name, node in header.items()})
        check_alike(fit)
        if type(model) in PUBLIC.values():
            rehearse(fit, has_plugins=bool(writer.plugins))
        return fit
    except Unknown as error:
        raise DataError(f"Cannot load {path}: {error}") from None
    except Exception as error:  # an edited file can break anything
        raise container.damaged(path, str(error)[:200].rstrip(".")) from error


def _differences(saved: Any, given: Any, place: str = "model") -> Iterator[str]:
    """Where two recipes disagree. An argument that only `given` has came with a later version."""
    if isinstance(saved, dict) and isinstance(given, dict) and saved.keys() <= given.keys():
        for key in saved:
            yield from _differences(saved[key], given[key], place if key in KINDS else key)
    elif isinstance(saved, list) and isinstance(given, list) and len(saved) == len(given):
        for pair in zip(saved, given, strict=True):
            yield from _differences(*pair, place)
    elif saved != given:
        yield f"{place}: {saved!r:.80} was saved, and {given!r:.80} given"


def _assemble(model: Any, parts: dict[str, Any]) -> Fit:
    match parts:
        case {
            "loglik": float(),
            "status": status,
            "message": str(),
            "n_passes": int(),
            "n_units": float() | None,
            "seed": int(seed),
            "trace": [np.ndarray(ndim=1), np.ndarray(ndim=1), list() | None] as trace,
            "optima": list(optima),
            "chain": [list(), _, _, int()] | None as chain,
        } if status in get_args(Status.__value__) and seed >= 0:
            parts |= {
                "trace": Trace(*trace),
                "optima": [Optimum(*optimum) for optimum in optima],
                "chain": chain and Chain(*chain),
            }
            return Fit(model=model, data=None, **parts)
    raise ValueError("it does not hold the parts of a fit")
