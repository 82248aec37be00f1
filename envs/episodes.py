"""What all of handrail's envs share: seeding, resets and autoresets around a compiled batch simulator."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handrail.envs.runtime.randomness import new_streams

_ONLY = np.arange(1)


def episode_record(**more: str) -> np.dtype:
    """The outcome of an env's last step and the totals of its episode, and then an env's own fields."""
    common = {"reward": "f8", "cost": "f8", "is_success": "?", "episode_length": "i8", "episode_return": "f8"}
    return np.dtype(list((common | more).items()), align=True)


class _Resets:
    simulator: Any
    start_options: tuple[str, ...] = ("state",)  # those of `reset` that say how an episode starts
    ending = "is_success"  # one more entry of `info` that terminates an episode

    def _starts(self, options: dict[str, Any], batch: tuple[int, ...]) -> np.ndarray | None:
        """What the simulator's `reset` takes for these options, with a row for each env."""
        state = options.get("state")
        return None if state is None else self.simulator.checked_starts(state, batch)


class SimulatedEnv(_Resets, gym.Env):
    """A simulator of one.

    A simulator has `states`, random `streams` and `episodes`, an `episode_record` each; its `actions`; and
    `spaces`, `checked_starts`, `reset` and `step`.
    """

    extra_info: str | None = None  # the name of the first of its record's own fields, if `info` has that

    def __init__(self, simulator: Any, view: type, render_mode: str | None) -> None:
        self.simulator, self._rows, self.render_mode = simulator, simulator.actions.rows, render_mode
        self.observation_space, self.action_space = simulator.spaces()
        self.view = view(simulator, render_mode) if render_mode is not None else None
        self._seeded_by: np.random.Generator | None = None

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of the state."""
        return self.simulator.states[0].copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        start = self._starts(_reset_options(options, *self.start_options), ())
        super().reset(seed=seed)
        if self._seeded_by is not self.np_random:
            self._seeded_by = self.np_random
            self.simulator.streams[:] = new_streams(self.np_random, 1)
        observations = self.simulator.reset(_ONLY, start)
        if self.view:
            self.view.record()
        return observations[0], self._info(self.simulator.episodes.item(0))

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        simulator, rows = self.simulator, self._rows(action, ())
        observations = simulator.step(rows)
        info = self._info(episode := simulator.episodes.item(0))
        if self.view:
            self.view.record(rows.copy())
        return observations[0], episode[0], episode[2] or episode[1] > 0 or info[self.ending], False, info

    def _info(self, episode: tuple) -> dict[str, Any]:
        """The time limit is a wrapper's, so any step may be the last. Each has the totals, like a reset."""
        info = {
            "cost": episode[1],
            "is_success": episode[2],
            "episode_cost": episode[1],
            "episode_length": episode[3],
            "episode_return": episode[4],
        }
        if self.extra_info:
            info[self.extra_info] = episode[5]
        return info

    def render(self) -> Any:
        return self.view.frames()[0] if self.render_mode == "rgb_array" and self.view else None

    def close(self) -> None:
        if self.view:
            self.view.screen.close()


