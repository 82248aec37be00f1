"""A pool of maps as compiled code reads it, and the trips that robots take in them.

A course is a map with what is fixed of its trips. Each goal lies beside one of the course's landmarks, and
borrows the costs of the ways to that. So a new goal needs no search.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from handrail.envs.geometry.lattice import Lattice
from handrail.envs.geometry.poses import TAU, Step, pose_at
from handrail.envs.geometry.rays import Tiles
from handrail.envs.geometry.walls import World
from handrail.envs.planning.floors import further_along
from handrail.envs.runtime.compiled import entry, kernel, record
from handrail.envs.runtime.randomness import uniform

ANY = -1
LEAST_TRIP = 10.0  # radii of the robot, from a drawn start to the goal
FEWEST_TRIES, MOST_TRIES = 3, 16  # a start is the farthest of so many draws
LANDMARK = np.dtype([("cell", "i8"), ("costs", "i8")])  # where its costs start on their shelf, or ANY
TRIP = np.dtype(
    [
        *((name, "i8") for name in ("scene", "course", "landmark", "costs")),
        ("goal", "f8", 3),
        ("tolerance", "f8", 2),
        ("via", "f8", 2),  # where the landmark is
    ]
)


def course_record(state_size: int) -> np.dtype:
    spans = ("walls", "nearby", "firsts", "ends", "clearance", "region")  # of the shelves
    return np.dtype(
        [
            *((name, "i8", 2) for name in spans),
            *((name, "f8", len(Lattice._fields)) for name in ("index_grid", "tile_grid", "floor_grid")),
            ("scene", "i8"),
            ("landmarks", "i8"),  # how many; 0 until the course is built
            ("touch", "f8"),
            ("roomy", "f8"),  # the clearance that a drawn start or goal keeps
            ("start", "f8", state_size),  # NaN if it is drawn, as is the next
            ("goal", "f8", 3),
            ("tolerance", "f8", 2),
        ]
    )


@record
class Worlds(NamedTuple):
    """Each robot's own `World`."""

    trips: np.ndarray
    courses: np.ndarray
    walls: np.ndarray
    nearby: np.ndarray
    corners: np.ndarray
    pieces: np.ndarray
    radius: float
    box: tuple[float, float, float, float]

    def expect(self, states: np.ndarray, i: int) -> None:
        """Beside a scan, the wait for memory is nothing."""

    def of(self, robot: int) -> World:
        it, corners, pieces = self.courses[self.trips[robot].course], self.corners, self.pieces
        walls, nearby = self.walls[it.walls[0] : it.walls[1]], self.nearby[it.nearby[0] : it.nearby[1]]
        x, y, size, columns, rows = lattice_of(it.index_grid)
        return World(
            walls, corners, pieces, nearby, x, y, 1 / size, columns, rows, self.radius, self.box, it.touch
        )


@record
class Routes(NamedTuple):
    """The way to each robot's goal."""

    trips: np.ndarray
    courses: np.ndarray
    costs: np.ndarray

    def floor_costs(self, robot: int) -> tuple[Lattice, np.ndarray]:
        """Of the ways to its landmark."""
        trip = self.trips[robot]
        return lattice_of(self.courses[trip.course].floor_grid), self.costs[trip.costs :]

    def waypoint(self, robot: int, x: float, y: float, distance: float) -> tuple[float, float]:
        """The point that far along the best way from (x, y), or the goal if that comes first."""
        (grid, costs), goal = self.floor_costs(robot), self.trips[robot].goal
        cell = further_along(grid, costs, grid.number_at(x, y), distance)
        return grid.centre_of(cell) if 0 < costs[cell] < math.inf else (goal[0], goal[1])


class Stock(NamedTuple):
    """What `draw_trips` draws from."""

    routes: Routes
    landmarks: np.ndarray  # (courses, the most that one has)
    clearance: np.ndarray
    region: np.ndarray  # the cells in which trips may start and end
    scenes: int  # the first so many courses are the scenes' own
    radius: float
    pivots: bool  # whether the robot can turn on the spot; if not, it starts facing its way


