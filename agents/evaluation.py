"""Runs a policy for one episode from each of the same starts, with the shield on or off."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from handrail.agents.policies import Policy, Task
from handrail.agents.policies.opaque import OpaquePolicy
from handrail.agents.shortest import shortest_paths
from handrail.envs import Scene


@dataclass(frozen=True)
class Episodes:
    """An entry for each start. Lengths and depths are NaN outside a workspace."""

    success: np.ndarray
    collided: np.ndarray
    steps: np.ndarray
    path_length: np.ndarray  # m, of the robot's origin
    returns: np.ndarray  # with the env's default reward, and no penalty for an intervention
    states: np.ndarray  # (most steps + 1, starts, d); an episode keeps its last state once it has ended
    intervened: np.ndarray  # (most steps, starts); whether the shield changed the action taken at `states`
    task: Task
    has_goal: bool = True  # whether the env ever gave an `is_success`
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)  # those that the task's profile names

    @property
    def interventions(self) -> np.ndarray:
        return self.intervened.sum(axis=0)

    @cached_property
    def shortest_path(self) -> np.ndarray:
        """A lower bound on `path_length` for an episode that succeeds: see `shortest_paths`."""
        if self.task.scene is None:
            return np.full(len(self.steps), np.nan)
        return shortest_paths(self.task.scene, self.states[0, :, :2])

    @cached_property
    def penetration(self) -> np.ndarray:
        """The metres that the robot got into a wall, at 16 times along its colliding step; or else 0."""
        from handrail.agents.certificates.kernel.replay import deepen
        from handrail.agents.reach.footprints import obstacles_of

        scene, depths = self.task.scene, np.zeros(len(self.steps))
        if scene is None:
            return depths + np.nan
        for i in np.flatnonzero(self.collided):
            before, after = self.states[self.steps[i] - 1 : self.steps[i] + 1, i : i + 1, :3].copy()
            move = after - before
            move[:, 2] = (move[:, 2] + np.pi) % (2 * np.pi) - np.pi
            deepen(scene.world(), obstacles_of(scene), before, move, depths[i : i + 1], 0.0)
        return depths

    def summary(self) -> dict[str, float | None]:
        """Plain means. Paths count where they reached the goal, and `path_ratio` is a ratio of their sums."""
        walled = self.task.scene is not None
        arrived = walled and self.success.any()
        driven, shortest = self.path_length[self.success], self.shortest_path[self.success].sum()
        return {
            "success_rate": float(self.success.mean()) if self.has_goal else None,
            "collision_rate": float(self.collided.mean()),
            "collisions": int(self.collided.sum()),
            "interventions_per_episode": float(self.interventions.mean()),
            "path_length": float(driven.mean()) if arrived else None,
            "path_ratio": float(driven.sum() / shortest) if arrived and shortest > 0 else None,
            "worst_penetration": float(self.penetration.max()) if walled else None,
            "mean_return": float(self.returns.mean()),
            **{name: _known_mean(values) for name, values in self.measures.items()},
        }


def held_out_starts(task: Task | Scene, count: int, seed: int = 0) -> np.ndarray:
    """Safe poses that can reach the goal, a car's own random starts, or for your env the seeds of episodes.

    Another `seed` gives another set.
    """
    return (task if isinstance(task, Task) else Task(scene=task)).profile.held_out(count, seed)


def evaluate(
    policy: Policy | OpaquePolicy,
    starts: np.ndarray,
    shielded: bool | None = None,
    correction: str | None = None,
) -> Episodes:
    """On the policy's task and behind its own shield, unless `shielded` or `correction` says otherwise.

    `starts` are as `held_out_starts` gives them, or a robot's states. With masks the policy takes its best
    allowed action, which is an intervention where its best action was another.
    """
    policy = policy.with_shield(correction).with_shield(None if shielded is None else bool(shielded))
    profile, starts = policy.task.profile, np.asarray(starts)
    batches = np.array_split(starts, max(-(-len(starts) // profile.episodes_at_once), 1))
    runs = (run_episodes(policy, profile.evaluation_envs(len(it)), **profile.reset_to(it)) for it in batches)
    totals, states, intervened = zip(*runs, strict=True)
    ends = {name: np.concatenate([it[name] for it in totals]) for name in totals[0]}
    return Episodes(
        ends["is_success"] > 0,
        ends["collided"],
        ends["episode_length"].astype(int),
        ends["path_length"],
        ends["episode_return"],
        _joined(states, "edge"),
        _joined(intervened, "constant"),
        policy.task,
        not np.isnan(ends["is_success"]).all(),
        {name: ends[name] for name in profile.measures},
    )


def run_episodes(
    policy: Policy | OpaquePolicy, bare: Any, **reset: Any
) -> tuple[dict[str, np.ndarray], Any, Any]:
    """One in each of these envs, which it closes: how each ended, its states, and where the shield acted."""
    profile, count, envs = policy.task.profile, bare.num_envs, bare
    names = ("is_success", "episode_length", "path_length", "episode_return", *profile.measures)
    totals, collided = {name: np.full(count, np.nan) for name in names}, np.zeros(count, bool)
    with closing(bare):
        if policy.shield:
            from handrail.shield import VectorShield

            envs = VectorShield(bare, **policy.shield_options)
        observations, _ = envs.reset(**reset)
        running, states, intervened = np.ones(count, bool), [profile.states(bare)], []
        actions, memory = np.zeros(envs.action_space.shape, envs.action_space.dtype), None
        while running.any():
            # A model of the user's may have a memory with a row for each env.
            rows: Any = running if isinstance(policy, Policy) else slice(None)
            seen = observations[rows] if rows is running else observations, memory, np.zeros(count, bool)
            actions[rows], memory = policy.predict(*seen)
            proposed = actions.copy()
            if policy.masked:
                actions[rows], _ = policy.predict(*seen, action_masks=envs.action_masks()[rows])
            observations, _, terminated, truncated, info = envs.step(actions)
            states.append(np.where(running[:, None], profile.states(bare), states[-1]))
            changed = info.get("intervened", False) | (policy.masked and actions != proposed)
            intervened.append(running & changed)
            collided |= running & (info["cost"] > 0)
            ended = running & (terminated | truncated)
            for name in totals.keys() & info.keys():
                totals[name][ended] = info[name][ended]
            running &= ~ended
    return totals | {"collided": collided}, np.array(states), np.array(intervened)


def _joined(batches: tuple[np.ndarray, ...], mode: Any) -> np.ndarray:
    """Histories (steps, starts, ...) side by side, the shorter ones padded."""
    most = max(map(len, batches))
    padded = [np.pad(it, [(0, most - len(it))] + [(0, 0)] * (it.ndim - 1), mode) for it in batches]
    return np.concatenate(padded, axis=1)


def _known_mean(values: np.ndarray) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
