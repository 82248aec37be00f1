"""The reward for steering to a goal pose."""

from typing import Any, NamedTuple

import numpy as np

from handrail.envs.geometry.poses import Pose, row, turn_between
from handrail.envs.planning.cost_to_go import CostToGo, cost_at, expect_cost_at
from handrail.envs.runtime.compiled import record

GOAL_BONUS = 5.0


@record
class PoseReward(NamedTuple):
    """Progress towards one goal, which all the robots of a batch share."""

    cost: CostToGo
    goal: tuple[float, float, float]
    tolerance: tuple[float, float]
    collision_penalty: float

    def expect(self, states: np.ndarray, i: int) -> None:
        """Robot `i` has its turn. Start to fetch what a later one needs."""
        if i + 4 < len(states):
            expect_cost_at(self.cost, *row(states, i + 4))

    def cost_to_go(self, robot: int, pose: Pose) -> float:
        return cost_at(self.cost, pose.x, pose.y, pose.heading)

    def at_goal(self, robot: int, pose: Pose) -> bool:
        (x, y, heading), (distance, angle) = self.goal, self.tolerance
        near = (pose.x - x) ** 2 + (pose.y - y) ** 2 <= distance * distance
        return near and abs(turn_between(pose.heading, heading)) <= angle

    def of_step(self, progress: float, episode: Any) -> float:
        """`progress` is the fall in `cost_to_go`, and `episode` has the step's outcome."""
        return progress + GOAL_BONUS * episode.is_success - self.collision_penalty * episode.cost
