"""Compiled loops over a batch of robots: Justified Speculative Control's choice among allowed actions."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from handrail.envs.compiled import entry, kernel
from handrail.envs.dynamics import DISCRETE_ACTIONS, clipped, require_no_nan, row
from handrail.envs.geometry import Pose, Step, World, pose_at
from handrail.envs.randomness import uniform
from handrail.shield.contact.monitoring import Actuators, Monitor, allows, conforms
from handrail.shield.contact.projection import project
from handrail.shield.guard import ALLOWED, NO_SAFE_ACTION, UNSAFE_ACTION

PROJECT, REPLACE, SAMPLE = range(3)
MOST_SAMPLES, MOST_RETREATS = 64, 4


class Filters(NamedTuple):
    """Compiled for one pair of monitors."""

    correct: Callable[..., None]
    masks: Callable[..., np.ndarray]
    conform: Callable[..., None]


@kernel
def _as_executed(action: Step) -> Step:
    """Clipped and rounded to float32, as the env will take it."""
    x, y, turn = (
        np.float32(clipped(action[0])),
        np.float32(clipped(action[1])),
        np.float32(clipped(action[2])),
    )
    return np.float64(x), np.float64(y), np.float64(turn)


@kernel
def _discrete_choice(
    controller: Monitor,
    world: World,
    actuators: Actuators,
    pose: Pose,
    action: Step,
    sample: bool,
    streams: np.ndarray,
    i: int,
) -> Step:
    """The allowed discrete action that is nearest, or that draws the lowest random number."""
    choice, least = (0.0, 0.0, 0.0), math.inf
    for k in range(len(DISCRETE_ACTIONS)):
        other = row(DISCRETE_ACTIONS, k)
        distance = (other[0] - action[0]) ** 2 + (other[1] - action[1]) ** 2 + (other[2] - action[2]) ** 2
        score = uniform(streams, i, 0.0, 1.0) if sample else distance
        if score < least and allows(controller, world, actuators, pose, other):
            choice, least = other, score
    return choice


@cache
def compile_filters(controller: Monitor, model: Monitor) -> Filters:
    @entry(nogil=True, _nrt=False)
    def correct(
        setting: tuple,
        states: np.ndarray,
        actions: np.ndarray,
        before: np.ndarray,
        verdicts: np.ndarray,
        streams: np.ndarray,
        scratch: np.ndarray,
    ) -> None:
        """Replace each action that is not allowed, in place. Only what the monitor passed is written."""
        world, actuators, correction, discrete = (
            World(*setting[0]),
            Actuators(*setting[1]),
            setting[2],
            setting[3],
        )
        require_no_nan(actions)
        corrections = (
            0
            if correction == REPLACE
            else 1
            if discrete
            else MOST_RETREATS
            if correction == PROJECT
            else MOST_SAMPLES
        )
        for i in range(len(states)):
            before[i, 0], before[i, 1], before[i, 2] = row(states, i)
            pose, action = pose_at(*row(states, i)), _as_executed(row(actions, i))
            tries = 0
            while not allows(controller, world, actuators, pose, action):
                tries += 1
                if tries > corrections + 1:
                    break
                if tries > corrections:
                    action = (0.0, 0.0, 0.0)
                elif discrete:
                    action = _discrete_choice(
                        controller, world, actuators, pose, action, correction == SAMPLE, streams, i
                    )
                elif correction == SAMPLE:
                    action = (
                        uniform(streams, i, -1.0, 1.0),
                        uniform(streams, i, -1.0, 1.0),
                        uniform(streams, i, -1.0, 1.0),
                    )
                elif tries == 1:
                    action = project(world, actuators, pose, action, scratch)
                else:
                    action = action[0] / 2, action[1] / 2, action[2] / 2
                action = _as_executed(action)
            actions[i, 0], actions[i, 1], actions[i, 2] = action
            verdicts[i] = (
                ALLOWED if tries == 0 else UNSAFE_ACTION if tries <= corrections + 1 else NO_SAFE_ACTION
            )

    @entry(nogil=True)
    def masks(setting: tuple, states: np.ndarray) -> np.ndarray:
        world, actuators = World(*setting[0]), Actuators(*setting[1])
        allowed = np.empty((len(states), len(DISCRETE_ACTIONS)), np.bool_)
        for i in range(len(states)):
            pose = pose_at(*row(states, i))
            for k in range(len(DISCRETE_ACTIONS)):
                allowed[i, k] = allows(controller, world, actuators, pose, row(DISCRETE_ACTIONS, k))
        return allowed

    @entry(nogil=True, _nrt=False)
    def conform(
        actuators: tuple,
        tolerance: float,
        before: np.ndarray,
        actions: np.ndarray,
        after: np.ndarray,
        on_model: np.ndarray,
    ) -> None:
        for i in range(len(before)):
            on_model[i] = conforms(
                model, Actuators(*actuators), tolerance, row(before, i), row(actions, i), row(after, i)
            )

    return Filters(correct, masks, conform)
