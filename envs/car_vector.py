"""Many cars, stepped by one compiled call."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from handrail.envs.car_simulator import CarSettings, CarSimulator
from handrail.envs.car_view import CAR_METADATA, CarView
from handrail.envs.simulated import SimulatedVectorEnv, checked_count


class CarVectorEnv(SimulatedVectorEnv):
    """`num_envs` copies of `CarEnv`."""

    each_step = (*SimulatedVectorEnv.each_step, "fault")
    metadata = {**CAR_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = 100,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        simulator = CarSimulator(checked_count(num_envs), **options)
        super().__init__(simulator, simulator.pedals, CarView, max_episode_steps, autoreset_mode, render_mode)
        self.settings: CarSettings = simulator.settings

    @property
    def braking(self) -> np.ndarray:
        """The braking power in each env's episode, in m/s²."""
        return self.simulator.episodes["braking"].copy()
