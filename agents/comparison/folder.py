"""A comparison's folder: its plan, and its runs, each written whole. One command at a time may use it."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from handrail.agents.comparison.plan import Plan, folder_name
from handrail.agents.runs import own_results
from handrail.envs.files import atomic

PLAN, RUNS, LOCK, FAILURES = "comparison.json", "runs", ".lock", "failures.log"
OUTPUTS = ("results.json", "report.html", "runs.csv", "summary.csv", "episodes.gif")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder that is new, empty or a comparison's. The lock ends with the process, however it ends."""
    if folder.is_file():
        raise ValueError(f"{folder} is a file; choose a folder")
    if folder.resolve() == Path.cwd() and not (folder / PLAN).exists():
        raise ValueError(f"{folder} is the working folder; choose one inside it")
    names = {path.name for path in folder.glob("*") if not path.name.endswith((LOCK, f"-{PLAN}"))}
    if names and PLAN not in names and "methods" not in own_results(folder):
        raise ValueError(f"{folder} is not empty and holds no comparison; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another comparison is running in {folder}") from None
    try:
        yield
    finally:
        lock.release()


def adopt(
    folder: Path, plan: Plan, overwrite: bool = False, extend: bool = False, keep_sweeps: bool = False
) -> Plan:
    """Make `plan` the folder's. Runs that it holds stay only if this plan would have made them.

    With `keep_sweeps`, the plan that is returned for an extension has the folder's tuning seeds.
    """
    if (folder / RUNS).exists() and not (folder / PLAN).exists():
        raise ValueError(f"{folder / RUNS} belongs to no comparison; choose another folder")
    for name in set(map(folder_name, plan.entries)) - _names_held(folder):
        if (folder / name).exists():
            raise ValueError(f"{folder / name} is in the way of that name's first run; move or rename it")
    if overwrite:
        _clear(folder)
    if (folder / PLAN).exists():
        stored = read_plan(folder)
        extended = plan.tuned_as(stored) if keep_sweeps else plan
        plan = extended if extend else plan
        if changes := stored.differences(plan, extend):
            advice = "choose another folder, or pass --overwrite"
            if not stored.differences(extended, extend=True):
                advice = "pass --extend to add to it"
            more = f"; and {len(changes) - 4} more" if len(changes) > 4 else ""
            listed = "; ".join(changes[:4]) + more
            raise ValueError(f"{folder} holds a comparison with other settings ({listed}): {advice}")
        if stored.differences(plan):
            _remove(folder, *OUTPUTS)
    elif (folder / "results.json").exists():
        raise ValueError(f"{folder} already holds a run; choose another folder, or pass --overwrite")
    write_text(folder / PLAN, plan.model_dump_json(indent=1) + "\n")
    return plan


def read_plan(folder: Path) -> Plan:
    if not (folder / PLAN).is_file():
        raise ValueError(f"{folder} holds no comparison, as it has no {PLAN}")
    return Plan.read(folder / PLAN)


def run_folder(folder: Path, name: str, seed: int, penalty: float | None = None) -> Path:
    """Where a reported run is kept or, with `penalty`, a run of the sweep."""
    leaf = f"seed-{seed}" if penalty is None else f"penalty-{penalty!r}-seed-{seed}"
    return folder / RUNS / folder_name(name) / leaf


def pack(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()}


def unpack(files: Mapping[str, bytes], folder: Path) -> None:
    """Write a new folder, whole or not at all."""
    with atomic(folder) as scratch:
        scratch.mkdir()
        for name, data in files.items():
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise ValueError(f"a run may not hold a file named {name!r}")
            (scratch / name).write_bytes(data)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def _clear(folder: Path) -> None:
    """Remove what a comparison wrote, and nothing else. The plan goes last, so that no run outlives it."""
    _remove(folder, *(name for name in _names_held(folder) if (folder / name / "policy.json").exists()))
    _remove(folder, RUNS, FAILURES, *OUTPUTS, PLAN)


def _names_held(folder: Path) -> set[str]:
    """The folders of first runs that the stored comparison claims. A damaged record claims none."""
    names: set[str] = set()
    for record, key in ((PLAN, "entries"), ("results.json", "methods")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            names |= set(map(folder_name, json.loads((folder / record).read_bytes())[key]))
    return names


def _remove(folder: Path, *names: str) -> None:
    for path in (folder / name for name in names):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
