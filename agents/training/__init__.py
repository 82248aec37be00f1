"""The ways to train a policy."""
