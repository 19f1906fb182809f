"""Benchmarks. Run one with `python -m benchmarks.NAME`; add `--write` to update its docs page."""
