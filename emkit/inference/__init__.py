"""From estimates to answers: how sure a fit is, and which model to choose."""

from emkit.inference.asymptotic import Summary, standard_errors, summary
from emkit.inference.selection import Candidate, Selection, select

__all__ = ["Candidate", "Selection", "Summary", "select", "standard_errors", "summary"]
