"""`handrail compare` and `handrail demo`."""

import logging
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from handrail.cli.options import (
    Disturbance,
    DynamicsName,
    EnvBinding,
    EnvName,
    EnvOptions,
    SceneFile,
    allow_local_modules,
    parse_changes,
    task_from,
)

DEFAULT_METHODS = "ppo-shield,ppo-shield-penalty,ppo-penalty,ppo-lagrangian"
ComparisonFolder = Annotated[
    Path, typer.Option(metavar="FOLDER", help="A folder for the results. The same command resumes in it.")
]
Discard = Annotated[bool, typer.Option("--overwrite", help="Discard the comparison that the folder holds.")]
FirstSeed = Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="The first seed.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, help="Runs at once. Default: one a core.")]


def _option(text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, **options)


def demo(
    out: ComparisonFolder = Path("runs/demo"),
    seed: FirstSeed = 0,
    jobs: Jobs = None,
    overwrite: Discard = False,
) -> None:
    """Compare seven ways to steer a robot through an H-shaped room, in a few minutes.

    Example: handrail demo --out runs/demo
    """
    from handrail.agents.comparison.demo import DEMO

    _compare(out, **DEMO, seed=seed, jobs=jobs, overwrite=overwrite)


def compare(
    out: ComparisonFolder,
    methods: Annotated[
        str | None,
        _option(
            "Ours by name, and yours as MODULE:FUNCTION. sac-shield:3 gives that one three seeds. "
            f"Default: {DEFAULT_METHODS}, less the first two if there is no shield.",
            metavar="LIST",
        ),
    ] = None,
    seeds: Annotated[int, _option("Runs of each method.", metavar="N", min=1)] = 5,
    seed: FirstSeed = 0,
    steps: Annotated[
        int | None, _option("Env steps for each RL run. Default: the task's.", metavar="N", min=1)
    ] = None,
    episodes: Annotated[int, _option("Held-out starts.", metavar="N", min=1)] = 1000,
    env: EnvName = "workspace",
    binding: EnvBinding = None,
    scene: SceneFile = None,
    dynamics: DynamicsName = None,
    disturbance: Disturbance = None,
    env_options: EnvOptions = None,
    changes: Annotated[
        list[str] | None,
        _option(
            "Change a setting of all methods that have it, or of one.", "--set", metavar="[METHOD.]NAME=VALUE"
        ),
    ] = None,
    penalties: Annotated[
        str, _option("Collision penalties to sweep, or none.", metavar="LIST")
    ] = "0,0.2,0.5,1,2,5",
    tuning_seeds: Annotated[
        int | None,
        _option("Runs for each penalty. Default: 2, or 1 beside up to three seeds.", metavar="N", min=1),
    ] = None,
    corrections: Annotated[
        str, _option("Also run ppo-shield with each of these, such as replace,sample,mask:3.", metavar="LIST")
    ] = "",
    policies: Annotated[
        list[str] | None,
        _option(
            "Add a run folder, ONNX file or SB3 zip. Repeat a name for seeds.",
            "--policy",
            metavar="NAME=PATH",
        ),
    ] = None,
    shielded: Annotated[
        list[str] | None,
        _option(
            "Say that your policy or function uses the shield. HOW is project, replace, sample, mask or no.",
            metavar="NAME[=HOW]",
        ),
    ] = None,
    proof_work: Annotated[
        int, _option("How many boxes of states each proof may try.", metavar="N", min=0)
    ] = 250_000,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, _option("Run on this Dask cluster.", metavar="ADDRESS")] = None,
    overwrite: Discard = False,
    extend: Annotated[bool, _option("Add methods or seeds to the folder's comparison.", "--extend")] = False,
    report_only: Annotated[
        bool, _option("Run nothing; report the runs in --out. Other options are ignored.", "--report-only")
    ] = False,
) -> None:
    """Train methods over several seeds, measure them on the same starts, and write a report.

    Example: handrail compare --methods ppo-shield,ppo-penalty --seeds 5 --out runs/shield-or-penalty
    """
    if report_only:
        from handrail.agents.comparison.report import rebuild_report

        return _show(out, rebuild_report(out))
    task = task_from(env, scene, dynamics, disturbance, env_options, binding)
    if methods is None:
        usual = [it for it in _items(DEFAULT_METHODS) if task.has_shield or "shield" not in it]
        methods = "" if policies or corrections else ",".join(usual)
    allow_local_modules(methods)
    given = _policies(policies or [])
    shields = dict(_shield(text, given) for text in shielded or [])
    _compare(
        out,
        methods=_items(methods),
        task=task,
        seeds=seeds,
        seed=seed,
        steps=steps,
        episodes=episodes,
        settings=_settings(changes or []),
        penalties=_penalties(penalties),
        tuning_seeds=tuning_seeds,
        corrections=_items(corrections),
        policies=_with_shields(given, shields, task),
        shielded={name: how for name, how in shields.items() if name not in given},
        proof_work=proof_work,
        jobs=jobs,
        scheduler=scheduler,
        overwrite=overwrite,
        extend=extend,
    )


