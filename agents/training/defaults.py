"""Where the RL methods' settings depend on the task. On any one task, all have the same step budget."""

from typing import Any

from handrail.agents.tasks import CAR, INTERSECTION, Task

_SHARED: dict[str, dict[str, Any]] = {
    "unicycle": {"steps": 1_500_000, "gamma": 0.98, "hidden": (128, 64), "episode_steps": 120},
    CAR: {"steps": 100_000, "envs": 32, "gamma": 0.98},
    INTERSECTION: {"steps": 100_000, "envs": 32, "gamma": 0.98},
}
_PPO: dict[str, dict[str, Any]] = {
    # A unicycle's policy must switch between driving and turning within centimetres, or it stalls.
    "unicycle": {"rate": 1e-3, "activation": "tanh", "sharpness": 4.0, "anneal": True},
    CAR: {"rollout": 32, "batch_size": 256, "activation": "tanh", "anneal": True},
    INTERSECTION: {"rollout": 32, "batch_size": 256, "activation": "tanh", "anneal": True},
}
# With no shield, the last few percent are collisions in tight places, which take a finer policy.
_FINE = {"gamma": 0.98, "log_std_init": -1.0, "sharpness": 3.0, "anneal": True}
_UNSHIELDED_PPO: dict[str, dict[str, Any]] = {
    "holonomic": _FINE,
    INTERSECTION: {"entropy": 0.02},
}
_SAC: dict[str, dict[str, Any]] = {"unicycle": {"gradient_steps": 1}}


def ppo_defaults(task: Task) -> dict[str, Any]:
    return _SHARED.get(_kind(task), {}) | _PPO.get(_kind(task), {})


def unshielded_ppo_defaults(task: Task) -> dict[str, Any]:
    return ppo_defaults(task) | _UNSHIELDED_PPO.get(_kind(task), {})


def sac_defaults(task: Task) -> dict[str, Any]:
    return _SHARED.get(_kind(task), {}) | _SAC.get(_kind(task), {})


def _kind(task: Task) -> str:
    return task.dynamics.steering if task.dynamics else task.env
