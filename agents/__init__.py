"""Policies, their training, their certificates and their comparison."""
