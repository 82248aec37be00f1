"""Hybrid programs, proofs, monitors and the wrappers that enforce them."""
