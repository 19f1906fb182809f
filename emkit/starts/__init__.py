"""Where to start: small values that compose. Pass one to `emkit.fit` as `start`."""

from emkit.starts.protocol import Seed, Start
from emkit.starts.search import Search
from emkit.starts.single import (
    Hierarchical,
    Init,
    KMeans,
    Partition,
    RandomPartition,
    RandomPoints,
)
from emkit.starts.strategies import CEMRuns, Restarts, SEMMax, SEMMean, ShortRuns

__all__ = [
    "CEMRuns",
    "Hierarchical",
    "Init",
    "KMeans",
    "Partition",
    "RandomPartition",
    "RandomPoints",
    "Restarts",
    "SEMMax",
    "SEMMean",
    "Search",
    "Seed",
    "ShortRuns",
    "Start",
]
