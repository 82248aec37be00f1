"""The monitors' word on one robot's actions."""

from typing import Any, NamedTuple

import numpy as np

from handrail.envs.geometry.poses import NO_STEP, Pose, Step, move_within, pose_at, row
from handrail.envs.geometry.walls import World
from handrail.envs.robots.straight import velocity_of
from handrail.envs.runtime.compiled import kernel, record
from handrail.shield.contact.choice import Check, as_float32
from handrail.shield.contact.exact.boxes import HIGH, LOW, holds_box, room_in
from handrail.shield.contact.exact.monitoring import allows

OWNED = -1  # in place of the `sides` of a new box: the one that the robot has


class Setting(NamedTuple):
    world: World
    motion: Any  # a `StraightMotion`
    discrete: bool
    stricter: bool  # whether the contact model is a user's
    boxes: np.ndarray  # (robots, 2, 3): the box that each robot with inertia owns


@record
class ContactJudge(NamedTuple):
    """For a robot that stops at once."""

    controller: Check
    braking: Any
    setting: Setting
    robot: int
    pose: Pose
    velocity: Step
    fallback: Step
    adopted: np.ndarray  # (2, 3): where a new box that passes is written

    def _stop(self) -> Step:
        return NO_STEP

    def as_executed(self, action: Step) -> Step:
        return as_float32(action)

    def permits(self, action: Step) -> bool:
        (world, motion, _, stricter, _), pose = self.setting, self.pose
        return allows(self.controller, world, pose, motion.move(pose, self.velocity, action), stricter)


@record
class BoxJudge(ContactJudge):
    """For a robot with inertia. It may brake within its box, or do anything for which a new box passes."""

    def _stop(self) -> Step:
        world, motion, discrete, _, boxes = self.setting
        room = room_in(self.pose, boxes[self.robot])
        return as_float32(motion.fallback(discrete, self.velocity, room, world.touch))

    def permits(self, action: Step) -> bool:
        (world, motion, discrete, stricter, boxes), pose, velocity = self.setting, self.pose, self.velocity
        if motion.overspeeds(velocity, action):  # the monitor would say so, but last
            return False
        for sides in range(OWNED if action == self.fallback else 0, 8 if discrete else 1):
            if sides == OWNED:
                box = room_in(pose, boxes[self.robot])
            else:
                box = motion.stopping_box(discrete, velocity, action, sides, world.touch)
                if not allows(self.controller, world, pose, move_within(*box), stricter):
                    continue
            holds = holds_box(self.braking, motion, discrete, velocity, action, box)
            if holds and sides != OWNED:
                for k, here in enumerate(pose[:3]):
                    self.adopted[LOW, k], self.adopted[HIGH, k] = here + box[k][0], here + box[k][1]
            if holds or sides != OWNED:
                return holds
        return False


@kernel
def judge_of(
    kind: type[ContactJudge],
    monitors: tuple,
    setting: Setting,
    states: np.ndarray,
    i: int,
    adopted: np.ndarray,
) -> ContactJudge:
    (controller, braking), pose, velocity = monitors, pose_at(*row(states, i)), velocity_of(states, i)
    fallback = kind(controller, braking, setting, i, pose, velocity, NO_STEP, adopted)._stop()
    return kind(controller, braking, setting, i, pose, velocity, fallback, adopted)
