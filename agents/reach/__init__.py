"""Cells, footprints and one-step reach sets, after Failing with Grace."""
