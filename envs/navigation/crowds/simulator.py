"""What navigating among people and navigating in a fleet share."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely
from gymnasium import spaces

from handrail.envs.episodes import episode_record
from handrail.envs.geometry.polygons import ring_points
from handrail.envs.geometry.poses import Pose
from handrail.envs.navigation.crowds.bodies import BODY, Mobility, period_of
from handrail.envs.navigation.crowds.lookout import Attention, Lookout, look
from handrail.envs.navigation.crowds.meetings import (
    PATH_SHAPE,
    Company,
    DriveTracer,
    Etiquette,
    StraightTracer,
    judge_meetings,
    trace_paths,
)
from handrail.envs.navigation.parts import ScanObserver
from handrail.envs.navigation.simulator import NavigationSimulator
from handrail.envs.robots.drive import Drive
from handrail.envs.runtime.actions import FLOAT32
from handrail.envs.runtime.batches import Call, bound
from handrail.envs.runtime.checks import flag, magnitude
from handrail.envs.runtime.compiled import record

MOST_LISTED = 64  # of the nearest, and of forecasts
MEETINGS = {"hit_someone": "?", "walked_into": "?", "episode_walked_into": "i8"}


@record
class LateObserver(NamedTuple):
    """It writes nothing: a scan must wait until everyone has moved."""

    low: np.ndarray
    high: np.ndarray

    def space(self) -> spaces.Box:
        return spaces.Box(self.low, self.high)

    def write(self, states: np.ndarray, i: int, pose: Pose, observation: np.ndarray) -> None:
        pass


class CrowdSimulator(NavigationSimulator):
    """Each robot has `bodies` around it. A subclass calls `_make_room`, and places and moves them."""

    episode = episode_record(path_length="f8", gain="f8", progress="f8", **MEETINGS)
    each_step: tuple[str, ...] = ("hit_someone", "walked_into")
    totals: tuple[str, ...] = ("episode_walked_into",)
    more_observed = 0  # numbers that a subclass adds, each within ±1

    def __init__(
        self,
        count: int,
        step: float,
        nearest: int = 0,
        forecasts: int = 0,
        bump_ends: bool = False,
        bump_penalty: float = 1.0,
        discomfort_penalty: float = 0.0,
        **options: Any,
    ) -> None:
        for name, value in (("nearest", nearest), ("forecasts", forecasts)):
            if not isinstance(value, int | np.integer) or not 0 <= value <= MOST_LISTED:
                raise ValueError(f"{name} must be a whole number from 0 to {MOST_LISTED}, not {value!r}")
        self._attention = Attention(int(nearest), int(forecasts), 0.0, 0.0, 0.0)
        self._etiquette = Etiquette(
            magnitude("bump_penalty", bump_penalty), magnitude("discomfort_penalty", discomfort_penalty)
        )
        self.ending = "walked_into" if flag("bump_ends", bump_ends) else self.ending
        super().__init__(count, **options)
        self.period, self.radius = period_of(self.dynamics, step), self.atlas.girth.outer
        self._before, self.gaps, self._every = self.states.copy(), np.zeros(count), np.ones(count, bool)
        self._outline = np.array(ring_points(shapely.orient_polygons(self.maps.robot).exterior), order="C")

    def _make_room(self, size: int, mobility: Mobility, rows: np.ndarray | None = None) -> None:
        """For `size` bodies a robot: discs, or in a fleet the robots of these `rows`."""
        count, self.mobility = len(self.states), mobility
        self.bodies, self._rows = (
            np.zeros((count, size), BODY),
            np.zeros((0, 0), int) if rows is None else rows,
        )
        self.around, self.reported = np.zeros((count, size, 3)), np.zeros((count, size, 3))
        pace = self.dynamics.limits[0] / self.period
        self._attention = self._attention._replace(radius=self.radius, pace=pace, speed=mobility.speed)

    def _place_others(self, which: np.ndarray) -> None:
        """These robots have begun an episode."""
        raise NotImplementedError

    def _move_others(self) -> None:
        """The robots have moved."""
        raise NotImplementedError

    def people(self) -> np.ndarray:
        return np.stack([self.bodies[name] for name in ("x", "y", "radius")], axis=2)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        vars(self).pop("_company", None)

    def _bind(self) -> None:
        super()._bind()
        if isinstance(observer := self.parts.observer, ScanObserver):
            usual, more = observer.space(), np.ones(self._attention.size + self.more_observed, FLOAT32)
            late = LateObserver(np.append(usual.low, -more), np.append(usual.high, more))
            self._observer, self.parts = observer, self.parts._replace(observer=late)
            for name in ("_look", "_judge"):
                vars(self).pop(name, None)

    def _start(self, which: np.ndarray, states: np.ndarray) -> np.ndarray:
        super()._start(which, states)
        for name in self.each_step + self.totals:
            self.episodes[name][which] = 0
        self._place_others(which)
        began, observations = np.zeros_like(self._every), np.empty(self._observed, FLOAT32)
        began[which] = True
        self._observe(began, observations)
        return observations[which]

    def _move(self, actions: np.ndarray) -> np.ndarray:
        self._before[:] = self.states
        observations = super()._move(actions)
        self._move_others()
        self._trace()
        self._judge()
        self._observe(self._every, observations)
        return observations

    def _observe(self, which: np.ndarray, observations: np.ndarray) -> None:
        self._look(which, observations)

    @cached_property
    def _look(self) -> Call:
        (count, size), outline = self.bodies.shape, self._outline if len(self._rows) else self._outline[:0]
        owners, seen = np.zeros(self.scanner.nearness.shape, np.uint32), np.zeros((count, size + 1), bool)
        lookout: Any = Lookout(
            self.scanner, self.scans, self.bodies, outline, owners, seen, self.around, self.reported
        )
        observer, usual = self._observer._replace(scanner=lookout), self._observer.space().shape[0]
        given = self._every, np.empty(self._observed, FLOAT32)
        return bound(look, count, observer, self._attention, usual, self.states, given=given)

    @cached_property
    def _company(self) -> Company:
        paths, stride = np.zeros((len(self.states), *PATH_SHAPE)), self.mobility.speed * self.period
        arrays = self._before, paths, self.gaps, self.bodies, self._rows, self._outline
        return Company(self._robots(), *arrays, self.radius, self.dynamics.travel, stride, self.period)

    @cached_property
    def _trace(self) -> Call:
        tracer = DriveTracer(self.dynamics.motion) if isinstance(self.dynamics, Drive) else StraightTracer(0)
        return bound(trace_paths, len(self.states), tracer, self._company)

    @cached_property
    def _judge(self) -> Call:
        return bound(judge_meetings, len(self.states), self._company, self.parts.reward, self._etiquette)
