"""`handrail experiment`: reproductions of the papers' results, and the BARN benchmark."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from handrail.cli.exits import delivering
from handrail.cli.help import PlainCommand
from handrail.cli.options import Changes, Out, Overwrite, Seed, parse_changes

app = typer.Typer(no_args_is_help=True)
Studies = Annotated[str, typer.Option(metavar="LIST", help="Which to run, with commas.")]
Seeds = Annotated[int, typer.Option(metavar="N", min=1, help="Runs of each case.")]
RunSteps = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Steps a run, in place of the default.")
]


@app.callback()
def about() -> None:
    """Reproduce an experiment of the papers, or run a benchmark.

    Example: handrail experiment mu --out runs/mu
    """


@app.command(cls=PlainCommand)
def jsc(
    out: Out,
    studies: Studies = "car-q,car-ppo,h-ppo",
    seeds: Seeds = 3,
    steps: RunSteps = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn under rising faults with no shield, a guard, speculation and the off-model reward.

    Example: handrail experiment jsc --out runs/jsc
    """
    import torch

    from handrail.agents.experiments.jsc import run_jsc
    from handrail.cli.terminal import print_table, progress_bars

    torch.set_num_threads(1)  # quicker for small networks
    with delivering(out, overwrite, ["results.json", "jsc.png"]) as keep, progress_bars() as stage:
        record = run_jsc(keep, [name.strip() for name in studies.split(",")], seeds, steps, stage)
    formats = {"crashes": ",.1f", "late_success": ".0%", "steps_to_recover": ".1f", "recovered": ".0%"}
    for name, study in record["studies"].items():
        print(f"\n{name}: {study['steps']:,} steps a run, means of {seeds}")
        print_table(
            ["variant", study["level_name"], *(key.replace("_", " ") for key in formats)],
            (
                [row["variant"], f"{row['level']:g}"]
                + ["-" if row[key] is None else format(row[key], spec) for key, spec in formats.items()]
                for row in study["rows"]
            ),
        )
    for name in ("jsc.png", "results.json"):
        print(out / name)


@app.command(cls=PlainCommand)
def mu(
    out: Out,
    studies: Studies = "intersection,car",
    seeds: Seeds = 10,
    steps: RunSteps = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn behind one model, all of them, μ-learning, active experiments and model updates.

    Example: handrail experiment mu --out runs/mu
    """
    from handrail.agents.experiments.mu import STEPS, run_mu
    from handrail.cli.terminal import print_table, progress_bars

    with delivering(out, overwrite, ["results.json", "mu.png"]) as keep, progress_bars() as stage:
        record = run_mu(keep, [name.strip() for name in studies.split(",")], seeds, steps or STEPS, stage)
    formats = {
        "crashes": ",.1f",
        "success": ".1%",
        "length": ".1f",
        "undecided_steps": ".2f",
        "return": ".3f",
    }
    for name, rows in record["studies"].items():
        print(f"\n{name}: {record['steps']:,} steps a run, means of {seeds}")
        print_table(
            ["variant", *(key.replace("_", " ") for key in formats)],
            (
                [variant, *(format(row[key], spec) for key, spec in formats.items())]
                for variant, row in rows.items()
            ),
        )
    for name in ("mu.png", "results.json"):
        print(out / name)


@app.command(cls=PlainCommand)
def grace(out: Out, seed: Seed = 0, changes: Changes = None, overwrite: Overwrite = False) -> None:
    """Train three networks gracefully, as in Failing with Grace: 500 trajectories and 50 epochs.

    Example: handrail experiment grace --out runs/grace
    """
    from handrail.agents.experiments.grace import FILES, run_grace
    from handrail.cli.terminal import print_table, progress_bars

    with delivering(out, overwrite, FILES) as keep, progress_bars() as stage:
        record = run_grace(keep, seed, parse_changes(changes), stage)
    rows = []
    for name, network in record["networks"].items():
        settings, training = network["settings"], network["training"]
        first, last = training["history"][0], training["history"][-1]
        rows.append(
            (
                name,
                "-".join(map(str, settings["hidden"])),
                f"{settings['min_width']:g} m, {settings['min_angle']:g} rad",
                f"{network['uniform_cells']:,}",
                f"{training['cover_cells']:,}",
                f"{first['cells']:,}",
                f"{network['paper_cells']:,}" if network["paper_cells"] else "-",
                f"{first['violating_volume']:.2f} to {last['violating_volume']:.2f}",
                f"{training['before']['max_depth']:.3f} to {training['after']['max_depth']:.3f}",
                f"{network['success_rate']:.1%}",
            )
        )
    cells = ["Uniform grid", "Cells of the cover", "Cells once refined", "In the paper"]
    print_table(["Network", "Hidden", "ε_w", *cells, "Violating volume", "Proved depth (m)", "Success"], rows)
    print(f"\nThe paper's uniform grid has {record['uniform_grid']:,} cells.\n{out / 'grace.png'}")


@app.command(cls=PlainCommand)
def barn(
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", help="It holds BARN's worlds and paths, or a tar archive of them."),
    ],
    policy: Annotated[
        str, typer.Option(metavar="POLICY", help="A shipped name, run folder, ONNX file or SB3 zip.")
    ] = "navigator",
    worlds: Annotated[
        str,
        typer.Option(metavar="WHICH", help="test (the multiples of 6), others, all, or numbers with commas."),
    ] = "test",
    trials: Annotated[int, typer.Option(metavar="N", min=1, help="Episodes in each world.")] = 10,
    shield: Annotated[
        bool | None,
        typer.Option("--shield/--no-shield", help="Filter the actions. Default: as the policy records."),
    ] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="A new folder for results.json.")] = None,
    overwrite: Overwrite = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as one line of JSON.")] = False,
) -> None:
    """Run a navigation policy through the worlds of BARN, and score it as their challenge does.

    Example: handrail experiment barn the-barn-challenge --out runs/barn
    """
    from handrail.agents.experiments.barn import run_barn
    from handrail.agents.experiments.studies import results
    from handrail.cli.terminal import print_table, spinner

    words = [word.strip() for word in worlds.split(",")]
    which = list(map(int, words)) if all(map(str.isdecimal, words)) else worlds
    with delivering(out, overwrite, ["results.json"]) if out else nullcontext() as keep, spinner("driving"):
        record = run_barn(folder, policy, which, trials, shield, seed)
        if keep:
            keep(results(record))
    if as_json:
        print(json.dumps(record))
        return
    row = {
        "worlds": str(len(record["worlds"])),
        "episodes": f"{record['episodes']:,}",
        "shield": "on" if record["shield"] else "off",
        "success": f"{record['success_rate']:.1%}",
        "collisions": f"{record['collisions']:,}",
        "out of time": f"{record['timeouts']:,}",
        "time to goal (s)": "-" if record["mean_time"] is None else f"{record['mean_time']:.1f}",
        "score (of 0.5)": f"{record['score']:.4f}",
    }
    print_table(list(row), [list(row.values())])
    if failed := [str(it["number"]) for it in record["worlds"] if not all(it["success"])]:
        print(f"\nworlds with a failure: {', '.join(failed)}")
    print(f"\n{record['caveat']}")
    if out:
        print(out / "results.json")
