"""`save` and `load`."""

import os
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from emkit.algorithms import Chain
from emkit.errors import DataError
from emkit.execution.problem import Status
from emkit.result import Fit, Optimum, Trace
from emkit.storage import container
from emkit.storage.classes import Classes, Unknown
from emkit.storage.recipes import ModelReader, check_built_in, differences, recipe
from emkit.storage.sense import check_sense
from emkit.storage.values import Reader, Writer

Path = str | os.PathLike[str]


def save(fit: Fit, path: Path) -> None:
    """Write `fit` to one file, atomically, without pickle and without the training data."""
    if not isinstance(fit, Fit):
        raise TypeError(f"save takes a Fit and then a path, not a {type(fit).__name__} first.")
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
    header = {"model": recipe(fit.model, writer)}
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
    header, blob = container.read(path)
    known, given = Classes(model, classes), recipe(model, Writer())
    try:
        saved, reader = header.pop("model"), Reader(blob, known)
        if model is None:
            check_built_in(saved)
        elif found := next(differences(saved, given), None):
            raise Unknown(f"it was fitted with another model ({found}).")
        parts = {name: reader.decode(node) for name, node in header.items()}
        check_sense(saved, parts["params"], parts["layout"])
        model = ModelReader(blob, known).decode(saved) if model is None else model
        fit = _assemble(model, parts)
        if "call" in saved:  # reading every part shows whether they fit together
            with np.errstate(all="raise", under="ignore"):
                repr(fit)
        return fit
    except Unknown as error:
        raise DataError(f"Cannot load {path}: {error}") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise container.damaged(path, str(error)[:200].rstrip(".")) from None


def _assemble(model: Any, parts: dict[str, Any]) -> Fit:
    match parts:
        case {
            "params": params,
            "loglik": float(loglik),
            "status": status,
            "message": str(message),
            "n_passes": int(n_passes),
            "n_units": float() | None as n_units,
            "seed": int(seed),
            "layout": layout,
            "trace": [np.ndarray(ndim=1), np.ndarray(ndim=1), list() | None] as trace,
            "optima": list(optima),
            "chain": [list(), _, _, int()] | None as chain,
        } if status in get_args(Status) and hasattr(model, "e_step"):
            return Fit(
                model=model,
                params=params,
                loglik=loglik,
                status=status,
                message=message,
                trace=Trace(*trace),
                n_passes=n_passes,
                optima=[Optimum(*optimum) for optimum in optima],
                chain=chain and Chain(*chain),
                seed=seed,
                n_units=n_units,
                layout=layout,
                data=None,
            )
    raise ValueError("it does not hold the parts of a fit")
