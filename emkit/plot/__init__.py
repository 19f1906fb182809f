"""Pictures of fits. They need matplotlib: `pip install "emkit[plot]"`.

Each function draws on `ax`, or else on a new figure, and returns the axes. Save a picture with
`ax.figure.savefig(path)`, or with `axes[0, 0]` for a grid of them. A parameter is named as in
`theory.table`: "theta", "means[0, waiting]".
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError('emkit.plot needs matplotlib: pip install "emkit[plot]".') from error

from emkit.plot.animation import animate
from emkit.plot.clusters import scatter
from emkit.plot.densities import histogram
from emkit.plot.likelihood import bounds, surface
from emkit.plot.progress import traces
from emkit.plot.selections import criteria
from emkit.plot.sequences import series

__all__ = ["animate", "bounds", "criteria", "histogram", "scatter", "series", "surface", "traces"]
