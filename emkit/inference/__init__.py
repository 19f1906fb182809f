"""From estimates to answers: how sure a fit is, and which model to choose."""

from emkit.inference.asymptotic import Summary, standard_errors, summary
from emkit.inference.candidates import Candidate
from emkit.inference.ratio import RatioTest, likelihood_ratio_test
from emkit.inference.resampling import Bootstrap, bootstrap
from emkit.inference.selection import Selection, select

__all__ = [
    "Bootstrap",
    "Candidate",
    "RatioTest",
    "Selection",
    "Summary",
    "bootstrap",
    "likelihood_ratio_test",
    "select",
    "standard_errors",
    "summary",
]