def _compare(out: Path, **options: Any) -> None:
    from handrail.agents.comparison import runner

    if options.get("scheduler"):
        logging.disable(logging.CRITICAL)  # Dask logs tracebacks of what we report in one line
    resume = f"the same command{' without --overwrite' * options['overwrite']} resumes"
    try:
        with _progress() as progress:
            results = runner.compare(out=out, progress=progress, **options)
    except KeyboardInterrupt:
        print(f"finished runs are kept in {out}, and {resume}", file=sys.stderr)
        raise
    except runner.UnfinishedError as error:
        print(f"error: {error}. Finished runs are kept, and {resume}", file=sys.stderr)
        raise typer.Exit(1) from None
    _show(out, results)


@contextmanager
def _progress() -> Iterator[Callable[[int, int, str], None]]:
    """A line on standard error for each event, and on a terminal a bar below them."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("runs", total=None)

        def show(kept: int, total: int, event: str) -> None:
            bar.update(task, completed=kept, total=total)
            console.print(f"[{kept}/{total}] {event}")

        yield show


def _show(out: Path, results: dict[str, Any]) -> None:
    from handrail.agents.comparison.answer import introductions
    from handrail.agents.comparison.table import table_of
    from handrail.agents.policies import Task
    from handrail.cli.subjects import in_words, subject
    from handrail.cli.terminal import print_table

    def say(lines: Iterable[str]) -> None:
        for line in lines:
            print(
                textwrap.fill(line, 110, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
            )
        print()

    methods = results["methods"]
    say(f"{name}: {text}." for name, text in introductions(methods).items())
    print_table(*table_of(methods))
    proved = any(method["certificate"] for method in methods.values())
    print(f"\nThese are means over seeds, of {results['episodes']:,} test episodes each.")
    if any(method["shield_on"]["interventions_per_episode"] is not None for method in methods.values()):
        print("Each policy ran with the shield off and on. An intervention is an action that it changed.")
    if proved:
        print("A proved depth is the farthest that one step from any safe start can go into a wall.")
    if any(len(method["seeds"]) > 1 for method in methods.values()):
        print("Below, brackets follow the mean of the middle half of the seeds, and hold its 95% interval.")
    print()
    say([*(finding["answer"] for finding in results["answer"]), *results["caveats"]])
    measured_on = in_words(subject(Task.from_dict(results["task"]), "the comparison's"))
    print(f"Every policy was measured on:\n{measured_on}\n")
    for name in ("report.html", "episodes.gif", "results.json", "table.tex", "curves.csv", "figures"):
        if (out / name).exists():
            print(out / name)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _settings(changes: list[str]) -> dict[str, Any]:
    """A method's name keeps its hyphens, which a setting's does not."""
    settings = {}
    for key, value in parse_changes(changes).items():
        method, dot, name = key.rpartition(".")
        settings[method.replace("_", "-") + dot + name] = value
    return settings


def _penalties(text: str) -> list[float]:
    try:
        return [] if text == "none" else [float(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(f"--penalties takes numbers such as 1,2,5, or none; not {text!r}") from None


def _shield(text: str, policies: dict[str, list[str]]) -> tuple[str, str | bool]:
    name, _, how = (text, "", "") if text in policies or "=" not in text else text.rpartition("=")
    return name, how != "no" and (how or True)


def _with_shields(policies: dict[str, list[Any]], shields: dict[str, Any], task: Any) -> dict[str, list[Any]]:
    from handrail.agents.policies import load_policy

    return {
        name: [load_policy(path, task, shield=shields[name]) for path in paths] if name in shields else paths
        for name, paths in policies.items()
    }


def _policies(texts: list[str]) -> dict[str, list[str]]:
    policies: dict[str, list[str]] = {}
    for text in texts:
        # A name and a path may both hold "=", so the first split that gives a path that exists is meant.
        splits = [(text[:i], text[i + 1 :]) for i in range(1, len(text) - 1) if text[i] == "="]
        if not splits:
            raise ValueError(f"--policy takes NAME=PATH, not {text!r}")
        name, path = next((split for split in splits if Path(split[1]).exists()), splits[-1])
        policies.setdefault(name, []).append(path)
    return policies
