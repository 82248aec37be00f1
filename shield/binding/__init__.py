"""Applies the monitors of any proved model to any Gymnasium env. See docs/binding.md."""
