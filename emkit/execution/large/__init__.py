"""Data that is not in memory: mapped files, batches, streams and Dask.

`pose` is the way in. Data in memory gets an ordinary `Problem` from it, and nothing else here.
"""

from emkit.execution.large.inputs import Batches
from emkit.execution.large.parts import pose

__all__ = ["Batches", "pose"]
