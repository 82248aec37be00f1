"""Compiled loops over a batch of robots: Justified Speculative Control's choice among allowed actions.

`braking` is None for a robot with no inertia, and numba then leaves those branches out.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from handrail.envs.actions import action_of, require_no_nan
from handrail.envs.compiled import entry, kernel
from handrail.envs.dynamics import UNICYCLE, Motion, clipped, row, velocity_of
from handrail.envs.geometry import Pose, Step, World, pose_at
from handrail.envs.randomness import uniform
from handrail.shield.contact.braking import brake, can_hold, keeps_to
from handrail.shield.contact.monitoring import Monitor, allows, move_of
from handrail.shield.contact.projection import project
from handrail.shield.guard import ALLOWED, NO_SAFE_ACTION, UNSAFE_ACTION

PROJECT, REPLACE, SAMPLE = range(3)
MOST_SAMPLES, MOST_RETREATS, BISECTIONS = 64, 3, 5


class Setting(NamedTuple):
    world: Any  # a `World`; outside compiled code a plain tuple, which numba unpacks faster
    motion: Any  # a `Motion`, likewise
    discrete: bool
    points: np.ndarray  # the discrete actions
    correction: int
    streams: np.ndarray  # for sampling, one for each robot
    boxes: np.ndarray  # (robots + 1, 2, 3): the box that each inertial robot owns, and one to try things in
    scratch: np.ndarray  # for the searches


class Robot(NamedTuple):
    number: int
    pose: Pose
    velocity: Step
    fallback: Step


@kernel
def _unpacked(plain: tuple) -> Setting:
    return Setting(
        World(*plain[0]), Motion(*plain[1]), plain[2], plain[3], plain[4], plain[5], plain[6], plain[7]
    )


@kernel
def _as_executed(action: Step) -> Step:
    return _rounded(action[0]), _rounded(action[1]), _rounded(action[2])


@kernel
def _rounded(value: float) -> float:
    return np.float64(np.float32(clipped(value)))


@kernel
def _robot(
    braking: Monitor | None, setting: Setting, states: np.ndarray, episodes: np.ndarray, i: int
) -> Robot:
    pose, velocity = pose_at(*row(states, i)), velocity_of(states, i)
    if braking is not None:
        box = setting.boxes[i]
        if episodes[i].episode_length == 0:
            box[:] = math.nan
        fallback = brake(setting.world, setting.motion, setting.discrete, pose, velocity, box)
        return Robot(i, pose, velocity, _as_executed(fallback))
    return Robot(i, pose, velocity, (0.0, 0.0, 0.0))


@kernel
def _permits(
    controller: Monitor, braking: Monitor | None, setting: Setting, robot: Robot, action: Step, final: bool
) -> bool:
    """The monitors' word on an action. If it is `final`, an inertial robot takes the box that passed."""
    world, motion, pose, velocity = setting.world, setting.motion, robot.pose, robot.velocity
    if braking is not None:
        owned, discrete = setting.boxes[robot.number], setting.discrete
        if action == robot.fallback and keeps_to(braking, motion, discrete, pose, velocity, action, owned):
            return True
        box = owned if final else setting.boxes[-1]
        return can_hold(controller, braking, world, motion, discrete, pose, velocity, action, box)
    return allows(controller, world, pose, move_of(motion, pose, velocity, action))


@kernel
def _discrete_choice(
    controller: Monitor, braking: Monitor | None, setting: Setting, robot: Robot, action: Step
) -> Step:
    """The first allowed discrete action, in order of distance or in a random order."""
    count = len(setting.points)
    scores = setting.scratch[:count, 0]
    for k in range(count):
        other = action_of(setting.points, k)
        if setting.correction == SAMPLE:
            scores[k] = uniform(setting.streams, robot.number, 0.0, 1.0)
        else:
            scores[k] = (
                (other[0] - action[0]) ** 2 + (other[1] - action[1]) ** 2 + (other[2] - action[2]) ** 2
            )
    for _ in range(count):
        best, least = 0, math.inf
        for k in range(count):
            if scores[k] < least:
                best, least = k, scores[k]
        other, scores[best] = action_of(setting.points, best), math.inf
        if other != action and _permits(controller, braking, setting, robot, other, False):
            return other
    return robot.fallback


