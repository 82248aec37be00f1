"""Runs a policy from single states, to find and confirm collisions. No bound rests on this."""

import numpy as np

from handrail.agents.certificates.certificate import Collision
from handrail.agents.certificates.penetration import FINEST, footprint_depth
from handrail.agents.policy import Policy
from handrail.agents.reach.footprints import Obstacles, obstacles_of
from handrail.envs.compiled import entry
from handrail.envs.dynamics import row
from handrail.envs.geometry import World, advanced, collides, pose_at

TIMES = 16  # at which a step's depth is measured
NO_COLLISION = -1.0


def steps_taken(policy: Policy, states: np.ndarray, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """The change of each state (n, d) in one step, when the disturbance scales the command by `factors`."""
    moves = policy.dynamics
    return policy.act(states) * np.array(moves.max_step) * factors + moves.drift


def penetrations(
    policy: Policy, starts: np.ndarray, factors: np.ndarray, steps: int, known: float = 0.0
) -> np.ndarray:
    """For safe starts, a depth that the robot reaches within `steps`, or `NO_COLLISION` as the env judges.

    Only the greatest is measured closely, and only if it is above `known`; the others may be too low.
    """
    world, obstacles = policy.scene.world(policy.dynamics.travel), obstacles_of(policy.scene)
    states, depths = starts, np.full(len(starts), NO_COLLISION)
    for _ in range(steps):
        moves = steps_taken(policy, states, factors)
        _deepen(world, obstacles, states, moves, depths, float(depths.max(initial=known)))
        states = states + moves
    return depths


def require_collision(policy: Policy, collision: Collision, steps: int) -> None:
    """Raise a `ValueError` unless the collision replays."""
    start, factors = np.array([collision.state]), np.array([collision.factors])
    if start.shape != (1, 3) or factors.shape != (1, 3):
        raise ValueError("the counterexample must have a number and a factor for each of x, y and θ")
    disturbance = policy.dynamics.disturbance
    if not np.all((1 - disturbance <= factors) & (factors <= 1 + disturbance)):
        raise ValueError("the counterexample needs a larger disturbance than the dynamics have")
    policy.scene.require_safe("the counterexample", start)
    depth = penetrations(policy, start, factors, steps)[0]
    if depth == NO_COLLISION or depth < collision.penetration - 2 * FINEST:
        raise ValueError(f"the counterexample {collision.state} does not collide as the certificate says")


@entry(nogil=True)
def _deepen(
    world: World,
    obstacles: Obstacles,
    states: np.ndarray,
    moves: np.ndarray,
    depths: np.ndarray,
    deepest: float,
) -> None:
    for i in range(len(states)):
        start, step = pose_at(*row(states, i)), row(moves, i)
        if depths[i] == NO_COLLISION and not collides(world, start, step):
            continue
        for k in range(TIMES, 0, -1):
            pose = advanced(start, step, k / TIMES)
            attained = footprint_depth(world, obstacles, pose, (0.0, 0.0, 0.0), deepest, FINEST)[0]
            depths[i] = max(depths[i], attained - 4 * world.touch, 0.0)
            deepest = max(deepest, attained)
