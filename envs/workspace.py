"""The Gymnasium env of one polygon robot in a polygon workspace."""

from typing import Any

import gymnasium as gym
import numpy as np

from handrail.envs.dynamics import Dynamics
from handrail.envs.randomness import new_streams
from handrail.envs.scene import Scene
from handrail.envs.simulator import Simulator
from handrail.envs.view import RENDER_METADATA, View

_ONLY = np.arange(1)


class WorkspaceEnv(gym.Env):
    """Steer a polygon robot to a goal pose without hitting a wall (Failing with Grace, Section 4).

    - Action: float32 in [−1, 1]ᵐ, as `Dynamics` says; with `discrete=True`, a point of {−1, 0, 1}ᵐ.
    - Observation: (x, y, cos θ, sin θ, *velocities), all scaled to [−1, 1].
    - Reward: progress in cost-to-go, plus 5 at the goal, less `collision_penalty` for a collision.
    - Start: the scene's or a uniformly random safe pose, at rest; or `reset(options={"state": ...})`.
    - End: the goal (`info["is_success"]`), or a collision (`info["cost"]`): any overlap with a wall
      during a step, or a velocity beyond its limit.

    `options` are those of `Simulator`: scene, dynamics, discrete, disturbance, drift, collision_penalty.
    """

    metadata = RENDER_METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.simulator = Simulator(1, **options)
        self.observation_space, self.action_space = self.simulator.spaces()
        self.render_mode = render_mode
        self.view = View(self.simulator, render_mode) if render_mode is not None else None
        self._seeded_by: np.random.Generator | None = None

    @property
    def scene(self) -> Scene:
        return self.simulator.scene

    @property
    def dynamics(self) -> Dynamics:
        return self.simulator.dynamics

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of (x, y, θ, *velocities), with θ in [0, 2π)."""
        return self.simulator.states[0].copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        state = reset_options(options, "state").get("state")
        start = None if state is None else self.simulator.checked_starts(state, ())
        super().reset(seed=seed)
        if self._seeded_by is not self.np_random:
            self._seeded_by = self.np_random
            self.simulator.streams[:] = new_streams(self.np_random, 1)
        observations = self.simulator.reset(_ONLY, start)
        if self.view:
            self.view.record()
        return observations[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        simulator = self.simulator
        actions = simulator.actions.rows(action, ())
        observations = simulator.step(actions)
        episode: Any = simulator.episodes.item(0)
        reward, cost, is_success, length, total, path_length = episode
        if self.view:
            self.view.record(actions)
        # The time limit is a wrapper's, so any step may be the last and each carries the totals.
        info = {
            "cost": cost,
            "is_success": is_success,
            "episode_cost": cost,
            "episode_length": length,
            "episode_return": total,
            "path_length": path_length,
        }
        return observations[0], reward, is_success or cost > 0, False, info

    def render(self) -> Any:
        return self.view.frames()[0] if self.render_mode == "rgb_array" and self.view else None

    def close(self) -> None:
        if self.view:
            self.view.close()


def reset_options(options: dict[str, Any] | None, *known: str) -> dict[str, Any]:
    """The options of `reset`, once none of them is unknown."""
    for name in options or ():
        if name not in known:
            raise ValueError(f"unknown reset option {name!r}; the options are {', '.join(known)}")
    return options or {}
