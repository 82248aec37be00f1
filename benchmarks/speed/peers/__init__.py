"""Jobs that run in a peer's own venv, so they import nothing of handrail."""
