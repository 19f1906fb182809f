"""The parameters of a state-space model."""

import attrs

from emkit import tree
from emkit.protocols import Array


@attrs.frozen(eq=False)
class StateSpaceParams:
    """With k states x and d outputs y:

        x[0] ~ N(initial_mean, initial_covariance)
        x[t] ~ N(transition @ x[t - 1] + drift, transition_covariance)
        y[t] ~ N(observation @ x[t] + offset, observation_covariance)

    If `tied`, a fit keeps `initial_covariance` at what k steps of transition noise build up.
    """

    transition: Array = tree.array("state", "state")
    drift: Array = tree.array("state")
    transition_covariance: Array = tree.array("state", "state", definite=True)
    observation: Array = tree.array("column", "state")
    offset: Array = tree.array("column")
    observation_covariance: Array = tree.array("column", "column", definite=True)
    initial_mean: Array = tree.array("state")
    initial_covariance: Array = tree.array("state", "state", definite=True)
    tied: bool = tree.static(default=False)
