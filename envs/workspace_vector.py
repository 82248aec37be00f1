"""Many robots in copies of one workspace, stepped by one compiled call."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from handrail.envs.dynamics import Dynamics
from handrail.envs.scene import Scene
from handrail.envs.simulated import SimulatedVectorEnv, checked_count
from handrail.envs.simulator import Simulator
from handrail.envs.view import RENDER_METADATA, View


class WorkspaceVectorEnv(SimulatedVectorEnv):
    """`num_envs` copies of `WorkspaceEnv`."""

    totals = (*SimulatedVectorEnv.totals, "path_length")
    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = 300,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        simulator = Simulator(checked_count(num_envs), **options)
        super().__init__(
            simulator, simulator.actions.rows, View, max_episode_steps, autoreset_mode, render_mode
        )

    @property
    def scene(self) -> Scene:
        return self.simulator.scene

    @property
    def dynamics(self) -> Dynamics:
        return self.simulator.dynamics

    @property
    def gain(self) -> np.ndarray:
        """The actuator's gain in each env's episode."""
        return self.simulator.episodes["gain"].copy()
