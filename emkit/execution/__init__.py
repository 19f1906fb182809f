"""Chunks, threads, files and clusters, and the object through which algorithms reach a model."""

from emkit.execution.large import Batches, pose
from emkit.execution.problem import Problem
from emkit.execution.records import Limits, Run, Step
from emkit.execution.threads import map_chunks, sum_chunks

__all__ = ["Batches", "Limits", "Problem", "Run", "Step", "map_chunks", "pose", "sum_chunks"]
