"""Drives shielded robots at walls, and reports what the oracle saw."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import oracle
import shapely

from handrail.envs import CustomDynamics, Scene, h_scene
from handrail.shield import VectorShield

ROOM_SCENE = Scene(oracle.ROOM, oracle.ELL, (3.7, 2.5, 0))
CORNER = Scene(
    shapely.box(0, 0, 2, 2) - shapely.box(1, 1, 2, 2),
    shapely.Polygon([(0.2, 0), (-0.1, 0.1), (-0.1, -0.1)]),
    (1.5, 0.5, 0),
)
SCENES = {"H": h_scene(), "room": ROOM_SCENE}
UNSHIELDABLE = CustomDynamics(
    f=lambda states, actions: 0.1 * actions,
    F=lambda low, high, least, most: (0.1 * least, 0.1 * most),
    actions=3,
    max_step=(0.1, 0.1, 0.1),
)


class Seen(NamedTuple):
    steps: int
    collisions: int  # by the oracle
    reported: int  # by the env
    interventions: int
    stranded: int  # steps with no safe action
    off_model: int
    travelled: float


def wall_seeking(rng, states, workspace, size):
    """Full speed at the nearest wall or corner while turning, or a random action."""
    points = shapely.points(states[:, :2])
    targets = shapely.get_coordinates(shapely.shortest_line(points, workspace.boundary))[1::2]
    corners = shapely.get_coordinates(workspace)
    nearest = corners[np.linalg.norm(states[:, None, :2] - corners, axis=2).argmin(axis=1)]
    towards = np.where(rng.random((len(states), 1)) < 0.5, targets, nearest) - states[:, :2]
    actions = rng.uniform(-1.2, 1.2, (len(states), size))
    if size == 3:
        push = towards / np.abs(towards).max(axis=1, keepdims=True).clip(1e-9)
    else:
        push = np.sign(towards[:, :1] * np.cos(states[:, 2:3]) + towards[:, 1:] * np.sin(states[:, 2:3]))
    seeking = rng.random(len(states)) < 0.7
    actions[seeking, : size - 1] = push[seeking]
    return actions


def drive(count, steps, scene="H", correction="project", seed=0, samples=2, shield=VectorShield, **options):
    """Half the robots start in contact. Each holds an action for a few steps."""
    rng, scene = np.random.default_rng(seed), SCENES[scene]
    where = {"workspace": scene.workspace, "robot": scene.robot}
    base = gym.make_vec("handrail/Workspace-v0", count, scene=scene, **options)
    envs, size = shield(base, correction=correction), base.dynamics.action_size
    poses = [
        oracle.contact_poses(rng, count // 2, **where),
        oracle.safe_poses(rng, count - count // 2, **where),
    ]
    starts = np.pad(np.concatenate(poses), ((0, 0), (0, base.dynamics.state_size - 3)))
    envs.reset(seed=seed, options={"state": starts})
    totals, moving, actions = np.zeros(7), np.ones(count, bool), np.zeros((count, size))
    for step in range(steps):
        before, fresh = base.state, rng.random(count) < (0.2 if step else 1)
        actions[fresh] = wall_seeking(rng, before[fresh], scene.workspace, size)
        indices = (np.rint(actions.clip(-1, 1)) + 1).astype(int) @ 3 ** np.arange(size)[::-1]
        _, _, terminated, truncated, info = envs.step(indices if options.get("discrete") else actions)
        start, end = before[moving], base.state[moving]
        safe = oracle.stays_inside(start[:, :3], end[:, :3], samples, **where)
        safe &= (np.abs(end[:, 3:]) <= 0.1 + 1e-9).all(axis=1)
        totals += [
            moving.sum(),
            (~safe).sum(),
            info["cost"].sum(),
            info["intervened"].sum(),
            (info["reason"] == "no_safe_action").sum(),
            (~info["on_model"]).sum(),
            np.linalg.norm(end[:, :2] - start[:, :2], axis=1).sum(),
        ]
        moving = ~(terminated | truncated)
    return Seen(*totals[:6].astype(int).tolist(), totals[6])


def share_changed(poses, count, seed=0):
    """Of the uniform actions that the oracle finds safe from these poses, the share that is changed."""
    rng = np.random.default_rng(seed)
    starts = poses(rng, count)
    actions = rng.uniform(-1, 1, starts.shape).astype(np.float32)
    envs = VectorShield(gym.make_vec("handrail/HWorkspace-v0", len(starts)))
    envs.reset(options={"state": starts})
    changed = envs.step(actions)[4]["intervened"]
    return changed[oracle.stays_inside(starts, starts + 0.1 * actions.astype(float), 64)].mean()
