"""What a navigating robot observes, and what it is paid for."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from handrail.envs.geometry.poses import Pose, clipped, turn_between, unrotated
from handrail.envs.navigation.courses import Routes, tiles_for
from handrail.envs.planning.floors import cost_between_cells
from handrail.envs.runtime.compiled import kernel, record
from handrail.envs.sensors.scanner import Scanner
from handrail.envs.workspace.rewards import GOAL_BONUS

TIME_COST = 0.01  # of a step
NEAREST, FARTHEST_GOAL = 4.0, 20.0  # where a sector's nearness, and the goal's distance in radii, are cut off
GOAL_SIZE = 4


@record
class TripReward(NamedTuple):
    """Progress along the best way to each robot's own goal."""

    routes: Routes
    collision_penalty: float

    def expect(self, states: np.ndarray, i: int) -> None:
        """Beside a scan, the wait for memory is nothing."""

    def cost_to_go(self, robot: int, pose: Pose) -> float:
        """The distance to the goal, and the detour of the way to the landmark beside it. NaN in a wall."""
        trip, (grid, costs) = self.routes.trips[robot], self.routes.floor_costs(robot)
        detour = cost_between_cells(grid, costs, pose.x, pose.y) - _distance(pose, trip.via)
        cost = _distance(pose, trip.goal) + detour
        return cost + abs(_turn_left(pose, trip)) / (1 + abs(cost)) / math.pi

    def at_goal(self, robot: int, pose: Pose) -> bool:
        trip = self.routes.trips[robot]
        return (
            _distance(pose, trip.goal) <= trip.tolerance[0]
            and abs(_turn_left(pose, trip)) <= trip.tolerance[1]
        )

    def of_step(self, progress: float, episode: Any) -> float:
        episode.progress = 0.0 if math.isnan(progress) else progress
        return (
            episode.progress
            - TIME_COST
            + GOAL_BONUS * episode.is_success
            - self.collision_penalty * episode.cost
        )


@record
class ScanObserver(NamedTuple):
    """It takes each robot's scan, and gives the observation that `NavigationEnv` describes."""

    scanner: Scanner
    routes: Routes
    firsts: np.ndarray  # the shelves of `Tiles`
    ends: np.ndarray
    streams: np.ndarray
    last_actions: np.ndarray
    sectors: int
    radius: float  # of the robot
    waypoints: float  # how far along its way the point is that stands for the goal; 0 for the goal itself
    limits: tuple[float, ...]  # of the whole state; those of the pose are not used
    compass: bool  # whether it observes its heading

    def space(self) -> spaces.Box:
        rest = GOAL_SIZE + len(self.limits) - 3 + self.last_actions.shape[1] + 2 * self.compass
        return spaces.Box(*np.array([(0, NEAREST)] * self.sectors + [(-1, 1)] * rest, np.float32).T)

    def write(self, states: np.ndarray, i: int, pose: Pose, observation: np.ndarray) -> None:
        course = self.routes.courses[self.routes.trips[i].course]
        self.scanner.take_scan(i, pose, tiles_for(course, self.firsts, self.ends), self.streams)
        _pool(self.scanner.scans[i], np.float32(2 * self.radius), observation[: self.sectors])
        self._write_goal(i, pose, observation[self.sectors :])
        rest, velocities = observation[self.sectors + GOAL_SIZE :], len(self.limits) - 3
        for k in range(velocities):
            rest[k] = clipped(states[i, 3 + k] / self.limits[3 + k])
        for k in range(self.last_actions.shape[1]):
            rest[velocities + k] = clipped(self.last_actions[i, k])
        if self.compass:
            rest[-2], rest[-1] = pose.cos, pose.sin

    def _write_goal(self, i: int, pose: Pose, numbers: np.ndarray) -> None:
        trip = self.routes.trips[i]
        x, y = trip.goal[0], trip.goal[1]
        if self.waypoints:
            x, y = self.routes.waypoint(i, pose.x, pose.y, self.waypoints)
        ahead, left = unrotated(pose, x - pose.x, y - pose.y)
        distance = max(math.sqrt(ahead * ahead + left * left), 1e-12)
        numbers[0] = clipped(distance / (FARTHEST_GOAL * self.radius))
        numbers[1], numbers[2], numbers[3] = (
            ahead / distance,
            left / distance,
            _turn_left(pose, trip) / math.pi,
        )


@kernel
def _pool(scan: np.ndarray, length: Any, sectors: np.ndarray) -> None:
    """`length` over the least range in each of equal runs of beams."""
    first, beams_each = np.uint32(0), len(scan) / len(sectors)
    for sector in range(len(sectors)):
        last, least = np.uint32((sector + 1) * beams_each + 1e-6), np.float32(math.inf)
        for j in range(first, last):
            least = min(least, scan[j])
        first, sectors[sector] = last, min(length / max(least, np.float32(0.0)), np.float32(NEAREST))


@kernel
def _distance(pose: Pose, point: np.ndarray) -> float:
    return math.sqrt((pose.x - point[0]) ** 2 + (pose.y - point[1]) ** 2)


@kernel
def _turn_left(pose: Pose, trip: Any) -> float:
    """To the goal's heading; 0 if any will do."""
    return turn_between(pose.heading, trip.goal[2]) if trip.tolerance[1] < math.pi else 0.0
