"""The compiled step of a batch of robots. It knows no kind of world, robot, reward or observation."""

from typing import Any, NamedTuple

import numpy as np

from handrail.envs.geometry.poses import HEADING, Pose, action_of, pose_at, row, wrapped
from handrail.envs.robots.dynamics import Robots
from handrail.envs.runtime.actions import require_no_nan
from handrail.envs.runtime.compiled import entry, kernel

REACHED = np.dtype([(name, "f8") for name in (*Pose._fields, "cost_to_go")])
"""Where a robot's last step ended, kept for the step that starts there."""


class Parts(NamedTuple):
    """The `record`s that make an env. Each has the methods of the one named."""

    worlds: Any  # `World`
    motion: Any  # `StraightMotion`
    reward: Any  # `PoseReward`
    observer: Any  # `PoseObserver`


@entry(nogil=True, _nrt=False)
def advance(
    first: int,
    last: int,
    parts: Parts,
    robots: Robots,
    reached: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
) -> None:
    require_no_nan(actions)
    for i in range(max(first, 0), last):
        parts.worlds.expect(robots.states, i)
        kept = reached[i]
        if row(robots.states, i) != (kept.x, kept.y, kept.heading):
            _reach(parts, robots, reached, i)
        start = Pose(kept.x, kept.y, kept.heading, kept.cos, kept.sin)
        collided = parts.motion.advance(parts.worlds.of(i), robots, i, start, action_of(actions, i))
        robots.episodes[i].cost = collided
    for i in range(max(first, 0), last):
        parts.reward.expect(robots.states, i)
        episode, before = robots.episodes[i], reached[i].cost_to_go
        end = _reach(parts, robots, reached, i)
        episode.is_success = parts.reward.at_goal(i, end) and episode.cost == 0
        episode.reward = parts.reward.of_step(before - reached[i].cost_to_go, episode)
        episode.episode_length += 1
        episode.episode_return += episode.reward
        parts.observer.write(robots.states, i, end, observations[i])


@entry(nogil=True, _nrt=False)
def begin(
    parts: Parts,
    robots: Robots,
    reached: np.ndarray,
    which: np.ndarray,
    starts: np.ndarray,
    observations: np.ndarray,
) -> None:
    """Put the robots `which` at their rows of `starts`, and fill their rows of `observations`."""
    states = robots.states
    for k, i in enumerate(which):
        for j in range(states.shape[1]):
            states[i, j] = starts[k, j] if j < starts.shape[1] else 0.0  # a pose alone starts at rest
        states[i, HEADING] = wrapped(states[i, HEADING])
        episode = robots.episodes[i]
        episode.reward = episode.cost = episode.episode_return = episode.path_length = 0.0
        episode.episode_length, episode.is_success = 0, False
        parts.motion.restart(robots, i)
        parts.observer.write(robots.states, i, _reach(parts, robots, reached, i), observations[k])


@kernel
def _reach(parts: Parts, robots: Robots, reached: np.ndarray, i: int) -> Pose:
    pose, kept = pose_at(*row(robots.states, i)), reached[i]
    kept.x, kept.y, kept.heading, kept.cos, kept.sin = pose
    kept.cost_to_go = parts.reward.cost_to_go(i, pose)
    return pose
