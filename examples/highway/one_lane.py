"""Registers OneLane-v0: highway-env's highway with one lane, and a crash as the cost. See docs/highway.md.

one_lane.kyx follows highway-env's source:

- highway-env moves a car by its old speed, then changes the speed (Euler). The model has assignments and no
  ODE. Stopping takes 3 m more from 30 m/s than with an ODE.
- highway-env lets other cars brake at 6 m/s², and ours at 5. The model lets the car ahead do anything within
  ±6 m/s².
- highway-env calls it a crash if the cars would touch after one more step. The model proves them apart then
  too.
- highway-env reports zeros for a car 200 m away or more. The model lets a car come into sight there at any
  speed, even a standing one.
- highway-env pulls a speed outside 0 to 40 m/s back, and scales the action in float32. The model does the
  first, and has a disturbance for the second.
"""

from typing import Any

import gymnasium as gym
from highway_env.envs import HighwayEnv


class OneLane(HighwayEnv):
    """The observation is presence, x and vx, of the car and of the one ahead. The action accelerates."""

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        return super().default_config() | {
            "observation": {"type": "Kinematics", "vehicles_count": 2, "features": ["presence", "x", "vx"]},
            "action": {"type": "ContinuousAction", "lateral": False, "speed_range": (0, 40)},
            "lanes_count": 1,
            "vehicles_count": 3,
            "vehicles_density": 0.5,  # at 1, episodes start too close to survive the hardest braking ahead
            "simulation_frequency": 5,
            "policy_frequency": 5,
        }

    def _info(self, obs: Any, action: Any = None) -> dict[str, Any]:
        return super()._info(obs, action) | {"cost": float(self.vehicle.crashed)}


gym.register("OneLane-v0", OneLane, max_episode_steps=100)
