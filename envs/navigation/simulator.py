"""A batch of navigating robots, each in its own map. The single env and the vector env both run on it."""

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from handrail.envs.episodes import episode_record
from handrail.envs.navigation.atlas import Atlas
from handrail.envs.navigation.courses import ANY, Stock, draw_trips
from handrail.envs.navigation.limits import Governor
from handrail.envs.navigation.maps import Ends, GivenMaps, maps_of
from handrail.envs.navigation.parts import ScanObserver, TripReward
from handrail.envs.robots.drive import Drive
from handrail.envs.runtime.actions import FLOAT32
from handrail.envs.runtime.batches import prepared
from handrail.envs.runtime.checks import finite_numbers, magnitude
from handrail.envs.scenes.scene import Scene
from handrail.envs.sensors.lidar import Lidar
from handrail.envs.sensors.scanner import Scanner
from handrail.envs.workspace.simulator import RobotSimulator
from handrail.envs.workspace.stepping import Parts

SECTORS = 60


class Snapshot(NamedTuple):
    """What a user's `observation` and `reward` get: copies, with a row for each of some envs."""

    observation: np.ndarray  # the usual one
    scan: np.ndarray  # ranges, with +inf beyond the lidar's reach
    state: np.ndarray
    goal: np.ndarray  # (x, y)
    action: np.ndarray  # of the step, as executed
    reward: np.ndarray  # the usual one
    progress: np.ndarray  # m, along the best way to the goal
    cost: np.ndarray
    is_success: np.ndarray


