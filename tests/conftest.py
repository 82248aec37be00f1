import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(200_000, 20, 100)  # the default spends a fifth of the run searching torch and numba

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def outside():
    """The folder of files that others wrote. It lies beside the checkout, and may be absent."""
    folder = Path(__file__).parents[2] / "shared" / "outside"
    if not folder.is_dir():
        pytest.skip("the outside files are not here")
    return folder
