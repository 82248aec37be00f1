"""What a robot's filter tries in place of an action that it has refused."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from handrail.envs.geometry.poses import Step, action_of, row
from handrail.envs.runtime.actions import Actions, index_of
from handrail.envs.runtime.compiled import kernel, record
from handrail.envs.runtime.randomness import new_streams, uniform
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

    def most_tries(self, judge: Any, proposed: Step) -> int:
        """How many other actions are put to the judge before the fallback is."""
        if self.correction != PROJECT:
            return MOST_SAMPLES if self.correction == SAMPLE else 0
        return len(self.points) - 1 if self.discrete else self._most_projections(judge, proposed)

    def next_try(self, judge: Any, proposed: Step, rejected: Step, tries: int, scratch: np.ndarray) -> Step:
        """What to put to the judge after `tries` rejections."""
        if self.correction == SAMPLE:
            return self._sampled(judge.robot)
        if self.discrete:
            return action_of(self.points, self.nearest[index_of(self.levels, proposed), tries])
        return self._projected(judge, proposed, rejected, tries, scratch)

    def _sampled(self, i: int) -> Step:
        streams, count = self.streams, len(self.points)
        if self.discrete:
            return action_of(self.points, min(int(uniform(streams, i, 0.0, count)), count - 1))
        first, second = uniform(streams, i, -1.0, 1.0), uniform(streams, i, -1.0, 1.0)
        return first, second, uniform(streams, i, -1.0, 1.0) if len(self.levels) > 2 else 0.0

    def _most_projections(self, judge: Any, proposed: Step) -> int:
        return 2 + MOST_RETREATS

    def _projected(self, judge: Any, proposed: Step, rejected: Step, tries: int, scratch: np.ndarray) -> Step:
        if tries <= 2:
            return project(
                judge.setting.world, judge.setting.motion, judge.pose, proposed, tries == 2, scratch
            )
        return rejected[0] / 2, rejected[1] / 2, rejected[2] / 2


@record
class Easing(Corrections):
    """For a robot with inertia: between the action and braking."""

    def _most_projections(self, judge: Any, proposed: Step) -> int:
        return 1

    def _projected(self, judge: Any, proposed: Step, rejected: Step, tries: int, scratch: np.ndarray) -> Step:
        world, motion = judge.setting.world, judge.setting.motion
        return ease_off(world, motion, judge.pose, judge.velocity, proposed, judge.fallback, scratch)


@record
class Scaling(Corrections):
    """Shares of each component of the command, the largest first. So nothing is reversed or exceeded."""

    def new_scratch(self) -> np.ndarray:
        return SHARES

    def _most_projections(self, judge: Any, proposed: Step) -> int:
        return COUNTS[_asked(judge.plans.as_command(proposed))]

    def _projected(self, judge: Any, proposed: Step, rejected: Step, tries: int, scratch: np.ndarray) -> Step:
        asked = judge.plans.as_command(proposed)
        (x, y, z), shares = judge.plans.attainable(judge.robot, asked), row(scratch[_asked(asked)], tries - 1)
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


_TABLES = [_shares(asked) for asked in range(8)]
COUNTS = tuple(map(len, _TABLES))
SHARES = np.array([table + [(0, 0, 0)] * (max(COUNTS) - len(table)) for table in _TABLES], float)
SEARCHES = {"contact": Corrections, "box": Easing}
"""Of the exact filter, for each `Dynamics.shielding` that it knows."""


def robot_search(kind: type[Corrections], actions: Actions, correction: str, count: int) -> Corrections:
    nearest = np.square(actions.points[:, None] - actions.points).sum(axis=2).argsort(kind="stable")
    streams = new_streams(np.random.default_rng(), count)
    return kind(
        CORRECTIONS.index(correction), actions.discrete, actions.levels, actions.points, nearest, streams
    )
