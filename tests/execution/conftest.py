import pytest

from emkit.data import stored


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    """So that a few thousand rows are large data."""
    monkeypatch.setattr(stored, "BLOCK_CELLS", 1)
    monkeypatch.setattr(stored, "BLOCK_ROWS", 1000)
