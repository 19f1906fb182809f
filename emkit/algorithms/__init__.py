"""Algorithms: frozen values, each with a short generator of steps."""

from emkit.algorithms.anderson import Anderson
from emkit.algorithms.annealed import Annealed
from emkit.algorithms.cem import CEM
from emkit.algorithms.em import EM, Algorithm
from emkit.algorithms.online import OnlineEM
from emkit.algorithms.quasi_newton import QuasiNewton
from emkit.algorithms.saem import SAEM
from emkit.algorithms.sem import SEM, Chain
from emkit.algorithms.squarem import Squarem

__all__ = [
    "CEM",
    "EM",
    "SAEM",
    "SEM",
    "Algorithm",
    "Anderson",
    "Annealed",
    "Chain",
    "OnlineEM",
    "QuasiNewton",
    "Squarem",
]