@kernel
def tiles_for(course: Any, firsts: np.ndarray, ends: np.ndarray) -> Tiles:
    return Tiles(
        lattice_of(course.tile_grid), firsts[course.firsts[0] :], ends[course.ends[0] : course.ends[1]]
    )


@kernel
def lattice_of(numbers: np.ndarray) -> Lattice:
    return Lattice(numbers[0], numbers[1], numbers[2], int(numbers[3]), int(numbers[4]))


@entry(nogil=True, _nrt=False)
def draw_trips(
    stock: Stock, streams: np.ndarray, first: int, which: np.ndarray, asked: np.ndarray, starts: np.ndarray
) -> int:
    """Give the robots `which[first:]` a trip on the courses `asked`, and fill their rows of `starts`.

    It stops at one whose course or landmark is not yet built, and draws the same for it when called again.
    Returns how far it got.
    """
    for k in range(first, len(which)):
        i = which[k]
        trip, stream = stock.routes.trips[i], streams[i]
        trip.course = int(uniform(streams, i, 0.0, stock.scenes)) if asked[k] == ANY else asked[k]
        course = stock.routes.courses[trip.course]
        trip.landmark = int(uniform(streams, i, 0.0, course.landmarks))
        landmark = stock.landmarks[trip.course, trip.landmark]
        if landmark.costs == ANY:
            streams[i] = stream
            return k
        trip.scene, trip.costs = course.scene, landmark.costs
        _draw_goal(stock, course, landmark.cell, trip, streams, i)
        for column in range(starts.shape[1]):
            starts[k, column] = course.start[column]
        if math.isnan(course.start[0]):
            starts[k, 0], starts[k, 1], starts[k, 2] = _drawn_start(stock, course, trip, streams, i)
    return len(which)


@kernel
def _draw_goal(stock: Stock, course: Any, cell: int, trip: Any, streams: np.ndarray, i: int) -> None:
    trip.via[0], trip.via[1] = lattice_of(course.floor_grid).centre_of(cell)
    trip.goal[0], trip.goal[1], trip.goal[2] = course.goal[0], course.goal[1], course.goal[2]
    trip.tolerance[0], trip.tolerance[1] = course.tolerance[0], course.tolerance[1]
    if math.isnan(course.goal[0]):
        trip.goal[0], trip.goal[1] = _beside(stock, course, cell, streams, i)
        trip.goal[2], trip.tolerance[1] = 0.0, math.pi


@kernel
def _drawn_start(stock: Stock, course: Any, trip: Any, streams: np.ndarray, i: int) -> Step:
    grid, best, farthest = lattice_of(course.floor_grid), 0, -1.0
    for tries in range(1, MOST_TRIES + 1):
        cell = stock.region[
            course.region[0] + int(uniform(streams, i, 0.0, course.region[1] - course.region[0]))
        ]
        x, y = grid.centre_of(cell)
        distance = math.hypot(x - trip.goal[0], y - trip.goal[1])
        if distance > farthest:
            best, farthest = cell, distance
        if tries >= FEWEST_TRIES and farthest > LEAST_TRIP * stock.radius + trip.tolerance[0]:
            break
    x, y = _beside(stock, course, best, streams, i)
    if stock.pivots:
        return x, y, uniform(streams, i, 0.0, TAU)
    ahead_x, ahead_y = stock.routes.waypoint(i, x, y, 3 * stock.radius)
    return x, y, math.atan2(ahead_y - y, ahead_x - x)


@kernel
def _beside(stock: Stock, course: Any, cell: int, streams: np.ndarray, i: int) -> tuple[float, float]:
    """A random point about a roomy cell's centre, from which the way to that is roomy too."""
    spare = stock.clearance[course.clearance[0] + cell] - course.roomy
    distance, way = (
        spare * math.sqrt(uniform(streams, i, 0.0, 1.0)),
        pose_at(0.0, 0.0, uniform(streams, i, 0.0, TAU)),
    )
    x, y = lattice_of(course.floor_grid).centre_of(cell)
    return x + distance * way.cos, y + distance * way.sin
