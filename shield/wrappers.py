"""Justified Speculative Control (Fulton and Platzer, Section III-C) as Gymnasium wrappers."""

import math
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from handrail.envs import WorkspaceEnv, WorkspaceVectorEnv
from handrail.shield.contact.guard import ContactGuard
from handrail.shield.guard import CORRECTIONS, REASONS, Guard
from handrail.shield.transparency import require_transparent, step_owner

_REASONS = np.array(REASONS, dtype=object)


class Shield(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Executes only actions that the controller monitor of a proved model allows.

    `correction` says what runs in place of a rejected action: the nearest allowed one ("project"), the
    fallback ("replace") or a random allowed one ("sample"). `penalty` is taken from the reward each time.
    `info` gains `intervened`, `reason`, `executed_action`, `on_model`, `feasible_models` and
    `episode_interventions`.
    """

    def __init__(self, env: gym.Env, *, penalty: float = 0.0, **options: Any) -> None:
        if isinstance(env, VectorEnv):
            raise ValueError("Shield wraps a single env; use VectorShield for a vector env")
        gym.utils.RecordConstructorArgs.__init__(self, penalty=penalty, **options)
        gym.Wrapper.__init__(self, env)
        self.penalty, self.guard = _checked_penalty(penalty), _guard_for(env, **options)
        self._interventions = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        _seed(self.guard, seed)
        self._interventions = 0
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        executed, verdicts = self.guard.filter(action)
        observation, reward, terminated, truncated, info = self.env.step(executed)
        verdict, on_model = verdicts.item(), self.guard.conforms(observation, terminated or truncated).item()
        if verdict:
            self._interventions += 1
            reward = float(reward) - self.penalty
        info["intervened"] = verdict > 0
        info["reason"] = REASONS[verdict]
        info["executed_action"] = executed
        info["on_model"] = on_model
        info["feasible_models"] = int(on_model)
        info["episode_interventions"] = self._interventions
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which discrete actions are allowed now, as MaskablePPO asks."""
        return self.guard.masks()[0]


class VectorShield(VectorWrapper):
    """`Shield` for a vector env, with the same options. Each entry of `info` has a row for each env."""

    def __init__(self, env: VectorEnv, *, penalty: float = 0.0, **options: Any) -> None:
        if not isinstance(env, VectorEnv):
            raise ValueError("VectorShield wraps a Gymnasium vector env; use Shield for a single env")
        super().__init__(env)
        self.penalty, self.guard = _checked_penalty(penalty), _guard_for(env, **options)
        self._next_step = env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
        self._interventions = np.zeros(self.num_envs, np.int64)
        self._acting = np.ones(self.num_envs, bool)  # false where the next step only resets

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        which = (options or {}).get("reset_mask", slice(None))
        observations, info = self.env.reset(seed=seed, options=options)
        _seed(self.guard, seed)
        self._acting = self._acting.copy()
        self._interventions[which], self._acting[which] = 0, True
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        executed, verdicts = self.guard.filter(actions)
        observations, rewards, terminated, truncated, info = self.env.step(executed)
        acting, done = self._acting, terminated | truncated
        verdicts = verdicts * acting
        intervened, on_model = verdicts > 0, self.guard.conforms(observations, done) | ~acting
        totals = self._interventions + intervened
        self._interventions = totals * ~done
        if self._next_step:
            self._acting = ~done
        added = {
            "intervened": intervened,
            "reason": _REASONS.take(verdicts),
            "executed_action": executed,
            "on_model": on_model,
            "feasible_models": on_model.astype(np.int64),
            "episode_interventions": totals,
        }
        _add_info(info, added, acting)
        if "final_info" in info:
            _add_info(info["final_info"], added, done)
        return observations, rewards - self.penalty * intervened, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which discrete actions are allowed now: (num_envs, actions)."""
        return self.guard.masks()


def _guard_for(
    env: Any, model: str | PathLike[str] | None = None, correction: str = "project", **unknown: Any
) -> Guard:
    if unknown:
        raise ValueError(
            f"unknown option {next(iter(unknown))!r}; the options are model, correction and penalty"
        )
    if correction not in CORRECTIONS:
        raise ValueError(f"unknown correction {correction!r}; use one of {', '.join(CORRECTIONS)}")
    require_transparent(env)
    if step_owner(env.unwrapped) not in (WorkspaceEnv, WorkspaceVectorEnv):
        raise ValueError(f"no model is known for the `step` of {type(env.unwrapped).__name__}")
    return ContactGuard(env.unwrapped, model, correction)


def _checked_penalty(penalty: float) -> float:
    if not isinstance(penalty, int | float | np.number) or not 0 <= penalty < math.inf:
        raise ValueError(
            f"penalty is subtracted from the reward and must be a number from 0 up, not {penalty!r}"
        )
    return float(penalty)


def _seed(guard: Guard, seed: Any) -> None:
    if seed is not None:
        entropy = [int(part) for part in np.ravel(seed) if part is not None]
        guard.seed(np.random.default_rng(entropy).spawn(1)[0])  # apart from the env's own numbers


def _add_info(info: dict[str, Any], added: dict[str, Any], mask: np.ndarray) -> None:
    for name, values in added.items():
        info[name], info["_" + name] = values, mask
