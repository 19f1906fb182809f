"""Posteriors that models can return: see `emkit.protocols.Posterior`."""

from emkit.posteriors.independent import Independent

__all__ = ["Independent"]
