"""Jobs that time whole processes, and two that describe a venv."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.clock import timed
from benchmarks.speed.runner import ROOT, Cells


def process(command: list[str], cold: bool = False, runs: int = 3) -> Cells:
    """`command` starts with a program of this venv. With `cold`, each run has an empty cache."""
    program = sys.executable if command[0] == "python" else Path(sys.executable).with_name(command[0])
    for part in ("envs", "shield", "agents", "cli"):  # as pip does, but not for a checkout
        compileall.compile_dir(ROOT / part, quiet=1)

    def run() -> float:
        with tempfile.TemporaryDirectory() as folder:
            variables = os.environ | ({"HANDRAIL_CACHE": folder} if cold else {})
            return timed(lambda: subprocess.check_call([program, *command[1:]], cwd=folder, env=variables))[1]

    return {"Seconds": statistics.median(run() for _ in range(runs))}


def cache() -> Cells:
    from handrail.envs.runtime.cache import cache_folder

    return {"Folder": str(cache_folder())}


def versions(packages: list[str]) -> Cells:
    return {package: version(package) for package in packages}
