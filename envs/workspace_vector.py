"""Many robots in copies of one workspace, stepped by one compiled call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handrail.envs.dynamics import Dynamics
from handrail.envs.randomness import new_streams
from handrail.envs.scene import Scene
from handrail.envs.simulator import Simulator
from handrail.envs.view import RENDER_METADATA, View
from handrail.envs.workspace import reset_options


class WorkspaceVectorEnv(VectorEnv):
    """`num_envs` copies of `WorkspaceEnv`. With seed s, copy i behaves as a single env with seed s + i.

    `reset` takes the options `state`, with a row for each env, and `reset_mask`.
    """

    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = 300,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        self.num_envs, self.render_mode = num_envs, render_mode
        self.max_episode_steps = np.inf if max_episode_steps in (None, -1) else max_episode_steps
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self.simulator = Simulator(num_envs, **options)
        self.single_observation_space, self.single_action_space = self.simulator.spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.view = View(self.simulator, render_mode) if render_mode is not None else None
        self.final_state = self.simulator.states.copy()
        """Where the last step took each robot, before a same-step reset."""
        self._ended: np.ndarray | None = None

    @property
    def scene(self) -> Scene:
        return self.simulator.scene

    @property
    def dynamics(self) -> Dynamics:
        return self.simulator.dynamics

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of the states, a row for each env."""
        return self.simulator.states.copy()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = reset_options(options, "state", "reset_mask")
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be booleans of shape ({self.num_envs},)")
        if self._ended is None and not mask.all():
            raise ResetNeeded("the first reset must reset every env")
        which, starts = np.flatnonzero(mask), options.get("state")
        if starts is not None:
            starts = self.simulator.checked_starts(starts, (self.num_envs,))[which]
        self._seed(seed, which)
        self.simulator.reset(which, starts)
        self._ended = np.arange(0) if self._ended is None else np.setdiff1d(self._ended, which)
        if self.view:
            self.view.record()
        return self.simulator.observations(), {}

    def _seed(self, seed: Any, which: np.ndarray) -> None:
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if seeds is not None and len(seeds) != self.num_envs:
            raise ValueError(f"give one seed or {self.num_envs}, not {len(seeds)}")
        given = (
            {}
            if seeds is None
            else {i: seeding.np_random(seeds[i])[0] for i in which if seeds[i] is not None}
        )
        super().reset(seed=None if seeds is None else seeds[0])
        if self._ended is None:
            self.simulator.streams[:] = new_streams(self.np_random, self.num_envs)
        for i, generator in given.items():
            self.simulator.streams[i] = new_streams(generator, 1)[0]

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        simulator, mode, restarting = self.simulator, self.metadata["autoreset_mode"], self._ended
        if restarting is None or (len(restarting) and mode is AutoresetMode.DISABLED):
            raise ResetNeeded("call reset before step")
        rows = simulator.actions.rows(actions, (self.num_envs,))
        streams = simulator.streams[restarting]
        observations = simulator.step(rows)
        if len(restarting):
            simulator.streams[restarting] = streams  # their step is void, and so are its random draws
            observations[restarting] = simulator.reset(restarting)

        episodes = simulator.episodes
        rewards, cost, is_success = (episodes[name].copy() for name in ("reward", "cost", "is_success"))
        terminated = is_success | (cost > 0)
        truncated = episodes["episode_length"] >= self.max_episode_steps
        done = terminated | truncated
        stepped = episodes["episode_length"] > 0
        info = {"cost": cost, "_cost": stepped, "is_success": is_success, "_is_success": stepped}
        self._ended = np.flatnonzero(done)
        if len(self._ended):
            info["episode_cost"], info["_episode_cost"] = cost, done
            for name in ("episode_length", "episode_return", "path_length"):
                info[name], info[f"_{name}"] = episodes[name] * done, done
        self.final_state[:] = simulator.states
        if len(self._ended) and mode is AutoresetMode.SAME_STEP:
            info |= _final(observations, info, done)
            observations[self._ended] = simulator.reset(self._ended)
            self._ended = self._ended[:0]
        if self.view:
            self.view.record(rows)
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        return self.view.frames() if self.render_mode == "rgb_array" and self.view else None

    def close_extras(self, **kwargs: Any) -> None:
        if self.view:
            self.view.close()


def _final(observations: np.ndarray, info: dict[str, Any], done: np.ndarray) -> dict[str, Any]:
    """The entries that Gymnasium's same-step mode adds for the episodes that ended."""
    final_obs = np.full(len(done), None, dtype=object)
    for i in np.flatnonzero(done):
        final_obs[i] = observations[i].copy()
    final_info = {name: done if name.startswith("_") else values for name, values in info.items()}
    return {"final_obs": final_obs, "_final_obs": done, "final_info": final_info, "_final_info": done}
