"""What a policy sees of a state."""

from typing import NamedTuple

import numpy as np

from handrail.envs.compiled import entry, kernel
from handrail.envs.dynamics import clipped
from handrail.envs.geometry import Pose, pose_at
from handrail.envs.scene import Scene


class Encoding(NamedTuple):
    """The observation is ((x − centre_x) / half_width, (y − centre_y) / half_height, cos θ, sin θ).

    It is computed in float64, clipped to [−1, 1] and rounded to float32. No safe pose is clipped.
    """

    centre_x: float
    centre_y: float
    half_width: float
    half_height: float


def encoding_of(scene: Scene) -> Encoding:
    left, bottom, right, top = scene.bounds
    return Encoding((left + right) / 2, (bottom + top) / 2, (right - left) / 2, (top - bottom) / 2)


@kernel
def write_observation(encoding: Encoding, pose: Pose, observations: np.ndarray, i: int) -> None:
    observations[i, 0] = clipped((pose.x - encoding.centre_x) / encoding.half_width)
    observations[i, 1] = clipped((pose.y - encoding.centre_y) / encoding.half_height)
    observations[i, 2] = pose.cos
    observations[i, 3] = pose.sin


@entry(nogil=True)
def observe(encoding: Encoding, states: np.ndarray) -> np.ndarray:
    """Observations (n, 4) of float64 states (n, 3)."""
    observations = np.empty((len(states), 4), np.float32)
    for i in range(len(states)):
        write_observation(encoding, pose_at(states[i, 0], states[i, 1], states[i, 2]), observations, i)
    return observations
