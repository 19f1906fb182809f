"""Expectation-Maximization with plug-in models. Start at `emkit.fit`."""

from emkit import families, starts, stopping, tree
from emkit.algorithms import CEM, EM, SAEM, SEM, Algorithm, Anderson, Annealed, Squarem
from emkit.checking import check_model
from emkit.data import Rows
from emkit.errors import (
    ConvergenceWarning,
    DataError,
    DegenerateError,
    MissingMethodError,
    ModelCheckError,
    MonotonicityError,
)
from emkit.execution import Limits, Problem, Step
from emkit.fitting import fit
from emkit.models import BinomialMixture, GaussianMixture, Mixture, MixtureParams
from emkit.protocols import ExponentialFamily, Family, Flaw, LatentModel
from emkit.result import Fit
from emkit.starts import Start

__version__ = "0.1.0"

__all__ = [
    "CEM",
    "EM",
    "SAEM",
    "SEM",
    "Algorithm",
    "Anderson",
    "Annealed",
    "BinomialMixture",
    "ConvergenceWarning",
    "DataError",
    "DegenerateError",
    "ExponentialFamily",
    "Family",
    "Fit",
    "Flaw",
    "GaussianMixture",
    "LatentModel",
    "Limits",
    "MissingMethodError",
    "Mixture",
    "MixtureParams",
    "ModelCheckError",
    "MonotonicityError",
    "Problem",
    "Rows",
    "Squarem",
    "Start",
    "Step",
    "check_model",
    "families",
    "fit",
    "starts",
    "stopping",
    "tree",
]
