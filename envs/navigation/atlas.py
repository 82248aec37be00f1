"""Builds each course and landmark when an episode first needs it, and keeps it on shared shelves."""

import math
from typing import Any

import numpy as np
import shapely

from handrail.envs.geometry.polygons import region_at
from handrail.envs.geometry.rays import tiles_of
from handrail.envs.geometry.walls import DISC
from handrail.envs.geometry.world import body_of, world_of
from handrail.envs.navigation.courses import ANY, LANDMARK, TRIP, Routes, Worlds, course_record, lattice_of
from handrail.envs.navigation.maps import Ends, Maps
from handrail.envs.planning.floors import (
    Floor,
    Girth,
    costs_to,
    floor_of,
    largest_region,
    regions_of,
    roomy_clearance,
)
from handrail.envs.scenes.documents import blamed_on

LANDMARKS, FEWEST_LANDMARKS, MOST_LANDMARKS = 2048, 4, 256  # in all, and of one map
MOST_COSTS = 64_000_000  # numbers for all landmarks, unless each map would then have too few
LEAST_SHELF = 100_000
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, however few are taken


class Shelf:
    """One array that holds many, end to end. When it is full, a larger one takes its place."""

    def __init__(self, dtype: str, *shape: int) -> None:
        self.array, self._used = np.zeros((0, *shape), dtype), 0
        self._owned: dict[int, tuple[int, int]] = {}

    def put(self, values: np.ndarray, owner: int) -> tuple[int, int]:
        """Returns their span. They replace what the same `owner` put before, if they fit."""
        first, last = self._owned.get(owner, (0, 0))
        if last - first < len(values):
            first, last = self._owned[owner] = self._used, self._used + len(values)
            if last > len(self.array):
                old, self.array = (
                    self.array,
                    np.zeros((max(3 * last, LEAST_SHELF), *self.array.shape[1:]), self.array.dtype),
                )
                self.array[:first] = old[:first]
            self._used = last
        self.array[first : first + len(values)] = values
        return first, first + len(values)


