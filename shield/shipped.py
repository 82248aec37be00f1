"""Where the models that our envs get are installed."""

from importlib.resources import files
from pathlib import Path

MODELS = Path(str(files("handrail.shield"))) / "models"
