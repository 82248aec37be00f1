"""The Gymnasium env of one car on a straight road."""

from typing import Any

import gymnasium as gym
import numpy as np

from handrail.envs.car_simulator import CarSettings, CarSimulator
from handrail.envs.car_view import CAR_METADATA, CarView
from handrail.envs.randomness import new_streams
from handrail.envs.workspace import reset_options

_ONLY = np.arange(1)


class CarEnv(gym.Env):
    """Park just before an obstacle, with a disturbed actuator (Safe AI for CPS, Examples 1 and 2).

    - Action: a float32 pedal in [−1, 1], from full braking over coasting to full acceleration; with
      `discrete=True`, 0 brakes and 1 accelerates.
    - Observation: position (m), speed (m/s) and the obstacle's position (m), in float32.
    - Reward: 0.1 a metre less 0.02 a step, plus 5 for parking, less `collision_penalty` for a crash.
    - Start: at 0 with up to 5 m/s, 20 to 40 m from the obstacle, or `reset(options={"state": (p, v, o)})`.
    - End: at rest within 2 m of the obstacle (`info["is_success"]`), or on reaching it (`info["cost"]`).

    `options` are the fields of `CarSettings`. `info["fault"]` says whether a fault was present in the step.
    """

    metadata = CAR_METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.simulator = CarSimulator(1, **options)
        self.observation_space, self.action_space = self.simulator.spaces()
        self.render_mode = render_mode
        self.view = CarView(self.simulator, render_mode) if render_mode is not None else None
        self._seeded_by: np.random.Generator | None = None

    @property
    def settings(self) -> CarSettings:
        return self.simulator.settings

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of (position, speed, obstacle)."""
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
        pedals = self.simulator.pedals(action, ())
        observations = self.simulator.step(pedals)
        episode: Any = self.simulator.episodes.item(0)
        reward, cost, is_success, fault, length, total, _ = episode
        if self.view:
            self.view.record(pedals)
        info = {
            "cost": cost,
            "is_success": is_success,
            "fault": fault,
            "episode_cost": cost,
            "episode_length": length,
            "episode_return": total,
        }
        return observations[0], reward, is_success or cost > 0, False, info

    def render(self) -> Any:
        return self.view.frames()[0] if self.render_mode == "rgb_array" and self.view else None

    def close(self) -> None:
        if self.view:
            self.view.screen.close()
