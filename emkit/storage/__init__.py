"""Fits in files. docs/saving.md specifies the format."""

from emkit.storage.fits import load, save

__all__ = ["load", "save"]