class NavigationSimulator(RobotSimulator):
    """docs/navigation.md describes its options."""

    episode = episode_record(path_length="f8", gain="f8", progress="f8")
    each_step: tuple[str, ...] = ()  # more fields of an episode for `info`, at every step and as totals
    totals: tuple[str, ...] = ()
    ending = "is_success"  # as its env's

    def __init__(
        self,
        count: int,
        scenes: Any = None,
        held_out: bool = False,
        robot: Any = None,
        dynamics: Any = None,
        lidar: Any = None,
        limits: Any = None,
        discrete: bool = False,
        sectors: int | None = None,
        waypoints: float = 0.0,
        collision_penalty: float = 5.0,
        observation: Callable[[Snapshot], Any] | None = None,
        reward: Callable[[Snapshot], Any] | None = None,
        **unknown: Any,
    ) -> None:
        for name in unknown:
            known = list(inspect.signature(NavigationSimulator).parameters)[1:-1]
            raise ValueError(
                f"unknown option {name!r}; the options are {', '.join(known)} and render_mode; and people or "
                "fleet, which bring nearest, forecasts, bump_ends, bump_penalty and discomfort_penalty"
            )
        self.maps = maps = maps_of(scenes, held_out, robot, dynamics)
        self.governor: Any = None if limits is None else Governor(maps.dynamics, limits, count)
        if self.governor:
            maps.dynamics = self.governor.drive
        super().__init__(count, maps.dynamics, discrete)
        self.lidar = Lidar(**lidar) if isinstance(lidar, dict) else lidar or Lidar()
        if not isinstance(self.lidar, Lidar):
            raise ValueError(f"lidar must be a Lidar, not {lidar!r}")
        self._sectors = min(SECTORS, self.lidar.beams) if sectors is None else sectors
        if not isinstance(self._sectors, int) or not 1 <= self._sectors <= self.lidar.beams:
            raise ValueError(f"sectors must be a whole number from 1 to {self.lidar.beams}, not {sectors!r}")
        self._waypoints = magnitude("waypoints", waypoints)
        self._penalty = magnitude("collision_penalty", collision_penalty)
        self._observation, self._reward = _function("observation", observation), _function("reward", reward)
        self.scanner, self.atlas = (
            Scanner.of(self.lidar, maps.robot, count),
            Atlas(maps, count, self.lidar.range_max),
        )
        self.scans, self.trips = self.scanner.scans, self.atlas.trips
        self.last_actions = np.zeros(self._acted, FLOAT32)
        self._rest = self.dynamics.action_for(0, 0, 0) if isinstance(self.dynamics, Drive) else 0.0
        for number in range(
            len(maps) if isinstance(maps, GivenMaps) else 0
        ):  # so that a bad one is refused now
            self.atlas.provide(number, 0)
        self._capacity = -1
        self._bind()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """joblib makes two arrays of one that is held in two places, so a copy shares its arrays anew."""
        vars(self).update(state, scans=state["scanner"].scans, trips=state["atlas"].trips, _capacity=-1)
        self._bind()

    def _bind(self) -> None:
        """Hand compiled code the atlas's shelves, if they are new."""
        atlas, dynamics = self.atlas, self.dynamics
        if atlas.capacity == self._capacity:
            return
        self._capacity, routes = atlas.capacity, atlas.routes()
        observer = ScanObserver(
            self.scanner,
            routes,
            atlas["firsts"],
            atlas["ends"],
            self.streams,
            self.last_actions,
            self._sectors,
            atlas.girth.outer,
            self._waypoints,
            (1.0, 1.0, 1.0, *dynamics.q_limits),
            not dynamics.wheeled,
        )
        self.parts = Parts(atlas.worlds(), dynamics.motion, TripReward(routes, self._penalty), observer)
        for name in ("_advance", "_begin", "_draw"):
            vars(self).pop(name, None)

    @cached_property
    def _draw(self) -> Callable[..., Any]:
        atlas, dynamics = self.atlas, self.dynamics
        pivots = not isinstance(dynamics, Drive) or dynamics.motion.turn_rate(0.0, 1.0) != 0
        shelves = atlas.landmarks, atlas["clearance"], atlas["region"]
        stock = Stock(atlas.routes(), *shelves, len(self.maps), atlas.girth.outer, pivots)
        return prepared(draw_trips, stock, self.streams, given=(0, np.arange(1), np.arange(1), self.states))

    def scene_of(self, i: int) -> Scene:
        return self.maps.scene(int(self.trips["scene"][i]))

    @property
    def scene(self) -> Scene:
        """That of the first robot."""
        return self.scene_of(0)

    def people(self) -> np.ndarray:
        """(robots, n, 3): the disc of each person around each robot, with a radius of NaN for nobody."""
        return np.zeros((len(self.states), 0, 3))

    def others(self, i: int) -> np.ndarray:
        """The poses of the other robots in the map of robot `i`."""
        return np.zeros((0, 3))

    def spaces(self) -> tuple[spaces.Box, spaces.Space]:
        usual, actions = super().spaces()
        if self._observation is None:
            return usual, actions
        probe = self._snapshot(np.arange(1), usual.high[None] / 2)
        shape = np.shape(self._observation(probe._replace(scan=probe.scan + 1, goal=probe.goal + 1)))
        if len(shape) < 2 or shape[0] != 1:
            raise ValueError(
                f"observation must return a row for each env, but for one env gave shape {shape}"
            )
        return spaces.Box(-1e30, 1e30, shape[1:]), actions

    def course_for(self, i: int, scene: int, state: Any, goal: Any) -> int:
        """The course on which robot `i` gets this scene and, unless they are None, this start and goal."""
        if state is None and goal is None:
            return scene
        place, (start, own_goal, tolerance) = self.maps.scene(scene), self.maps.ends(scene)
        if state is not None:
            state = finite_numbers(
                "the start state", state, 3 if np.size(state) == 3 else self.states.shape[1]
            )
            place.require_safe("the start state", state[:3])
            self.dynamics.require_start(np.pad(state, (0, self.states.shape[1] - len(state)))[None, 3:])
            start = tuple(state.tolist())
        if goal is not None:
            own_goal = tuple(finite_numbers("the goal", goal, 2 if np.size(goal) == 2 else 3).tolist())
            if len(own_goal) == 2:
                own_goal, tolerance = place.fitting_pose(*own_goal), (tolerance[0], math.pi)
            place.require_safe("the goal", own_goal)
        return self.atlas.special(i, scene, Ends(start, own_goal, tolerance))

    def reset(self, which: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
        """`starts` has a row (scene, state, goal) for each robot, as `course_for` takes them."""
        states = self._drawn(which, starts)
        if self.governor:
            self.governor.draw(self.streams, which)
        self.last_actions[which] = self._rest
        observations = self._start(which, states)
        if self._observation is None:
            return observations
        self.episodes["progress"][which] = 0.0
        return self._own_observations(self._snapshot(which, observations))

    def _drawn(self, which: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
        """Give these robots their trips, and return their start states."""
        asked, states, done = np.full(len(which), ANY), np.empty((len(which), self.states.shape[1])), 0
        if starts is not None:
            asked[:] = [self.course_for(i, *order) for i, order in zip(which.tolist(), starts, strict=True)]
            self._bind()
        while (done := self._draw(done, which, asked, states)) < len(which):
            trip = self.trips[which[done]]
            self.atlas.provide(int(trip["course"]), int(trip["landmark"]))
            self._bind()
        return states

    _start, _move = RobotSimulator.reset, RobotSimulator.step  # a crowd adds to these

    def step(self, actions: np.ndarray) -> np.ndarray:
        self.last_actions[:] = self.governor.clipped(actions) if self.governor else actions
        observations = self._move(self.last_actions)
        if self._reward is None and self._observation is None:
            return observations
        snapshot = self._snapshot(np.arange(len(observations)), observations)
        if self._reward:
            rewards = finite_numbers("what `reward` returns", self._reward(snapshot), len(observations))
            self.episodes["episode_return"] += rewards - self.episodes["reward"]
            self.episodes["reward"] = rewards
        return self._own_observations(snapshot) if self._observation else observations

    def _own_observations(self, snapshot: Snapshot) -> np.ndarray:
        observations = np.array(self._observation(snapshot), FLOAT32)
        if not np.isfinite(observations).all():
            raise ValueError(
                "what `observation` returns must be finite; a scan has inf where a beam meets nothing"
            )
        return observations

    def _snapshot(self, which: np.ndarray, observations: np.ndarray) -> Snapshot:
        episodes, goals = self.episodes[which], self.trips["goal"][which, :2]
        sensed = observations.copy(), self.scans[which], self.states[which], goals, self.last_actions[which]
        return Snapshot(
            *sensed, episodes["reward"], episodes["progress"], episodes["cost"], episodes["is_success"]
        )


def _function(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise ValueError(f"{name} must be a function of a batch of envs, not {value!r}")
    return value
