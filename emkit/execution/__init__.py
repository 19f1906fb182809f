"""Chunks, threads, and the object through which algorithms reach a model."""

from emkit.execution.problem import Limits, Problem, Run, Step
from emkit.execution.threads import map_chunks, sum_chunks

__all__ = ["Limits", "Problem", "Run", "Step", "map_chunks", "sum_chunks"]
