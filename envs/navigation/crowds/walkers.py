"""Robots among people who walk to goals of their own."""

from functools import cached_property
from typing import Any

import numpy as np

from handrail.envs.geometry.lattice import Lattice
from handrail.envs.navigation.atlas import Shelf
from handrail.envs.navigation.crowds.bodies import Mobility
from handrail.envs.navigation.crowds.people import People
from handrail.envs.navigation.crowds.simulator import CrowdSimulator
from handrail.envs.navigation.crowds.walking import WALKER, Gait, Throng, place_walkers, walk
from handrail.envs.planning.floors import Girth, floor_of
from handrail.envs.runtime.batches import Call, bound, prepared


class WalkerSimulator(CrowdSimulator):
    def __init__(self, count: int, people: People, **options: Any) -> None:
        super().__init__(count, people.step, **options)
        self._make_room(people.count, Mobility(people.speed[1], people.radius[0]))
        self._cells, self._firsts = Shelf("?"), np.full(len(self.maps), -1)
        self._grids = np.zeros((len(self.maps), len(Lattice._fields)))
        traits = people.speed, people.radius, people.attentive, people.pursue, people.circle
        self._gait = Gait(*traits, self.period, self.radius)
        self._minds, self._order = np.zeros(self.bodies.shape, WALKER), np.zeros(self.bodies.shape, np.uint16)

    def _throng(self) -> Throng:
        shared = self.trips, self.episodes, self._grids, self._firsts, self._before, self.states, self.streams
        return Throng(self._gait, self.bodies, self._minds, self._order, *shared)

    def _place_others(self, which: np.ndarray) -> None:
        scenes = self.trips["scene"][which]
        for scene in set(scenes[self._firsts[scenes] < 0].tolist()):
            self._pave(scene)
        robot, placed = self._place(self._cells.array, which)
        if robot >= 0:
            raise ValueError(
                f"{self.bodies.shape[1]} people of radius {self._gait.radius[1]:g} m do not fit in "
                f"scene {self.trips['scene'][robot]}: clear of walls and robot, there was room for {placed}"
            )

    def _pave(self, scene: int) -> None:
        """Every point of a step is within half a stride of one of its ends."""
        room = self._gait.radius[1] + self.mobility.speed * self.period / 2
        floor = floor_of(self.maps.walls(scene), Girth(room, room))
        walkable = floor.clearance >= room + 0.71 * floor.grid.size
        self._grids[scene], self._firsts[scene] = floor.grid, self._cells.put(walkable, scene)[0]

    def _move_others(self) -> None:
        self._walk(self._cells.array)

    @cached_property
    def _place(self) -> Any:
        return prepared(place_walkers, self._throng(), given=(self._cells.array, np.arange(1)))

    @cached_property
    def _walk(self) -> Call:
        return bound(walk, len(self.states), self._throng(), given=(self._cells.array,))