class SimulatedVectorEnv(_Resets, VectorEnv):
    """A simulator of many. With seed s, copy i behaves as a single env with seed s + i.

    `reset` takes the options `state`, with a row for each env, and `reset_mask`.
    """

    each_step: tuple[str, ...] = ("cost", "is_success")  # the fields of an episode that go into `info`
    totals: tuple[str, ...] = ("episode_length", "episode_return")  # and those that count when it ends

    def __init__(
        self,
        simulator: Any,
        view: type,
        max_episode_steps: int | None,
        autoreset_mode: AutoresetMode | str,
        render_mode: str | None,
    ) -> None:
        self.simulator, self._rows, self.render_mode = simulator, simulator.actions.rows, render_mode
        self.num_envs = len(simulator.states)
        self.max_episode_steps = np.inf if max_episode_steps in (None, -1) else max_episode_steps
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self.single_observation_space, self.single_action_space = simulator.spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.view = view(simulator, render_mode) if render_mode is not None else None
        self.final_state = simulator.states.copy()
        """Where the last step took each env, before a same-step reset."""
        self.final_cost = np.zeros(self.num_envs)
        self._ended: np.ndarray | None = None
        self._observations = np.zeros(self.observation_space.shape or (), np.float32)

    @property
    def state(self) -> np.ndarray:
        """A float64 copy of the states, a row for each env."""
        return self.simulator.states.copy()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = _reset_options(options, *self.start_options, "reset_mask")
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be booleans of shape ({self.num_envs},)")
        if self._ended is None and not mask.all():
            raise ResetNeeded("the first reset must reset every env")
        which, starts = np.flatnonzero(mask), self._starts(options, (self.num_envs,))
        self._seed(seed, which)
        self._observations[which] = self.simulator.reset(which, None if starts is None else starts[which])
        self._ended = which[:0] if self._ended is None else self._ended[~mask[self._ended]]
        if self.view:
            self.view.record()
        info = self._info(mask.copy())
        self._add_totals(info, mask.copy(), which)
        return self._observations.copy(), info

    def _info(self, present: np.ndarray) -> dict[str, Any]:
        """With `_add_totals`, the same entries at a reset and at every step, with Gymnasium's masks."""
        episodes, info = self.simulator.episodes, {}
        for name in self.each_step:
            info[name], info["_" + name] = episodes[name].copy(), present
        return info

    def _add_totals(self, info: dict[str, Any], ended: np.ndarray, which: np.ndarray) -> None:
        """`which` has the indices at which `ended` is true."""
        info["episode_cost"], info["_episode_cost"] = info["cost"], ended
        for name in self.totals:
            totals = self.simulator.episodes[name]
            info[name], info["_" + name] = np.zeros(len(totals), totals.dtype), ended
            if len(which):
                info[name][which] = totals[which]

    def _seed(self, seed: Any, which: np.ndarray) -> None:
        count = self.num_envs
        seeds: Any = range(seed, seed + count) if isinstance(seed, int | np.integer) else seed
        seeds = [None] * count if seeds is None else seeds
        if len(seeds) != count:
            raise ValueError(f"give one seed or {count}, not {len(seeds)}")
        given = {i: seeding.np_random(seeds[i])[0] for i in which.tolist() if seeds[i] is not None}
        super().reset(seed=seeds[0])
        if self._ended is None:
            self.simulator.streams[:] = new_streams(self.np_random, count)
        for i, generator in given.items():
            self.simulator.streams[i] = new_streams(generator, 1)[0]

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        simulator, mode, restarting = self.simulator, self.metadata["autoreset_mode"], self._ended
        if restarting is None or (len(restarting) and mode is AutoresetMode.DISABLED):
            raise ResetNeeded("call reset before step")
        rows = self._rows(actions, (self.num_envs,))
        streams = simulator.streams[restarting] if len(restarting) else None
        observations = simulator.step(rows)
        if len(restarting):
            simulator.streams[restarting] = streams  # their step is void, and so are its random draws
            observations[restarting] = simulator.reset(restarting)

        episodes = simulator.episodes
        lengths, rewards = episodes["episode_length"].copy(), episodes["reward"].copy()
        info = self._info(lengths.astype(bool))
        terminated = info["is_success"] | info["cost"].astype(bool)
        if self.ending != "is_success":
            terminated |= episodes[self.ending]
        truncated = lengths >= self.max_episode_steps
        done = terminated | truncated
        self._ended = done.nonzero()[0]
        self._add_totals(info, done, self._ended)
        self.final_state[:], self.final_cost = simulator.states, info["cost"]
        if len(self._ended) and mode is AutoresetMode.SAME_STEP:
            info |= _final(observations, info, done)
            observations[self._ended] = simulator.reset(self._ended)
            self._ended = self._ended[:0]
        self._observations[:] = observations
        if self.view:
            self.view.record(rows.copy())
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        return self.view.frames() if self.render_mode == "rgb_array" and self.view else None

    def close_extras(self, **kwargs: Any) -> None:
        if self.view:
            self.view.screen.close()


def checked_count(num_envs: int) -> int:
    if num_envs < 1:
        raise ValueError(f"num_envs must be at least 1, not {num_envs}")
    return num_envs


def _reset_options(options: dict[str, Any] | None, *known: str) -> dict[str, Any]:
    for name in options or ():
        if name not in known:
            raise ValueError(f"unknown reset option {name!r}; the options are {', '.join(known)}")
    return options or {}


def _final(observations: np.ndarray, info: dict[str, Any], done: np.ndarray) -> dict[str, Any]:
    """The entries that Gymnasium's same-step mode adds for the episodes that ended."""
    final_obs = np.full(len(done), None, dtype=object)
    for i in np.flatnonzero(done):
        final_obs[i] = observations[i].copy()
    final_info = {name: done if name.startswith("_") else values for name, values in info.items()}
    return {"final_obs": final_obs, "_final_obs": done, "final_info": final_info, "_final_info": done}
