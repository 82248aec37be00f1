"""Refuses anything between a shield and its env that could change what the shield checks or reads."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

# Classes whose `step` hands the action on once and unchanged. A subclass counts while it keeps that `step`.
_TRANSPARENT = {
    "gymnasium": {
        "Wrapper",
        "ObservationWrapper",
        "RewardWrapper",
        "TimeLimit",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "HumanRendering",
        "NormalizeReward",
        "FrameStackObservation",
        "TimeAwareObservation",
        "VectorWrapper",
        "VectorObservationWrapper",
        "VectorRewardWrapper",
    },
    "stable_baselines3": {"Monitor"},
    "sb3_contrib": {"TimeFeatureWrapper"},
}
# Those among them that hand back another observation.
_OBSERVING = {
    "ObservationWrapper",
    "FrameStackObservation",
    "TimeAwareObservation",
    "VectorObservationWrapper",
    "TimeFeatureWrapper",
}


def step_owner(env: Any) -> type | None:
    """The class that defines `env.step`, or None if the instance has replaced it."""
    return None if "step" in vars(env) else next(cls for cls in type(env).__mro__ if "step" in vars(cls))


def require_transparent(env: Any, observations: bool = False) -> None:
    """Raise a `ValueError` unless every wrapper is known to leave actions alone, and `observations` too."""
    while env is not env.unwrapped:
        owner, name = step_owner(env), type(env).__name__
        if owner is None or owner.__name__ not in _TRANSPARENT.get(owner.__module__.partition(".")[0], ()):
            harm = "may change, repeat or drop an action after the shield has checked it"
        elif observations and owner.__name__ in _OBSERVING:
            harm = "changes the observation from which the shield reads the state"
        else:
            env = env.env
            continue
        raise ValueError(
            f"{name} sits between the shield and the env and {harm}. Put it outside: {name}(Shield(env))"
        )


def members(env: Any) -> Iterator[Any]:
    """The wrapped envs inside one of Gymnasium's vector envs; for any other, the env itself.

    Those of an `AsyncVectorEnv` live in other processes, so each is made once more here, and closed.
    """
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv):
        yield from base.envs
    elif isinstance(base, AsyncVectorEnv):
        for make in base.env_fns:
            with closing(make()) as member:
                yield member
    else:
        yield env
