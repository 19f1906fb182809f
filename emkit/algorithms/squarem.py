import attrs

from emkit.algorithms.em import EM


@attrs.frozen
class Squarem(EM):
    pass
