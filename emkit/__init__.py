"""Expectation-Maximization with plug-in models. Start at `emkit.fit`."""

import importlib
from typing import Any

from emkit import families, starts, stopping, theory, tree
from emkit.algorithms import (
    CEM,
    EM,
    SAEM,
    SEM,
    Algorithm,
    Anderson,
    Annealed,
    OnlineEM,
    QuasiNewton,
    Squarem,
)
from emkit.data import Rows
from emkit.data.sequences import Sequences
from emkit.errors import (
    ConvergenceWarning,
    DataError,
    DegenerateError,
    MissingMethodError,
    ModelCheckError,
    MonotonicityError,
)
from emkit.execution import Batches, Limits, Problem, Step
from emkit.fitting import fit
from emkit.protocols import ExponentialFamily, Family, Flaw, LatentModel
from emkit.result import Fit
from emkit.starts import Start
lazy from emkit.checking import check_model
lazy from emkit.inference import bootstrap, likelihood_ratio_test, select, standard_errors, summary
lazy from emkit.models import (
    BinomialMixture,
    FactorAnalysis,
    FactorParams,
    GaussianMixture,
    HiddenMarkov,
    HiddenMarkovParams,
    LinearStateSpace,
    Mixture,
    MixtureParams,
    StateSpaceParams,
)
lazy from emkit.storage import load, save
lazy from emkit.streaming import Stream

__version__ = "0.1.0"

__all__ = [
    "CEM",
    "EM",
    "SAEM",
    "SEM",
    "Algorithm",
    "Anderson",
    "Annealed",
    "Batches",
    "BinomialMixture",
    "ConvergenceWarning",
    "DataError",
    "DegenerateError",
    "ExponentialFamily",
    "FactorAnalysis",
    "FactorParams",
    "Family",
    "Fit",
    "Flaw",
    "GaussianMixture",
    "HiddenMarkov",
    "HiddenMarkovParams",
    "LatentModel",
    "Limits",
    "LinearStateSpace",
    "MissingMethodError",
    "Mixture",
    "MixtureParams",
    "ModelCheckError",
    "MonotonicityError",
    "OnlineEM",
    "Problem",
    "QuasiNewton",
    "Rows",
    "Sequences",
    "Squarem",
    "Start",
    "StateSpaceParams",
    "Step",
    "Stream",
    "bootstrap",
    "check_model",
    "families",
    "fit",
    "likelihood_ratio_test",
    "load",
    "save",
    "select",
    "standard_errors",
    "starts",
    "stopping",
    "summary",
    "theory",
    "tree",
]


def __getattr__(name: str) -> Any:
    """`emkit.plot` and `emkit.sklearn` need optional packages, so they load on first use."""
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"emkit.{name}")
    raise AttributeError(f"module 'emkit' has no attribute {name!r}")
