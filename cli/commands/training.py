"""`handrail train`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from handrail.cli.arrival import is_arrival
from handrail.cli.commands import model_certificates
from handrail.cli.exits import delivering
from handrail.cli.options import (
    Changes,
    Disturbance,
    DynamicsName,
    EnvBinding,
    EnvName,
    EnvOptions,
    Overwrite,
    SceneFile,
    Seed,
    env_keywords,
    parse_changes,
    task_from,
)


def train(
    method: Annotated[
        str,
        typer.Argument(
            metavar="METHOD",
            help="ppo-shield, ppo-shield-penalty, ppo-certified, ppo-penalty, ppo-lagrangian, sac-shield, "
            "sac-penalty, imitation, graceful, certified or certified-arrival.",
        ),
    ],
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="A new folder for the results.")] = None,
    seed: Seed = 0,
    env: EnvName = "workspace",
    binding: EnvBinding = None,
    scene: SceneFile = None,
    dynamics: DynamicsName = None,
    disturbance: Disturbance = None,
    env_options: EnvOptions = None,
    changes: Changes = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="POLICY", help="A policy for `certified` to fine-tune or repair."),
    ] = None,
    arrival: Annotated[
        bool, typer.Option("--arrival", help="With `certified`: train for a proof that it reaches the goal.")
    ] = False,
    overwrite: Overwrite = False,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="A folder for the logs of PPO or SAC.")
    ] = None,
    list_settings: Annotated[
        bool, typer.Option("--list-settings", help="Train nothing; list what --set takes, for this task.")
    ] = False,
) -> None:
    """Train one policy and write its run folder.

    Example: handrail train graceful --out runs/graceful --set epochs=20 --set 'hidden=[32, 32]'
    """
    if method == "certified" and binding:
        if scene or dynamics or disturbance is not None or tensorboard or arrival:
            raise ValueError(
                "a repair takes no --scene, --dynamics, --disturbance, --tensorboard or --arrival"
            )
        if list_settings:
            from handrail.agents.training.repair import RepairSettings

            return _list_settings(RepairSettings.of(parse_changes(changes)))
        if not (start and out):
            raise ValueError(
                "`certified` with --binding repairs a policy: give it as --from, and a new --out"
            )
        known = model_certificates.task_of(None if env == "workspace" else env, env_options, binding)
        return model_certificates.repair(start, binding, known, parse_changes(changes), seed, out, overwrite)
    from dataclasses import replace

    from handrail.agents import evaluation, load_policy, methods
    from handrail.agents.policies import Task, certifiable
    from handrail.agents.policies.folders import run_files
    from handrail.cli.subjects import in_words, subject
    from handrail.cli.terminal import progress_bars

    if arrival and method not in ("certified", "certified-arrival"):
        raise ValueError(f"--arrival is for certified, not {method}")
    method = "certified-arrival" if arrival else method
    settings, task = (
        parse_changes(changes),
        task_from(env, scene, dynamics, disturbance, env_options, binding),
    )
    if list_settings:
        return _list_settings(methods.settings_for(method, settings, task))
    if out is None:
        raise ValueError("give --out, a new folder for the results")
    policy = None
    if start:  # it brings its own scene and dynamics, unless others are given
        policy = certifiable(load_policy(start, scene, dynamics=dynamics), "--from")
        task = Task(env, policy.scene, policy.dynamics, env_keywords(disturbance, env_options))
    with delivering(out, overwrite, run_files(method)) as keep, progress_bars() as stage:
        progress = stage(f"train {method}")
        run = methods.train(
            method, task, None, seed, settings, progress, start=policy, tensorboard=tensorboard
        )
        keep(run.write)
        starts = evaluation.held_out_starts(task, 1000)
        scores = {
            name: evaluation.evaluate(run.policy, starts, shielded).summary()
            for name, shielded in (("shield_off", False), ("shield_on", True))
            if task.has_shield or not shielded
        }
        keep(replace(run, training={**run.training, "evaluation": scores}).write)
    for name, score in scores.items():
        success, collisions = score["success_rate"], score["collision_rate"]
        earned = f"return {score['mean_return']:.2f}" if success is None else f"success {success:.1%}"
        print(f"{name.replace('_', ' ')}: {earned}, collisions {collisions:.1%}")
    for line in _findings(run):
        print(line)
    print(in_words(subject(run.policy.task, scene or ("the policy's own" if start else "h"))))
    print(out)


def _list_settings(settings: Any) -> None:
    from handrail.agents.training.listing import described

    rows = [(f"{name}={json.dumps(value)}", meaning) for name, value, meaning in described(settings)]
    width = max(len(setting) for setting, _ in rows)
    for setting, meaning in rows:
        print(f"{setting:{width}}  {meaning}")


def _findings(run: Any) -> Iterator[str]:
    from handrail.agents.certificates.arrival_map import arrival_in_words
    from handrail.agents.comparison.table import proof_in_words
    from handrail.agents.rounding import rounded_up
    from handrail.agents.runs import judged

    training = run.training
    if training["steps"]:
        yield f"{training['collisions']:,} collisions in {training['steps']:,} training steps"
    if "history" in training:
        for when, test in (("before", training["history"][0]), ("after", training["history"][-1])):
            depth, area = (rounded_up(training[when][name], 4) for name in ("max_depth", "max_area"))
            yield (
                f"{when} retraining: violating volume {test['violating_volume']:.3f}; "
                f"proved at the end of a step: depth {depth:g} m, area {area:g} m²"
            )
    if "return_before" in training:
        before, after = training["return_before"], training["return_after"]
        yield f"return: {before:.2f} behind the shield before fine-tuning, {after:.2f} with no shield after"
    if is_arrival(run.certificate):
        yield ", ".join(arrival_in_words(run.certificate))
    elif run.certificate:
        yield proof_in_words(judged(run.certificate.summary(), run.policy))
