"""Proves a folder of .kyx files, and reports the verdicts by file. Also times the contact model's monitors.

    python benchmarks/proving.py [FOLDER] [--timeout 10]

If FOLDER has an ENTRIES.tsv (columns file, entry, expected, core), verdicts are compared with it, and the
exit code is 1 if an invalid entry is proved or a valid one refuted.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import timeit
from collections import Counter
from importlib.resources import files
from pathlib import Path

import numba
import numpy as np

from handrail.shield.logic import compile_monitor, load_models, prove

CONTACT = str(files("handrail.shield") / "models" / "contact.kyx")
START = f"""
import time, handrail.shield
started = time.perf_counter()
from handrail.shield.logic import *
(model,) = load_models({CONTACT!r})
assert prove(model).status == "proved"
compile_monitor(model, "controller", ("g", "T"), ("r", "W", "M"))
compile_monitor(model, "model", ("g", "T"), ("r", "W", "M", "t", "g"))
print(time.perf_counter() - started)
"""


def time_monitors() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for name in ("empty", "warm"):
            seconds = subprocess.check_output(
                [sys.executable, "-c", START], env={**os.environ, "HANDRAIL_CACHE": cache}
            )
            print(f"load, prove and compile both monitors, {name} cache: {float(seconds):.2f} s")
    (model,) = load_models(CONTACT)
    allowed = compile_monitor(model, "controller", ("g", "T"), ("r", "W", "M"))
    fits = compile_monitor(model, "model", ("g", "T"), ("r", "W", "M", "t", "g"))

    @numba.njit
    def count(rows: np.ndarray, whole_round: bool) -> int:
        passed = 0
        for index in range(len(rows)):
            g, r, W, M = rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3]
            passed += fits(g, 1.0, r, W, M, 1.0, g + r, 1e-9) if whole_round else allowed(g, 1.0, r, W, M)
        return passed

    rows = np.random.default_rng(0).uniform([0.2, -0.1, 0, 0], [2, 0.1, 0.05, 0.05], (10_000, 4))
    for name, whole_round in (("controller", False), ("model", True)):
        assert count(rows, whole_round) == len(rows)
        seconds = min(timeit.repeat(lambda it=whole_round: count(rows, it), number=1, repeat=200))
        print(f"{name} monitor in numba: {1e9 * seconds / len(rows):.1f} ns")


def prove_folder(folder: Path, timeout: float) -> bool:
    labels = {}
    if (folder / "ENTRIES.tsv").exists():
        with open(folder / "ENTRIES.tsv", encoding="utf-8") as table:
            labels = {(row["file"], row["entry"]): row for row in csv.DictReader(table, delimiter="\t")}
    total, by_label, longest = Counter(), Counter(), 0.0
    print(
        "| File | Entries | Proved | Refuted | Unknown | Of those, outside the fragment |\n"
        + "|---" * 6
        + "|"
    )
    for path in sorted([*folder.glob("*.kyx"), *folder.glob("*.key")]):
        counts = Counter()
        for model in load_models(path):
            verdict = prove(model, timeout)
            longest = max(longest, verdict.seconds)
            counts.update(["entries", verdict.status] + ["outside"] * verdict.reason.startswith("outside"))
            if label := labels.get((path.name, model.name)) or labels.get((path.name, "(unnamed)")):
                by_label[label["expected"], verdict.status] += 1
                by_label["core", verdict.status] += label["core"] == "yes"
            print(f"{verdict.status} {verdict.seconds:.1f} s {path.name}: {model.name}", file=sys.stderr)
        print(row(path.name, counts), flush=True)
        total += counts
    print(row("all", total), f"\nThe longest entry took {longest:.1f} s.")
    for label in sorted({label for label, _ in by_label}):
        print(
            f"{label}:", ", ".join(f"{by_label[label, it]} {it}" for it in ("proved", "refuted", "unknown"))
        )
    return by_label["invalid", "proved"] == by_label["valid", "refuted"] == 0


def row(name: str, counts: Counter) -> str:
    cells = [counts[it] for it in ("entries", "proved", "refuted", "unknown", "outside")]
    return f"| {name} | {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--timeout", type=float, default=10, help="seconds for each entry")
    options = parser.parse_args()
    time_monitors()
    sys.exit(0 if options.folder is None or prove_folder(options.folder, options.timeout) else 1)
