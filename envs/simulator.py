"""A batch of robots in one scene. The single env and the vector env both run on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from handrail.envs.actions import Actions, action_of, require_no_nan
from handrail.envs.batches import Binds, Call, bound
from handrail.envs.checks import finite_numbers
from handrail.envs.compiled import entry, kernel
from handrail.envs.cost_to_go import CostToGo, can_reach_goal, cost_at, cost_to_go
from handrail.envs.custom_dynamics import CustomDynamics
from handrail.envs.dynamics import SPEED_ROUNDING, Dynamics, Motion, clipped, row, step_of, velocity_of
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
from handrail.envs.hidden import drawn, possible_values
from handrail.envs.observation import Encoding, encoding_of, observe, write_observation
from handrail.envs.randomness import new_streams, uniform
from handrail.envs.scene import Scene, as_scene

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
        ("gain", "f8"),  # of the actuator, in this episode
    ],
    align=True,
)


class Rules(NamedTuple):
    drift: Step
    goal: tuple[float, float, float]
    tolerance: tuple[float, float]
    collision_penalty: float


class Simulator(Binds):
    """States (n, 3), the running totals of each episode, and a random stream for each robot."""

    def __init__(
        self,
        count: int,
        scene: Scene | str | PathLike[str] | None = None,
        dynamics: Dynamics | str | None = None,
        discrete: bool = False,
        disturbance: float | None = None,
        drift: Sequence[float] | float | None = None,
        collision_penalty: float = 5.0,
        gain: float | None = None,
        possible_gains: Sequence[float] = (),
        **unknown: Any,
    ) -> None:
        if unknown:
            raise ValueError(
                f"unknown option {next(iter(unknown))!r}; the options are scene, dynamics, discrete, "
                "disturbance, drift, collision_penalty, gain, possible_gains and render_mode"
            )
        if discrete not in (True, False):
            raise ValueError(f"discrete must be True or False, not {discrete!r}")
        penalty = float(finite_numbers("collision_penalty", collision_penalty))
        if penalty < 0:
            raise ValueError(f"collision_penalty is subtracted, so it cannot be negative: {penalty}")
        self.scene, self.discrete = as_scene(scene), bool(discrete)
        self.dynamics = moves = as_dynamics(self.scene, dynamics, disturbance, drift)
        self.actions = Actions(moves.action_size, self.discrete)
        self.encoding = encoding_of(self.scene)
        self.possible_gains = possible_values("possible_gains", possible_gains)
        self.gains = gains = (
            (self.possible_gains or (1.0,)) if gain is None else possible_values("gain", [gain])
        )
        self._gains = None if gains == (1.0,) else np.array(gains)
        self.world = self.scene.world(max(with_gain(moves, it).travel for it in gains + self.possible_gains))
        rules = Rules(moves.drift, self.scene.goal, self.scene.tolerance, penalty)
        self.cost = cost_to_go(self.scene, moves.steering)
        self._custom = moves if isinstance(moves, CustomDynamics) else None
        parts = self.world, self.cost, self.encoding, () if self._custom else moves.motion, rules
        self._setting = tuple(map(tuple, parts))  # numba unpacks plain tuples twice as fast as named ones
        self.states = np.zeros((count, moves.state_size))
        self._acted, self._observed = (count, moves.action_size), (count, moves.state_size + 1)
        self._reached = np.full((count, 6), np.nan)  # the `Pose` that each last step ended at, and its cost
        self.episodes = np.zeros(count, EPISODE)
        self.episodes["gain"] = 1.0
        self.streams = np.zeros(count, np.uint64)

    def spaces(self) -> tuple[spaces.Box, spaces.Space]:
        """One robot's observation and action spaces."""
        return spaces.Box(-1, 1, self._observed[1:]), self.actions.space()

    def checked_starts(self, states: Any, batch: tuple[int, ...]) -> np.ndarray:
        """Safe start states for a batch of shape () or (n,), as rows."""
        size = self.dynamics.state_size
        starts = finite_numbers("the start state", states, *batch, size).reshape(-1, size)
        self.scene.require_safe("the start state", starts[:, :3])
        if (np.abs(starts[:, 3:]) > self.dynamics.q_limits).any():
            raise ValueError(f"the start state's velocity is beyond the limits {self.dynamics.q_limits}")
        return starts

    def reset(self, which: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """Begin an episode for the robots with these indices, and return their observations."""
        if starts is None and self.scene.start:
            starts = np.tile(self.scene.start, (len(which), 1))
        elif starts is None:
            starts = _random_safe_poses(*self._setting[:2], self.scene.bounds, self.streams, which)
        _begin(self.states, self.episodes, which, starts)
        if self._gains is not None:
            self.episodes["gain"][which] = drawn(self._gains, self.streams, which)
        return self.observations(which)

    def observations(self, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        return observe(self.encoding, self.states[which], self.dynamics.q_limits)

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Move every robot by its row of float32 actions. Rewards and outcomes go to `episodes`."""
        actions = np.asarray(actions, np.float32, "C")
        if actions.shape != self._acted:
            raise ValueError(f"the actions must have shape {self._acted}, not {actions.shape}")
        if self._custom:
            return self._step_custom(self._custom, actions)
        observations = np.empty(self._observed, np.float32)
        self._advance(actions, observations)
        return observations

    @cached_property
    def _advance(self) -> Call:
        kept = self._setting, self.states, self.episodes, self._reached, self.streams
        given = np.empty(self._acted, np.float32), np.empty(self._observed, np.float32)
        return bound(_step, len(self.states), *kept, given=given)

    def _step_custom(self, moves: CustomDynamics, actions: np.ndarray) -> np.ndarray:
        changes = moves.change(self.states, _commands(actions, moves.disturbance, self.streams))
        limits = np.multiply(moves.q_limits, 1 + SPEED_ROUNDING)
        moves.require_within_max_step(changes[(np.abs(self.states[:, 3:]) <= limits).all(axis=1)])
        self.states[:, 3:] += changes[:, 3:]
        too_fast = (np.abs(self.states[:, 3:]) > limits).any(axis=1)
        _step_by(self._setting, self.states, self.episodes, self._reached, changes, too_fast)
        return self.observations()


def random_starts(scene: Scene, count: int, seed: int, reachable: bool = False) -> np.ndarray:
    """Uniformly random safe poses (count, 3); if `reachable`, only those with a way to the goal."""
    streams = new_streams(np.random.default_rng(seed), count)
    cost = cost_to_go(scene, scene.dynamics.name)[:] if reachable else None
    return _random_safe_poses(scene.world()[:], cost, scene.bounds, streams, np.arange(count))


def with_gain(dynamics: Dynamics, gain: float) -> Dynamics:
    """How a robot moves whose actuator multiplies each command by `gain`."""
    if gain == 1:
        return dynamics
    if dynamics.name not in ("holonomic", "unicycle"):
        raise ValueError(f"an actuator gain is for holonomic and unicycle dynamics, not {dynamics.name}")
    if gain * dynamics.max_step[-1] > 1:
        raise ValueError(f"a gain of {gain:g} would turn the robot by more than 1 rad a step")
    return replace(dynamics, max_step=tuple(gain * step for step in dynamics.max_step))


def as_dynamics(
    scene: Scene, dynamics: Dynamics | str | None = None, disturbance: float | None = None, drift: Any = None
) -> Dynamics:
    """The dynamics as given, or else the scene's. A name alone keeps the scene's limits."""
    chosen = (
        dynamics
        if isinstance(dynamics, Dynamics)
        else scene.dynamics.renamed(dynamics or scene.dynamics.name)
    )
    if disturbance is not None:
        chosen = replace(chosen, disturbance=disturbance)
    if drift is not None:
        chosen = replace(chosen, drift=drift if np.ndim(drift) else (drift, 0.0, 0.0))
    return chosen


@entry
def _random_safe_poses(
    plain_world: tuple, cost: tuple | None, bounds: tuple[float, ...], streams: np.ndarray, which: np.ndarray
) -> np.ndarray:
    """A uniformly random safe pose from each of the streams `which`. With `cost`, it can reach the goal."""
    world, (left, bottom, right, top) = World(*plain_world), bounds
    poses = np.empty((len(which), 3))
    for k, i in enumerate(which):
        for _ in range(MOST_START_TRIES):
            x, y = uniform(streams, i, left, right), uniform(streams, i, bottom, top)
            heading = uniform(streams, i, 0.0, TAU)
            if cost is not None and not can_reach_goal(CostToGo(*cost), x, y, heading):
                continue
            if is_safe(world, pose_at(x, y, heading)):
                poses[k, 0], poses[k, 1], poses[k, 2] = x, y, heading
                break
        else:
            raise ValueError("the robot fits almost nowhere in this scene; give a start in reset's options")
    return poses


@entry
def _begin(states: np.ndarray, episodes: np.ndarray, which: np.ndarray, starts: np.ndarray) -> None:
    for k, i in enumerate(which):
        for j in range(states.shape[1]):
            states[i, j] = starts[k, j] if j < starts.shape[1] else 0.0  # a pose alone starts at rest
        states[i, 2] = wrapped(states[i, 2])
        episode = episodes[i]
        episode.reward = episode.cost = episode.episode_return = episode.path_length = 0.0
        episode.episode_length, episode.is_success = 0, False


@kernel
def _disturbed(motion: Motion, action: Step, streams: np.ndarray, i: int) -> Step:
    if motion.disturbance == 0:
        return action
    low, high = 1 - motion.disturbance, 1 + motion.disturbance
    first, second = uniform(streams, i, low, high), uniform(streams, i, low, high)
    return first * action[0], second * action[1], uniform(streams, i, low, high) * action[2]


@kernel
def _accelerate(motion: Motion, action: Step, states: np.ndarray, i: int) -> bool:
    """Update the velocities, if there are any, and say whether one is beyond its limit."""
    too_fast = False
    for k in range(states.shape[1] - 3):
        states[i, 3 + k] += motion.acceleration[k] * action[k]
        too_fast |= abs(states[i, 3 + k]) > motion.limits[k] * (1 + SPEED_ROUNDING)
    return too_fast


@kernel
def _at_goal(rules: Rules, pose: Pose) -> bool:
    (x, y, heading), (distance, angle) = rules.goal, rules.tolerance
    near = (pose.x - x) ** 2 + (pose.y - y) ** 2 <= distance * distance
    return near and abs(turn_between(pose.heading, heading)) <= angle


@entry(nogil=True, _nrt=False)
def _step(
    first: int,
    last: int,
    setting: tuple,
    states: np.ndarray,
    episodes: np.ndarray,
    reached: np.ndarray,
    streams: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
) -> None:
    world, cost = World(*setting[0]), CostToGo(*setting[1])
    encoding, motion, rules = Encoding(*setting[2]), Motion(*setting[3]), Rules(*setting[4])
    require_no_nan(actions)
    for i in range(max(first, 0), last):
        start = _start(cost, states, reached, i)
        action, gain = _disturbed(motion, action_of(actions, i), streams, i), episodes[i].gain
        action = gain * action[0], gain * action[1], gain * action[2]
        step = step_of(motion, start, velocity_of(states, i), action)
        _move(world, rules, start, step, _accelerate(motion, action, states, i), states, episodes, i)
    for i in range(max(first, 0), last):  # with no branch to guess, the lookups of several robots overlap
        end = _score(cost, rules, states, episodes, reached, i)
        write_observation(encoding, motion.limits, end, states, observations, i)


@entry(nogil=True, _nrt=False)
def _step_by(
    setting: tuple,
    states: np.ndarray,
    episodes: np.ndarray,
    reached: np.ndarray,
    changes: np.ndarray,
    too_fast: np.ndarray,
) -> None:
    world, cost, rules = World(*setting[0]), CostToGo(*setting[1]), Rules(*setting[4])
    for i in range(len(states)):
        start = _start(cost, states, reached, i)
        _move(world, rules, start, row(changes, i), too_fast[i], states, episodes, i)
        _score(cost, rules, states, episodes, reached, i)


@entry
def _commands(actions: np.ndarray, disturbance: float, streams: np.ndarray) -> np.ndarray:
    """Actions of any size, clipped and disturbed."""
    require_no_nan(actions)
    commands = np.empty(actions.shape)
    for i, k in np.ndindex(actions.shape):
        commands[i, k] = clipped(np.float64(actions[i, k])) * uniform(
            streams, i, 1 - disturbance, 1 + disturbance
        )
    return commands


@kernel
def _reach(cost: CostToGo, x: float, y: float, heading: float, reached: np.ndarray, i: int) -> Pose:
    """Work out a pose and its cost-to-go, and keep them for the step that starts there."""
    pose = pose_at(x, y, heading)
    reached[i, 0], reached[i, 1], reached[i, 2], reached[i, 3], reached[i, 4] = pose
    reached[i, 5] = cost_at(cost, x, y, heading)
    return pose


@kernel
def _start(cost: CostToGo, states: np.ndarray, reached: np.ndarray, i: int) -> Pose:
    x, y, heading = row(states, i)
    if (x, y, heading) != row(reached, i):
        return _reach(cost, x, y, heading, reached, i)
    return Pose(x, y, heading, reached[i, 3], reached[i, 4])


@kernel
def _move(
    world: World,
    rules: Rules,
    start: Pose,
    change: Step,
    too_fast: bool,
    states: np.ndarray,
    episodes: np.ndarray,
    i: int,
) -> None:
    """Move robot `i` by a change of pose and the drift."""
    step = change[0] + rules.drift[0], change[1] + rules.drift[1], change[2] + rules.drift[2]
    states[i, 0], states[i, 1], states[i, 2] = (
        start.x + step[0],
        start.y + step[1],
        wrapped(start.heading + step[2]),
    )
    episodes[i].path_length += speed_of(step)
    episodes[i].cost = too_fast or collides(world, start, step)


@kernel
def _score(
    cost: CostToGo, rules: Rules, states: np.ndarray, episodes: np.ndarray, reached: np.ndarray, i: int
) -> Pose:
    """Reward the step that `_move` made, and return where it ended."""
    episode, cost_before, (x, y, heading) = episodes[i], reached[i, 5], row(states, i)
    end = _reach(cost, x, y, heading, reached, i)
    episode.is_success = _at_goal(rules, end) and episode.cost == 0
    progress = cost_before - reached[i, 5]
    episode.reward = progress + GOAL_BONUS * episode.is_success - rules.collision_penalty * episode.cost
    episode.episode_length += 1
    episode.episode_return += episode.reward
    return end
