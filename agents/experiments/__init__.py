"""Reproductions of the papers' experiments, one command each."""
