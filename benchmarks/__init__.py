"""Measurements of handrail. `python -m benchmarks` times every feature; see docs/figures.md."""
