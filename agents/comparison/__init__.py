"""Sets methods side by side. `runner.compare` does the runs, and `report` writes what follows from them."""
