"""What a robot's filter tries in place of an action that it has refused."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from handrail.envs.geometry.poses import Step, action_of, row
from handrail.envs.runtime.actions import Actions, index_of
from handrail.envs.runtime.compiled import kernel, record
from handrail.envs.runtime.randomness import new_streams, uniform
from handrail.shield.contact.choice import NONE_LEFT
from handrail.shield.enforcement.guard import CORRECTIONS
from handrail.shield.searches.projection import SCRATCH_SHAPE, ease_off, project

PROJECT, REPLACE, SAMPLE = range(3)
MOST_SAMPLES, MOST_RETREATS = 64, 3


@record
class Corrections(NamedTuple):
    """Projects on to the contacts, so that a robot slides along walls. Subclasses project otherwise."""

    correction: int
    discrete: bool
    levels: np.ndarray  # as in `Actions`
    points: np.ndarray
    nearest: np.ndarray  # for each point, the indices of them all, by distance from it
    streams: np.ndarray  # for sampling, one for each robot

    def new_scratch(self) -> np.ndarray:
        return np.zeros(SCRATCH_SHAPE)

    def next_turn(self, judge: Any, proposed: Step, turn: int, passed: bool, scratch: np.ndarray) -> int:
        """The number of the try that follows this one. The proposal is 0."""
        if self.correction == PROJECT and not self.discrete:
            return self._next_projection(judge, proposed, turn, passed, scratch)
        most = MOST_SAMPLES if self.correction == SAMPLE else len(self.points) - 1
        return _in_order(turn, passed, 0 if self.correction == REPLACE else most)

    def next_try(self, judge: Any, proposed: Step, rejected: Step, turn: int, scratch: np.ndarray) -> Step:
        """What to put to the judge as the try with this number."""
        if self.correction == SAMPLE:
            return self._sampled(judge.robot)
        if self.discrete:
            return action_of(self.points, self.nearest[index_of(self.levels, proposed), turn])
        return self._projected(judge, proposed, rejected, turn, scratch)

    def _sampled(self, i: int) -> Step:
        streams, count = self.streams, len(self.points)
        if self.discrete:
            return action_of(self.points, min(int(uniform(streams, i, 0.0, count)), count - 1))
        first, second = uniform(streams, i, -1.0, 1.0), uniform(streams, i, -1.0, 1.0)
        return first, second, uniform(streams, i, -1.0, 1.0) if len(self.levels) > 2 else 0.0

    def _next_projection(
        self, judge: Any, proposed: Step, turn: int, passed: bool, scratch: np.ndarray
    ) -> int:
        return _in_order(turn, passed, 2 + MOST_RETREATS)

    def _projected(self, judge: Any, proposed: Step, rejected: Step, turn: int, scratch: np.ndarray) -> Step:
        if turn <= 2:
            # At first the two are the same. Given only `proposed`, the compiler would start on every step.
            setting, action = judge.setting, proposed if turn > 1 else rejected
            return project(setting.world, setting.motion, judge.pose, action, turn == 2, scratch)
        return rejected[0] / 2, rejected[1] / 2, rejected[2] / 2


@record
class Easing(Corrections):
    """For a robot with inertia: between the action and braking."""

    def _next_projection(
        self, judge: Any, proposed: Step, turn: int, passed: bool, scratch: np.ndarray
    ) -> int:
        return _in_order(turn, passed, 1)

    def _projected(self, judge: Any, proposed: Step, rejected: Step, turn: int, scratch: np.ndarray) -> Step:
        world, motion = judge.setting.world, judge.setting.motion
        return ease_off(world, motion, judge.pose, judge.velocity, rejected, judge.fallback, scratch)


@record
class Scaling(Corrections):
    """Shares of each component of the command, the largest that pass. Nothing is reversed or exceeded."""

    def new_scratch(self) -> np.ndarray:
        return _all_tries(len(self.levels) == 2)

    def _next_projection(
        self, judge: Any, proposed: Step, turn: int, passed: bool, scratch: np.ndarray
    ) -> int:
        return int(scratch[_asked(judge.plans.as_command(proposed)), turn, 3 + passed])

    def _projected(self, judge: Any, proposed: Step, rejected: Step, turn: int, scratch: np.ndarray) -> Step:
        asked = judge.plans.as_command(proposed)
        (x, y, z), shares = judge.plans.attainable(judge.robot, asked), row(scratch[_asked(asked)], turn)
        x, y = asked[0] if shares[0] == 1 else shares[0] * x, asked[1] if shares[1] == 1 else shares[1] * y
        return judge.plans.as_action((x, y, shares[2] * z))

    def alternatives(self, actions: np.ndarray) -> Iterator[np.ndarray]:
        """The same for a batch of actions of any size, in Python, and with fewer tries."""
        generator = np.random.default_rng(self.streams[:1])
        uniform(self.streams, 0, 0.0, 1.0)
        if self.correction == SAMPLE:
            shape = (MOST_RETREATS + 1, *actions.shape)
            yield from (
                generator.choice(self.points, shape[:2]) if self.discrete else generator.uniform(-1, 1, shape)
            )
        elif self.correction == PROJECT:
            for share in (1,) if self.discrete else (1, 0.5, 0.2):
                yield from [share * actions] * (share < 1)
                yield from (share * actions * (1 - axis) for axis in np.eye(actions.shape[1]))


@kernel
def _in_order(turn: int, passed: bool, most: int) -> int:
    return NONE_LEFT if passed or turn >= most else turn + 1


@kernel
def _asked(command: Step) -> int:
    """A bit for each component that is not zero."""
    return (command[0] != 0) + 2 * (command[1] != 0) + 4 * (command[2] != 0)


def _shares(asked: int) -> list[tuple[float, ...]]:
    """Slowing down keeps the intent better than steering less, so it comes first and in finer steps."""
    first, other = (1, 0.8, 0.55, 0.3, 0.1, 0) if asked < 4 else (1, 0.5, 0.2, 0), (1, 0.5, 0.15, 0)
    levels = [
        first if asked & 1 else (0,),
        *((other if asked & 1 else first) if asked & bit else (0,) for bit in (2, 4)),
    ]
    return sorted(itertools.product(*levels), key=lambda shares: sum((1 - it) ** 2 for it in shares))[1:-1]


def _tries(asked: int, wheeled: bool) -> list[list[float]]:
    """For each try its shares, the next try if it fails, and the next if it passes.

    A robot on wheels that is refused a turn at some speed is taken to be refused it at any higher speed. So
    after the best shares it tries the slowest with the same turn, which spares most tries at a wall.
    """
    ranked, rows = tuple(_shares(asked)), [[1.0, 1.0, 1.0]]

    @cache
    def first_among(left: tuple) -> int:
        if not left:
            return NONE_LEFT
        alike = [it for it in left if it[1:] == left[0][1:] and it[0] and wheeled and left != ranked] or left[
            :1
        ]
        number, shares = len(rows), min(alike)
        rows.append(list(shares))
        others, better = tuple(it for it in left if it not in alike), left[: left.index(shares)]
        rows[number] += first_among(others), first_among(better)
        return number

    rows[0] += first_among(ranked), NONE_LEFT
    return rows


@cache
def _all_tries(wheeled: bool) -> np.ndarray:
    tables = [_tries(asked, wheeled and asked < 4) for asked in range(8)]
    return np.array([it + [it[0]] * (max(map(len, tables)) - len(it)) for it in tables])


SEARCHES = {"contact": Corrections, "box": Easing}
"""Of the exact filter, for each `Dynamics.shielding` that it knows."""


def robot_search(kind: type[Corrections], actions: Actions, correction: str, count: int) -> Corrections:
    nearest = np.square(actions.points[:, None] - actions.points).sum(axis=2).argsort(kind="stable")
    streams = new_streams(np.random.default_rng(), count)
    return kind(
        CORRECTIONS.index(correction), actions.discrete, actions.levels, actions.points, nearest, streams
    )
