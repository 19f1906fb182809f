"""Data with extras, and the checks on it."""

from emkit.data.layout import Layout
from emkit.data.rows import Rows, as_rows
from emkit.data.sequences import Sequences, as_sequences

__all__ = ["Layout", "Rows", "Sequences", "as_rows", "as_sequences"]
