"""Presents a Gymnasium vector env to Stable-Baselines3."""

from itertools import compress
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn


def as_sb3(envs: VectorEnv) -> VecEnv:
    """`envs` with SB3's conventions: an episode restarts in the step that ends it, and that step's info
    holds `terminal_observation`, `TimeLimit.truncated` and the `episode` totals."""
    return _Adapter(envs)


class _Adapter(VecEnv):
    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError(f"as_sb3 takes a Gymnasium vector env; SB3 takes {type(envs).__name__} as it is")
        self.envs = envs
        self._same_step = envs.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
        base = envs.unwrapped
        resets_some = isinstance(base, SyncVectorEnv | AsyncVectorEnv) or base.__module__.startswith(
            "handrail."
        )
        if not (self._same_step or resets_some):
            raise ValueError(
                f"{type(base).__name__} cannot reset one env alone; use vectorization_mode='sync'"
            )
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)

    def reset(self) -> np.ndarray:
        if any(self._options):
            raise ValueError("set_options is not supported; pass options to the vector env's own reset")
        observations, _ = self.envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._returns[:], self._lengths[:] = 0, 0
        return observations.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        observations = observations.copy()  # SB3 keeps them over the next step, and an env may reuse its own
        dones = terminated | truncated
        self._returns += rewards
        self._lengths += 1
        infos = info if isinstance(info, list) else _rows(info, np.arange(self.num_envs))
        for row, timed_out in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            row["TimeLimit.truncated"] = timed_out
        for i in np.flatnonzero(dones).tolist():
            infos[i] |= infos[i].pop("final_info", {})
            infos[i]["terminal_observation"] = np.copy(infos[i].pop("final_obs", observations[i]))
            infos[i].setdefault("episode", {"r": float(self._returns[i]), "l": int(self._lengths[i])})
            self._returns[i], self._lengths[i] = 0, 0
        if dones.any() and not self._same_step:
            restarted, _ = self.envs.reset(options={"reset_mask": dones})
            observations[dones] = restarted[dones]
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Any:
        return self.envs.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if singles := self._singles(attr_name, indices):
            return [env.get_wrapper_attr(attr_name) for env in singles]
        return [getattr(self._owner(attr_name), attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if singles := self._singles(attr_name, indices):
            for env in singles:
                env.set_wrapper_attr(attr_name, value)
        elif indices is None:
            setattr(self._owner(attr_name), attr_name, value)
        else:
            raise ValueError(f"the envs share {attr_name!r}, so it cannot be set for only some")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of the vector env that returns a row for each env, such as `action_masks`."""
        if singles := self._singles(method_name, indices):
            return [env.get_wrapper_attr(method_name)(*args, **kwargs) for env in singles]
        results = getattr(self._owner(method_name), method_name)(*args, **kwargs)
        return [None if results is None else results[i] for i in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [
            any(isinstance(layer, wrapper_class) for layer in self._layers())
            for _ in self._get_indices(indices)
        ]

    def _layers(self) -> list[Any]:
        layers: list[Any] = [self.envs]
        while layers[-1] is not self.envs.unwrapped:
            layers.append(layers[-1].env)
        return layers

    def _singles(self, name: str, indices: VecEnvIndices) -> list[Any]:
        """The envs inside a `SyncVectorEnv`, if the name is none of the vector env's own."""
        base = self.envs.unwrapped
        if not isinstance(base, SyncVectorEnv) or hasattr(self._owner(name), name):
            return []
        return [base.envs[i] for i in self._get_indices(indices)]

    def _owner(self, name: str) -> Any:
        return next((layer for layer in self._layers() if hasattr(layer, name)), self.envs)


def _rows(info: dict[str, Any], which: np.ndarray) -> list[dict[str, Any]]:
    """Gymnasium's dict of arrays and masks, as a dict for each of the envs with these indices."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(which))]
    masked: dict[int, tuple[np.ndarray, list[dict[str, Any]]]] = {id(None): (which, rows)}
    for name, values in info.items():
        if name.startswith("_"):
            continue
        mask = info.get("_" + name)
        if mask is not None and id(mask) not in masked:  # many entries share a mask
            held = mask[which]
            masked[id(mask)] = which[held], list(compress(rows, held.tolist()))
        indices, holders = masked[id(mask)]
        column = _rows(values, indices) if isinstance(values, dict) else _entries(values[indices])
        for row, value in zip(holders, column, strict=True):
            row[name] = value
    return rows


def _entries(values: np.ndarray) -> Any:
    return values.tolist() if values.ndim == 1 else values
