"""Refuses anything between a shield and its env that could change an action after it was checked."""

from typing import Any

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


def step_owner(env: Any) -> type | None:
    """The class that defines `env.step`, or None if the instance has replaced it."""
    return None if "step" in vars(env) else next(cls for cls in type(env).__mro__ if "step" in vars(cls))


def require_transparent(env: Any) -> None:
    """Raise a `ValueError` unless every wrapper around the base env is known to leave actions alone."""
    while env is not env.unwrapped:
        owner = step_owner(env)
        if owner is None or owner.__name__ not in _TRANSPARENT.get(owner.__module__.partition(".")[0], ()):
            name = type(env).__name__
            raise ValueError(
                f"{name} sits between the shield and the env and may change, repeat or drop an action "
                f"after the shield has checked it. Put it outside: {name}(Shield(env))"
            )
        env = env.env