class Atlas:
    """A course for each of the `maps`, and one for each robot, for a start or a goal that it is given."""

    def __init__(self, maps: Maps, robots: int, lidar_range: float) -> None:
        self.maps, self._range, self.girth = maps, lidar_range, Girth.of(maps.robot)
        self.trips = np.zeros(robots, TRIP)
        self.courses = np.zeros(len(maps) + robots, course_record(maps.dynamics.state_size))
        each = min(max(LANDMARKS // len(maps), FEWEST_LANDMARKS), MOST_LANDMARKS)
        self.landmarks = np.full((len(self.courses), each), ANY, LANDMARK)
        kinds = {
            "nearby": "u4",
            "firsts": "i8",
            "clearance": "f4",
            "region": "i4",
            "costs": "f4",
        }
        self._shelves = {name: Shelf(kind) for name, kind in kinds.items()} | {
            "walls": Shelf("f8", DISC + 3),
            "ends": Shelf("f8", 4),
        }

    def __getitem__(self, shelf: str) -> np.ndarray:
        return self._shelves[shelf].array

    @property
    def capacity(self) -> int:
        """It changes when a shelf has been replaced."""
        return sum(len(it.array) for it in self._shelves.values())

    def worlds(self) -> Worlds:
        return Worlds(self.trips, self.courses, self["walls"], self["nearby"], *body_of(self.maps.robot))

    def routes(self) -> Routes:
        return Routes(self.trips, self.courses, self["costs"])

    def provide(self, number: int, landmark: int) -> None:
        """Build a course or, if that is built, one of its landmarks."""
        course = self.courses[number]
        if not course["landmarks"]:
            with blamed_on(f"scene {number}"):
                self._add_map(number)
                self._fix_ends(number, self.maps.ends(number))
        else:
            region = self["region"][slice(*course["region"])]
            share = (0.5 + (landmark + course["scene"] * math.sqrt(2)) * _GOLDEN) % 1
            self._add_landmark(number, landmark, int(region[int(share * len(region))]))

    def special(self, robot: int, scene: int, ends: Ends) -> int:
        """Make the robot's own course of a scene with other ends, and return its number."""
        if not self.courses[scene]["landmarks"]:
            self.provide(scene, 0)
        number = len(self.maps) + robot
        self._fix_ends(number, ends, scene)
        return number

    def _add_map(self, number: int) -> None:
        ends, course = self.maps.walls(number), self.courses[number]
        world = world_of(ends, self.maps.robot, self.maps.dynamics.travel, fineness=2)
        tiles, floor = tiles_of(ends, self._range), floor_of(ends, self.girth)
        arrays = {"walls": world.walls, "nearby": world.nearby, "firsts": tiles.firsts, "ends": tiles.ends}
        for name, values in (arrays | {"clearance": floor.clearance}).items():
            course[name] = self._shelves[name].put(values, number)
        course["index_grid"] = world.left, world.bottom, 1 / world.cells_per_metre, world.columns, world.rows
        course["tile_grid"], course["floor_grid"] = tiles.grid, floor.grid
        course["scene"], course["touch"], course["roomy"] = number, world.touch, roomy_clearance(floor)

    def _floor(self, number: int) -> Floor:
        course = self.courses[number]
        grid = lattice_of.py_func(course["floor_grid"].tolist())  # type: ignore[attr-defined]
        return Floor(grid, self["clearance"][slice(*course["clearance"])], self.girth)

    def _fix_ends(self, number: int, ends: Ends, scene: int | None = None) -> None:
        """Make course `number` from a scene's, by default its own. Ends that are refused change nothing."""
        scene, (start, goal, tolerance) = number if scene is None else scene, ends
        if start and goal:
            self._require_way(scene, start, goal, f"the start {start[:3]} to the goal {goal[:2]}")
        region = np.zeros(0) if start and goal else self._region(scene, start or goal)
        self.courses[number], self.landmarks[number] = self.courses[scene], ANY
        course, floor, given = self.courses[number], self._floor(scene), start or (math.nan,)
        course["region"] = self._shelves["region"].put(region, number)
        course["start"] = (*given, *[0.0] * (len(course["start"]) - len(given)))
        course["goal"], course["tolerance"] = goal or math.nan, tolerance
        fitting = max(MOST_COSTS // (len(self.maps) * len(floor.clearance)), FEWEST_LANDMARKS)
        course["landmarks"] = 1 if goal else min(fitting, self.landmarks.shape[1])
        if goal:
            self._add_landmark(number, 0, floor.grid.number_at(*goal[:2]))

    def _region(self, scene: int, end: Any) -> np.ndarray:
        """The cells where a trip's other end may be: the roomy region nearest to this one, or the largest."""
        floor = self._floor(scene)
        if end is None:
            cells = largest_region(floor)
        else:
            regions = regions_of(floor)
            costs = np.where(regions, costs_to(floor, floor.grid.number_at(*end[:2])), np.inf)
            cells = np.flatnonzero((regions == regions[nearest := int(costs.argmin())]) & np.isfinite(costs))
        if not len(cells):
            cause = f"{end[:2]} is unreachable from any place with" if end else "there is nowhere"
            raise ValueError(
                f"{cause} room for the robot to turn, {2 * roomy_clearance(floor):.3g} m across, which a "
                "random start or goal needs; give both"
            )
        if end:
            self._require_way(scene, end, floor.grid.centre_of(nearest), f"{end[:2]} to open space")
        return cells

    def _require_way(self, scene: int, one: Any, other: Any, trip: str) -> None:
        """Refuse two places that not even the disc within the robot can pass between."""
        floor, inner = self._floor(scene), 0.999 * self.girth.inner
        first, second = regions_of(floor)[[floor.grid.number_at(*it[:2]) for it in (one, other)]]
        if inner and not first == second > 0:
            room = self.maps.scene(scene).workspace.buffer(-inner)
            if region_at(room, shapely.Point(one[:2])) != region_at(room, shapely.Point(other[:2])):
                raise ValueError(
                    f"the goal is unreachable: every way from {trip} is narrower than the robot, "
                    f"which needs {2 * self.girth.inner:.3g} m"
                )

    def _add_landmark(self, number: int, landmark: int, cell: int) -> None:
        """A robot's own course serves one episode, so it needs room for only one."""
        owner = number * MOST_LANDMARKS + landmark * (number < len(self.maps))
        self.landmarks[number, landmark] = (
            cell,
            self._shelves["costs"].put(costs_to(self._floor(number), cell), owner)[0],
        )
