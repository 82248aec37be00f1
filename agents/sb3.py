"""Presents a Gymnasium vector env to Stable-Baselines3."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

_ARRAYS = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
_REFUSED = {  # by name, as the second cannot be imported without an optional package
    "NormalizeObservation": "cannot restart one env alone; use SB3's VecNormalize(as_sb3(envs))",
    "ArrayConversion": "gives SB3 other arrays than NumPy's; leave it out",
}


def as_sb3(envs: VectorEnv) -> VecEnv:
    """`envs` with SB3's conventions: an episode restarts in the step that ends it, and that step's info
    holds `terminal_observation`, `TimeLimit.truncated` and the `episode` totals."""
    return _Adapter(envs)


class _Adapter(VecEnv):
    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError(f"as_sb3 takes a Gymnasium vector env; SB3 takes {type(envs).__name__} as it is")
        self.envs = envs
        base = envs.unwrapped
        # Some versions of Gymnasium's own vector envs share their `metadata` with one another.
        mode = getattr(base, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
        self._same_step = AutoresetMode(mode or AutoresetMode.NEXT_STEP) is AutoresetMode.SAME_STEP
        resets_some = isinstance(base, SyncVectorEnv | AsyncVectorEnv) or base.__module__.startswith(
            "handrail."
        )
        if not (self._same_step or resets_some):
            raise ValueError(
                f"{type(base).__name__} cannot reset one env alone; use vectorization_mode='sync'"
            )
        for layer in self._layers():
            for name in _REFUSED.keys() & {kind.__name__ for kind in type(layer).__mro__}:
                raise ValueError(f"the vector wrapper {type(layer).__name__} {_REFUSED[name]}")
        space = envs.single_observation_space
        parts: Any = space.spaces if isinstance(space, spaces.Dict | spaces.Tuple) else [space]
        if not all(isinstance(it, _ARRAYS) for it in (parts.values() if isinstance(parts, dict) else parts)):
            raise ValueError(f"SB3 takes arrays, or one Dict or Tuple of them, as observations; not {space}")
        self._foreign = [it for it in self._layers()[:-1] if not type(it).__module__.startswith("handrail.")]
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._alone = self.num_envs == 1 and isinstance(space, spaces.Box)
        self._step = envs.step
        if self._alone and type(envs) is SyncVectorEnv:
            self._step, self._same_step = partial(_step_as_batch, envs.envs[0]), False

    def reset(self) -> VecEnvObs:
        if any(self._options):
            raise ValueError("set_options is not supported; pass options to the vector env's own reset")
        observations, _ = self.envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._returns[:], self._lengths[:] = 0, 0
        return _each(np.array, observations)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self._step(self._actions)
        if self._alone and not (terminated[0] or truncated[0]):  # for one env, arrays cost more than its step
            self._returns[0] = self._returns.item() + float(rewards[0])
            self._lengths[0] = self._lengths.item() + 1
            row = info[0] if isinstance(info, list) else _only_row(info)
            row["TimeLimit.truncated"] = False
            return np.array(observations), np.array(rewards, np.float32), np.zeros(1, bool), [row]
        observations = _each(np.array, observations)  # SB3 keeps them, and an env may reuse its own
        rewards, terminated, truncated = np.array(rewards), np.asarray(terminated), np.asarray(truncated)
        dones = terminated | truncated
        self._returns += rewards
        self._lengths += 1
        infos = info if isinstance(info, list) else _rows(info, np.arange(self.num_envs))
        for row, timed_out in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            row["TimeLimit.truncated"] = timed_out
        for i in np.flatnonzero(dones).tolist():
            infos[i] |= infos[i].pop("final_info", {})
            last = infos[i].pop("final_obs") if self._same_step else _each(itemgetter(i), observations)
            infos[i]["terminal_observation"] = _each(np.array, last)
            infos[i].setdefault("episode", {"r": float(self._returns[i]), "l": int(self._lengths[i])})
            self._returns[i], self._lengths[i] = 0, 0
        if dones.any() and not self._same_step:
            _each(lambda old, new: old.__setitem__(dones, new[dones]), observations, self._restart(dones))
        elif dones.any():
            for layer in self._foreign:
                if isinstance(layer, RecordEpisodeStatistics):  # in Gymnasium 1.2 it would skip the next step
                    layer.episode_returns[dones], layer.episode_lengths[dones] = 0, 0
                    layer.prev_dones = np.zeros_like(dones)
        return observations, rewards.astype(np.float32), dones, infos

    def _restart(self, dones: np.ndarray) -> Any:
        """Reset only these envs. Many wrappers clear their rows of all envs, so the others' are put back."""
        before = [
            (layer, name, rows.copy())
            for layer in self._foreign
            for name, rows in vars(layer).items()
            if isinstance(rows, np.ndarray) and rows.shape[:1] == dones.shape and rows.flags.writeable
        ]
        observations, _ = self.envs.reset(options={"reset_mask": dones.copy()})
        for layer, name, rows in before:
            if np.shape(getattr(layer, name)) == rows.shape:
                getattr(layer, name)[~dones] = rows[~dones]
        return observations

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Any:
        return self.envs.render()

    def has_attr(self, attr_name: str) -> bool:
        if self._is_inner(attr_name):
            return all(self._call("has_wrapper_attr", None, attr_name))
        return hasattr(self._owner(attr_name), attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if self._is_inner(attr_name) and self.has_attr(attr_name):
            values = self._call("get_wrapper_attr", None, attr_name)
            return [values[i] for i in self._get_indices(indices)]
        return [getattr(self._owner(attr_name), attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if self._is_inner(attr_name):
            self._call("set_wrapper_attr", indices, attr_name, value)
        elif indices is None:
            setattr(self._owner(attr_name), attr_name, value)
        else:
            raise ValueError(f"the envs share {attr_name!r}, so it cannot be set for only some")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of the vector env that returns a row for each env, such as `action_masks`."""
        if self._is_inner(method_name) and self.has_attr(method_name):  # a missing one would end a worker
            return self._call(method_name, indices, *args, **kwargs)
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

    def _is_inner(self, name: str) -> bool:
        """Whether the vector env is made of single envs, and the name is none of its own."""
        made_of_singles = isinstance(self.envs.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        return made_of_singles and not hasattr(self._owner(name), name)

    def _call(self, name: str, indices: VecEnvIndices, /, *args: Any, **kwargs: Any) -> list[Any]:
        base: Any = self.envs.unwrapped
        if isinstance(base, SyncVectorEnv):
            return [base.envs[i].get_wrapper_attr(name)(*args, **kwargs) for i in self._get_indices(indices)]
        if list(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError(f"an AsyncVectorEnv calls {name} on all of its envs, so give no indices")
        return list(base.call(name, *args, **kwargs))

    def _owner(self, name: str) -> Any:
        return next((layer for layer in self._layers() if hasattr(layer, name)), self.envs)


def _step_as_batch(env: Any, actions: np.ndarray) -> tuple[Any, ...]:
    observation, reward, terminated, truncated, info = env.step(actions[0])
    observations = np.asarray(observation, env.observation_space.dtype)[None]
    return observations, [float(reward)], [bool(terminated)], [bool(truncated)], [dict(info)]


def _only_row(info: dict[str, Any]) -> dict[str, Any]:
    """`_rows` for one env."""
    row, mask, held = {}, None, True
    for name, mask_name in _with_masks(tuple(info)):
        if (own := info.get(mask_name)) is not mask:  # many entries share a mask
            mask, held = own, own is None or own[0]
        if held:
            if type(values := info[name]) is np.ndarray:
                row[name] = values.item() if values.ndim == 1 else values[0] if values.ndim else values
            elif isinstance(values, dict):
                row[name] = _only_row(values)
            else:
                row[name] = (
                    values[0] if isinstance(values, list) or getattr(values, "shape", None) else values
                )
    return row


@lru_cache(maxsize=64)
def _with_masks(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, f"_{name}") for name in names if name[:1] != "_"]


def _each(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function to the arrays of observations, which may be dicts or tuples of them."""
    if isinstance(first, dict):
        return {key: function(it, *(other[key] for other in others)) for key, it in first.items()}
    return tuple(map(function, first, *others)) if isinstance(first, tuple) else function(first, *others)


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
        column = _rows(values, indices) if isinstance(values, dict) else _entries(values, indices)
        for row, value in zip(holders, column, strict=True):
            row[name] = value
    return rows


def _entries(values: Any, indices: np.ndarray) -> Any:
    """A wrapper may add one value for all envs, or a list."""
    if isinstance(values, np.ndarray) and values.ndim:
        return values[indices].tolist() if values.ndim == 1 else values[indices]
    return [values[i] if isinstance(values, list) else values for i in indices]
