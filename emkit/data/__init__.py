"""Data with extras, and the checks on it."""

from emkit.data.layout import Layout
from emkit.data.rows import Rows, as_rows

__all__ = ["Layout", "Rows", "as_rows"]
