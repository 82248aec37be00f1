"""What `python -m benchmarks` runs. A job is a function that returns the cells of one row of a table."""
