"""The training methods by name."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
import torch

from handrail.agents.certificates import Certificate
from handrail.agents.certificates.training import CertifiedSettings, certified_defaults, train_certified
from handrail.agents.policy import Policy
from handrail.agents.reach.figure import draw_reach_sets
from handrail.agents.runs import Run
from handrail.agents.training.demonstrations import Demonstrations
from handrail.agents.training.graceful import GraceSettings, grace_defaults, train_gracefully
from handrail.agents.training.imitation import ImitationSettings, Progress, no_progress, train_imitation
from handrail.agents.training.ppo import UNICYCLE_DEFAULTS, PPOSettings, ShieldedPPOSettings, train_ppo
from handrail.envs import Dynamics, Scene, h_scene
from handrail.envs.checks import field_errors
from handrail.envs.simulator import as_dynamics


class Outcome(NamedTuple):
    """The parts of a `Run` that a method makes."""

    policy: Policy
    measured: Mapping[str, Any] = {}
    certificate: Certificate | None = None
    attachments: Sequence[Callable[[Path], Any]] = ()


class Method(NamedTuple):
    settings: type
    train: Callable[..., Outcome]
    defaults: Callable[[Dynamics], Mapping[str, Any]] = (
        lambda dynamics: {}
    )  # where they are not the settings'


def _imitation(*job: Any) -> Outcome:
    return Outcome(train_imitation(*job))


def _graceful(*job: Any) -> Outcome:
    run = train_gracefully(*job)
    measured = {
        "cover_cells": run.cover_cells,
        "history": run.history,
        "before": run.before.summary(),
        "after": run.after.summary(),
    }
    attachments = [
        lambda folder: run.after.save(folder / "violations.npz"),
        lambda folder: draw_reach_sets(run.policy.scene, run.before, run.after).savefig(
            folder / "reach-sets.png"
        ),
    ]
    return Outcome(run.policy, measured, attachments=attachments)


def _certified(*job: Any) -> Outcome:
    policy, certificate = train_certified(*job)
    return Outcome(policy, certificate=certificate)


def _ppo(*job: Any) -> Outcome:
    policy, experience = train_ppo(*job)
    return Outcome(policy, asdict(experience))


def _ppo_defaults(dynamics: Dynamics) -> Mapping[str, Any]:
    return UNICYCLE_DEFAULTS if dynamics.steering == "unicycle" else {}


METHODS = {
    "ppo-shield": Method(ShieldedPPOSettings, _ppo, _ppo_defaults),
    "ppo-penalty": Method(PPOSettings, _ppo, _ppo_defaults),
    "imitation": Method(ImitationSettings, _imitation),
    "graceful": Method(GraceSettings, _graceful, grace_defaults),
    "certified": Method(CertifiedSettings, _certified, certified_defaults),
}


def settings_for(method: str, changes: Mapping[str, Any] | None = None) -> Any:
    """The method's default settings, with these changes checked and made."""
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; use one of {', '.join(METHODS)}")
    kind = METHODS[method].settings
    known = [field.name for field in fields(kind)]
    for name in set(changes or ()) - set(known):
        raise ValueError(f"{method} has no setting {name!r}; it has {', '.join(known)}")
    try:
        return pydantic.TypeAdapter(kind).validate_python(dict(changes or {}))
    except pydantic.ValidationError as error:
        raise ValueError(f"{method}: {field_errors(error)}") from None


def train(
    method: str,
    scene: Scene | None = None,
    dynamics: Dynamics | str | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    demonstrations: Demonstrations | None = None,
) -> Run:
    """Train one policy, by default on the H. `settings` changes fields of the method's dataclass.

    `demonstrations` take the place of ours in `imitation` and `graceful`.
    """
    chosen, start = settings_for(method, settings), time.perf_counter()
    scene = scene or h_scene()
    moves, data = as_dynamics(scene, dynamics), [demonstrations] if demonstrations else []
    if data and not isinstance(chosen, ImitationSettings):
        raise ValueError(f"{method} does not learn from demonstrations; imitation and graceful do")
    chosen = settings_for(method, {**METHODS[method].defaults(moves), **(settings or {})})
    with _one_thread():
        job = scene, moves, chosen, seed, progress, *data
        policy, measured, certificate, attachments = METHODS[method].train(*job)
    training = {"steps": 0, "collisions": 0, "seconds": time.perf_counter() - start, **measured}
    return Run(method, seed, asdict(chosen), policy, training, certificate, attachments)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The networks are too small to gain from more, and results then do not depend on the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