@kernel
def _ease_off(
    controller: Monitor, braking: Monitor | None, setting: Setting, robot: Robot, action: Step
) -> Step:
    """From full braking, move each component in turn as far towards the proposal as is allowed."""
    best = robot.fallback
    for turn in range(6):
        # Components that can have all that they ask for go first.
        k, good = turn % 3, best[turn % 3]
        bad = value = action[k]
        for _ in range(0 if good == bad else 1 if turn < 3 else BISECTIONS):
            value = bad if turn < 3 else _rounded((good + bad) / 2)
            other = (value if k == 0 else best[0], value if k == 1 else best[1], value if k == 2 else best[2])
            if _permits(controller, braking, setting, robot, other, False):
                best, good = other, value
            else:
                bad = value
    return best


@kernel
def _next_try(
    controller: Monitor, braking: Monitor | None, setting: Setting, robot: Robot, rejected: Step, tries: int
) -> Step:
    """What to put to the monitors after `tries` rejections. In the end that is the fallback."""
    if setting.correction == REPLACE:
        return robot.fallback
    if setting.discrete:
        return (
            _discrete_choice(controller, braking, setting, robot, rejected) if tries == 1 else robot.fallback
        )
    if setting.correction == SAMPLE:
        streams, i = setting.streams, robot.number
        first, second = uniform(streams, i, -1.0, 1.0), uniform(streams, i, -1.0, 1.0)
        third = 0.0 if setting.motion.kind == UNICYCLE else uniform(streams, i, -1.0, 1.0)
        return (first, second, third) if tries <= MOST_SAMPLES else robot.fallback
    if braking is not None:
        return _ease_off(controller, braking, setting, robot, rejected) if tries == 1 else robot.fallback
    if tries == 1:
        return project(setting.world, setting.motion, robot.pose, rejected, setting.scratch)
    halved = rejected[0] / 2, rejected[1] / 2, rejected[2] / 2
    return halved if tries <= 1 + MOST_RETREATS else robot.fallback


def compile_filters(
    controller: Monitor, braking: Monitor | None
) -> tuple[Callable[..., None], Callable[..., None]]:
    @entry(nogil=True, _nrt=False)
    def correct(
        plain: tuple,
        states: np.ndarray,
        episodes: np.ndarray,
        actions: np.ndarray,
        before: np.ndarray,
        verdicts: np.ndarray,
    ) -> None:
        """Replace each action that is not allowed, in place, and copy the states to `before`."""
        setting = _unpacked(plain)
        require_no_nan(actions)
        for i in range(len(states)):
            robot, action = _robot(braking, setting, states, episodes, i), action_of(actions, i)
            verdicts[i], tries = ALLOWED, 0
            while not _permits(controller, braking, setting, robot, action, True):
                if tries > 0 and action == robot.fallback:
                    verdicts[i] = NO_SAFE_ACTION
                    break
                verdicts[i], tries = UNSAFE_ACTION, tries + 1
                action = _as_executed(_next_try(controller, braking, setting, robot, action, tries))
            for k in range(actions.shape[1]):
                actions[i, k] = action[k]
            for k in range(states.shape[1]):
                before[i, k] = states[i, k]

    @entry(nogil=True, _nrt=False)
    def masks(plain: tuple, states: np.ndarray, episodes: np.ndarray, allowed: np.ndarray) -> None:
        setting = _unpacked(plain)
        for i in range(len(states)):
            robot = _robot(braking, setting, states, episodes, i)
            for k in range(len(setting.points)):
                allowed[i, k] = _permits(
                    controller, braking, setting, robot, action_of(setting.points, k), False
                )

    return correct, masks
