"""`handrail play`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from handrail.cli.options import Disturbance, DynamicsName, EnvBinding, EnvOptions, SceneFile, Seed, task_from


def play(
    policy: Annotated[
        str | None,
        typer.Argument(
            metavar="POLICY", help="A shipped name, run folder, ONNX file or SB3 zip; or 'random'."
        ),
    ] = None,
    shield: Annotated[
        bool | None,
        typer.Option("--shield/--no-shield", help="Filter the actions. Default: as the policy records."),
    ] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record a .gif or .mp4, with no window.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: 3 in a video, else until you quit.")
    ] = None,
    seed: Seed = 0,
    env_name: Annotated[
        str | None,
        typer.Option("--env", metavar="ID", help="Default: the policy's. Name your own env again."),
    ] = None,
    binding: EnvBinding = None,
    env_options: EnvOptions = None,
    scene: SceneFile = None,
    dynamics: DynamicsName = None,
    disturbance: Disturbance = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the video if it exists.")] = False,
) -> None:
    """Watch or record a policy. With none, drive: arrows or WASD move, Q and E turn, Escape quits.

    A video with no policy shows random actions.

    Example: handrail play h-imitation --shield --video episodes.gif
    """
    import itertools

    from handrail.agents import playback
    from handrail.agents.policies import load_policy

    if (binding or env_options) and not env_name:
        raise ValueError("--binding and --env-option need --env")
    loaded, parts = None, (scene, dynamics, disturbance, env_options, binding)
    if policy is not None and policy != "random":
        if env_name:
            loaded = load_policy(policy, task_from(env_name, *parts), shield=shield)
        else:
            loaded = load_policy(policy, scene, dynamics=dynamics, disturbance=disturbance, shield=shield)
        shield = loaded.shield is not None
    task = loaded.task if loaded else task_from(env_name or "workspace", *parts)
    task.profile.require_pictures()
    if not (policy or video or task.profile.drivable):
        raise ValueError(f"the keys drive only our robots; for {task}, give a policy or 'random'")
    options = (loaded.shield_options if loaded else {}) if shield else None
    if video and video.is_symlink():
        raise ValueError(f"{video} is a link to another file; choose another name")
    if video and video.exists() and not overwrite:
        raise ValueError(f"{video} exists already; choose another name, or pass --overwrite")
    if not video and not playback.has_display():
        raise ValueError("there is no display for a window; record with --video FILE")
    endless = {} if policy or video else {"max_episode_steps": -1}
    env = playback.rendered_task(task, options, "rgb_array" if video else "human", **endless)
    if loaded:
        driver = playback.policy_driver(loaded, env)
    elif endless:
        driver = playback.keyboard_driver(env.get_wrapper_attr("dynamics"))
    else:
        driver = playback.random_driver(env.action_space, seed)

    def frames() -> Iterator[Any]:
        for episode in itertools.islice(itertools.count(), episodes or (3 if video else None)):
            steps, cost = -1, 0.0  # the first info is the reset's
            for info in playback.play_episode(env, driver, seed=seed + episode):
                steps, cost = steps + 1, cost + info.get("cost", 0)
                yield env.render()
            outcome = "collision" if cost else "goal" if info.get("is_success") else "out of time"
            outcome = outcome if cost or "is_success" in info else "no collision"
            changed = f", {info['episode_interventions']} of them changed by the shield" if shield else ""
            print(f"episode {episode + 1}: {outcome} after {steps} step{'s' * (steps != 1)}{changed}")

    with env:
        if video:
            playback.write_video(video, frames(), env.metadata.get("render_fps") or playback.FPS)
            print(video)
        else:
            any(playback.window_closed() for _ in frames())
