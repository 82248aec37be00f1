"""Feed-forward networks and sound bounds on their outputs."""
