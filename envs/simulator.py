"""A batch of robots in one scene. The single env and the vector env both run on it."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from handrail.envs.compiled import entry, kernel
from handrail.envs.cost_to_go import CostToGo, cost_at, cost_to_go
from handrail.envs.dynamics import DISCRETE_ACTIONS, Dynamics, commanded_step, require_no_nan, row
from handrail.envs.geometry import (
    TAU,
    Pose,
    Step,
    World,
    collides,
    is_safe,
    pose_at,
    speed_of,
    turn_between,
    wrapped,
)
from handrail.envs.observation import Encoding, encoding_of, observe, write_observation
from handrail.envs.randomness import new_streams, uniform
from handrail.envs.scene import Scene, as_scene, finite_numbers

GOAL_BONUS = 5.0
MOST_START_TRIES = 1_000_000
EPISODE = np.dtype(
    [
        ("reward", "f8"),  # of the last step, as are the next two
        ("cost", "f8"),
        ("is_success", "?"),
        ("episode_length", "i8"),
        ("episode_return", "f8"),
        ("path_length", "f8"),
    ],
    align=True,
)


class Rules(NamedTuple):
    max_step: Step
    disturbance: float
    drift: Step
    goal: tuple[float, float, float]
    tolerance: tuple[float, float]
    collision_penalty: float


class Simulator:
    """States (n, 3), the running totals of each episode, and a random stream for each robot."""

    def __init__(
        self,
        count: int,
        scene: Scene | str | PathLike[str] | None = None,
        dynamics: Dynamics | str = "holonomic",
        discrete: bool = False,
        disturbance: float | None = None,
        drift: Sequence[float] | float | None = None,
        collision_penalty: float = 5.0,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise ValueError(
                f"unknown option {next(iter(unknown))!r}; the options are scene, dynamics, discrete, "
                "disturbance, drift, collision_penalty and render_mode"
            )
        if discrete not in (True, False):
            raise ValueError(f"discrete must be True or False, not {discrete!r}")
        penalty = float(finite_numbers("collision_penalty", collision_penalty))
        if penalty < 0:
            raise ValueError(f"collision_penalty is subtracted, so it cannot be negative: {penalty}")
        self.scene, self.discrete = as_scene(scene), bool(discrete)
        self.dynamics = moves = _dynamics(dynamics, disturbance, drift)
        self.encoding = encoding_of(self.scene)
        self.world = self.scene.world(moves.travel)
        rules = Rules(
            moves.max_step, moves.disturbance, moves.drift, self.scene.goal, self.scene.tolerance, penalty
        )
        # numba unpacks plain tuples twice as fast as named ones.
        self._setting = tuple(map(tuple, (self.world, cost_to_go(self.scene), self.encoding, rules)))
        self.states = np.zeros((count, 3))
        self.episodes = np.zeros(count, EPISODE)
        self.streams = np.zeros(count, np.uint64)

    def spaces(self) -> tuple[spaces.Box, spaces.Space]:
        """One robot's observation and action spaces."""
        actions = spaces.Discrete(len(DISCRETE_ACTIONS)) if self.discrete else spaces.Box(-1, 1, (3,))
        return spaces.Box(-1, 1, (4,)), actions

    def checked_starts(self, states: Any, batch: tuple[int, ...]) -> np.ndarray:
        """Safe start states for a batch of shape () or (n,), as rows."""
        starts = finite_numbers("the start state", states, *batch, 3).reshape(-1, 3)
        self.scene.require_safe("the start state", starts)
        return starts

    def reset(self, which: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """Begin an episode for the robots with these indices, and return their observations."""
        if starts is None:
            starts = random_safe_poses(self.world, self.scene.bounds, self.streams, which)
        _begin(self.states, self.episodes, which, starts)
        return observe(self.encoding, self.states[which])

    def observations(self) -> np.ndarray:
        return observe(self.encoding, self.states)

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Move every robot by its row of float32 actions. Rewards and outcomes go to `episodes`."""
        observations = np.empty((len(actions), 4), np.float32)
        _step(self._setting, self.states, self.episodes, self.streams, actions, observations)
        return observations


def random_starts(scene: Scene, count: int, seed: int) -> np.ndarray:
    """Uniformly random safe poses (count, 3)."""
    streams = new_streams(np.random.default_rng(seed), count)
    return random_safe_poses(scene.world(), scene.bounds, streams, np.arange(count))


def _dynamics(dynamics: Any, disturbance: float | None, drift: Any) -> Dynamics:
    chosen = dynamics if isinstance(dynamics, Dynamics) else Dynamics(dynamics)
    if disturbance is not None:
        chosen = replace(chosen, disturbance=disturbance)
    if drift is not None:
        chosen = replace(chosen, drift=drift if np.ndim(drift) else (drift, 0.0, 0.0))
    return chosen


@entry
def random_safe_poses(
    world: World, bounds: tuple[float, float, float, float], streams: np.ndarray, which: np.ndarray
) -> np.ndarray:
    """A uniformly random safe pose from each of the streams `which`, by rejection."""
    left, bottom, right, top = bounds
    poses = np.empty((len(which), 3))
    for k, i in enumerate(which):
        for _ in range(MOST_START_TRIES):
            x, y = uniform(streams, i, left, right), uniform(streams, i, bottom, top)
            heading = uniform(streams, i, 0.0, TAU)
            if is_safe(world, pose_at(x, y, heading)):
                poses[k, 0], poses[k, 1], poses[k, 2] = x, y, heading
                break
        else:
            raise ValueError("the robot fits almost nowhere in this scene; give a start in reset's options")
    return poses


@entry
def _begin(states: np.ndarray, episodes: np.ndarray, which: np.ndarray, starts: np.ndarray) -> None:
    for k, i in enumerate(which):
        states[i, 0], states[i, 1], states[i, 2] = starts[k, 0], starts[k, 1], wrapped(starts[k, 2])
        episode = episodes[i]
        episode.reward = episode.cost = episode.episode_return = episode.path_length = 0.0
        episode.episode_length, episode.is_success = 0, False


@kernel
def _actual_step(rules: Rules, action: Step, streams: np.ndarray, i: int) -> Step:
    x, y, turn = commanded_step(rules.max_step, action)
    if rules.disturbance > 0:
        low, high = 1 - rules.disturbance, 1 + rules.disturbance
        x *= uniform(streams, i, low, high)
        y *= uniform(streams, i, low, high)
        turn *= uniform(streams, i, low, high)
    return x + rules.drift[0], y + rules.drift[1], turn + rules.drift[2]


@kernel
def _at_goal(rules: Rules, pose: Pose) -> bool:
    (x, y, heading), (distance, angle) = rules.goal, rules.tolerance
    near = (pose.x - x) ** 2 + (pose.y - y) ** 2 <= distance * distance
    return near and abs(turn_between(pose.heading, heading)) <= angle


@entry(nogil=True, _nrt=False)
def _step(
    setting: tuple,
    states: np.ndarray,
    episodes: np.ndarray,
    streams: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
) -> None:
    world, cost = World(*setting[0]), CostToGo(*setting[1])
    encoding, rules = Encoding(*setting[2]), Rules(*setting[3])
    require_no_nan(actions)
    for i in range(len(states)):
        start = pose_at(*row(states, i))
        step = _actual_step(rules, row(actions, i), streams, i)
        end = pose_at(start.x + step[0], start.y + step[1], wrapped(start.heading + step[2]))
        states[i, 0], states[i, 1], states[i, 2] = end.x, end.y, end.heading
        write_observation(encoding, end, observations, i)

        collided = collides(world, start, step)
        arrived = not collided and _at_goal(rules, end)
        progress = cost_at(cost, start.x, start.y, start.heading) - cost_at(cost, end.x, end.y, end.heading)
        episode = episodes[i]
        episode.reward = progress + GOAL_BONUS * arrived - rules.collision_penalty * collided
        episode.cost, episode.is_success = 1.0 * collided, arrived
        episode.episode_length += 1
        episode.episode_return += episode.reward
        episode.path_length += speed_of(step)
