"""The Gymnasium env of one car on a straight road."""

from typing import Any

from handrail.envs.car_simulator import CarSettings, CarSimulator
from handrail.envs.car_view import CAR_METADATA, CarView
from handrail.envs.simulated import SimulatedEnv


class CarEnv(SimulatedEnv):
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
        simulator = CarSimulator(1, **options)
        super().__init__(simulator, simulator.pedals, CarView, render_mode)
        self.settings: CarSettings = simulator.settings

    @property
    def braking(self) -> float:
        """The braking power in this episode, in m/s²."""
        return float(self.simulator.episodes["braking"][0])

    def _info(self, episode: tuple) -> dict[str, Any]:
        _, cost, is_success, fault, length, total, _, _ = episode
        return {
            "cost": cost,
            "is_success": is_success,
            "fault": fault,
            "episode_cost": cost,
            "episode_length": length,
            "episode_return": total,
        }
