"""Many cars, stepped by one compiled call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handrail.envs.car_simulator import CarSettings, CarSimulator
from handrail.envs.car_view import CAR_METADATA, CarView
from handrail.envs.randomness import new_streams
from handrail.envs.workspace import reset_options
from handrail.envs.workspace_vector import _final


class CarVectorEnv(VectorEnv):
    """`num_envs` copies of `CarEnv`. With seed s, copy i behaves as a single env with seed s + i.

    `reset` takes the options `state`, of shape (num_envs, 3), and `reset_mask`.
    """

    metadata = {**CAR_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = 100,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        self.num_envs, self.render_mode = num_envs, render_mode
        self.max_episode_steps = np.inf if max_episode_steps in (None, -1) else max_episode_steps
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self.simulator = CarSimulator(num_envs, **options)
        self.single_observation_space, self.single_action_space = self.simulator.spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.view = CarView(self.simulator, render_mode) if render_mode is not None else None
        self._ended: np.ndarray | None = None

    @property
    def settings(self) -> CarSettings:
        return self.simulator.settings

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of the states (num_envs, 3)."""
        return self.simulator.states.copy()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options, count = reset_options(options, "state", "reset_mask"), self.num_envs
        mask = np.asarray(options.get("reset_mask", np.ones(count, bool)))
        if mask.shape != (count,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be booleans of shape ({count},)")
        if self._ended is None and not mask.all():
            raise ResetNeeded("the first reset must reset every env")
        which, starts = np.flatnonzero(mask), options.get("state")
        if starts is not None:
            starts = self.simulator.checked_starts(starts, (count,))[which]
        seeds: Any = range(seed, seed + count) if isinstance(seed, int | np.integer) else seed
        seeds = [None] * count if seeds is None else seeds
        if len(seeds) != count:
            raise ValueError(f"give one seed or {count}, not {len(seeds)}")
        generators = {i: seeding.np_random(seeds[i])[0] for i in which.tolist() if seeds[i] is not None}
        super().reset(seed=seeds[0])
        if self._ended is None:
            self.simulator.streams[:] = new_streams(self.np_random, count)
        for i, generator in generators.items():
            self.simulator.streams[i] = new_streams(generator, 1)[0]
        self.simulator.reset(which, starts)
        self._ended = which[:0] if self._ended is None else self._ended[~mask[self._ended]]
        if self.view:
            self.view.record()
        return self.simulator.observations(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        simulator, mode, restarting = self.simulator, self.metadata["autoreset_mode"], self._ended
        if restarting is None or (len(restarting) and mode is AutoresetMode.DISABLED):
            raise ResetNeeded("call reset before step")
        pedals = simulator.pedals(actions, (self.num_envs,))
        streams = simulator.streams[restarting]
        observations = simulator.step(pedals)
        if len(restarting):
            simulator.streams[restarting] = streams  # their step is void, and so are its random draws
            observations[restarting] = simulator.reset(restarting)

        episodes, info = simulator.episodes, dict[str, Any]()
        stepped, rewards = episodes["episode_length"] > 0, episodes["reward"].copy()
        for name in ("cost", "is_success", "fault"):
            info[name], info[f"_{name}"] = episodes[name].copy(), stepped
        terminated = info["is_success"] | (info["cost"] > 0)
        truncated = episodes["episode_length"] >= self.max_episode_steps
        done = terminated | truncated
        self._ended = np.flatnonzero(done)
        if len(self._ended):
            info["episode_cost"], info["_episode_cost"] = info["cost"], done
            for name in ("episode_length", "episode_return"):
                info[name], info[f"_{name}"] = episodes[name] * done, done
            if mode is AutoresetMode.SAME_STEP:
                info |= _final(observations, info, done)
                observations[self._ended] = simulator.reset(self._ended)
                self._ended = self._ended[:0]
        if self.view:
            self.view.record(pedals)
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        return self.view.frames() if self.render_mode == "rgb_array" and self.view else None

    def close_extras(self, **kwargs: Any) -> None:
        if self.view:
            self.view.screen.close()
