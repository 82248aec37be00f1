"""`handrail experiment`: reproductions of the papers' results."""

from typing import Annotated

import typer

from handrail.cli.training import Out, Overwrite

app = typer.Typer(no_args_is_help=True, help="Reproduce an experiment.")


@app.command()
def jsc(
    out: Out,
    studies: Annotated[str, typer.Option(help="Which to run, with commas.")] = "car-q,car-ppo,h-ppo",
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each case.")] = 3,
    steps: Annotated[int | None, typer.Option(min=1, help="Steps a run, in place of the study's.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn under rising faults with no shield, a guard, speculation and the off-model reward.

    Example: handrail experiment jsc --out runs/jsc
    """
    import torch

    from handrail.agents.experiments.jsc import run_jsc
    from handrail.agents.runs import new_folder
    from handrail.cli.terminal import print_table, progress_bars

    torch.set_num_threads(1)  # quicker for small networks
    with new_folder(out, overwrite) as folder, progress_bars() as stage:
        record = run_jsc(folder, [name.strip() for name in studies.split(",")], seeds, steps, stage)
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
