"""Justified Speculative Control (Fulton and Platzer, Section III-C) as Gymnasium wrappers."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from handrail.envs.checks import magnitude
from handrail.shield.binding.functions import portable
from handrail.shield.guard import EXPERIMENT, REASONS, Guard
from handrail.shield.selection import guard_for

OFF_MODEL = ("guard", "speculate")
_REASONS = np.array(REASONS, dtype=object)
_PENALISED = np.array([0 < verdict != EXPERIMENT for verdict in range(len(REASONS))])
_ONLY = np.ones(1, bool)


class Shield(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Executes only actions that the controller monitor of a proved model allows.

    handrail's envs bring their model. For any other, give `model`, `constants`, `sense`, `control`, `period`
    and `fallback`: see `Binding`. With several models it drops those that a step falsifies.

    - `correction`: what runs in place of a rejected action. The nearest allowed one ("project"), the
      fallback ("replace") or a random allowed one ("sample"). `penalty` is taken from the reward each time.
    - `off_model`: after a step that the model does not explain, go on filtering ("guard") or allow any action
      ("speculate"). A step earns `off_model_reward` for each unit by which it ends nearer to the model than
      the last, and loses as much for ending farther.

    `info` gains `intervened`, `reason`, `executed_action`, `on_model`, `feasible_models` and
    `episode_interventions`; with a bound model also `in_invariant` and `proved`, at reset too; and with
    several models `model_source`.
    """

    def __init__(
        self,
        env: gym.Env,
        *,
        penalty: float = 0.0,
        off_model: str = "guard",
        off_model_reward: float = 0.0,
        **options: Any,
    ) -> None:
        if isinstance(env, VectorEnv):
            raise ValueError("Shield wraps a single env; use VectorShield for a vector env")
        options = {name: portable(value) for name, value in options.items()}
        gym.utils.RecordConstructorArgs.__init__(
            self, penalty=penalty, off_model=off_model, off_model_reward=off_model_reward, **options
        )
        gym.Wrapper.__init__(self, env)
        self.penalty = magnitude("penalty", penalty)
        self._mismatch = _Mismatch(1, off_model, off_model_reward)
        self.guard = guard_for(env, **options)
        self._interventions = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        _seed(self.guard, seed)
        self._interventions = 0
        self._mismatch.forget(_ONLY)
        found = self.guard.begin(observation, _ONLY)
        return observation, info | {name: values.item() for name, values in found.items()}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        guard, mismatch = self.guard, self._mismatch
        executed, verdicts = guard.filter(action, mismatch.unchecked)
        observation, reward, terminated, truncated, info = self.env.step(executed)
        fits = guard.conforms(observation, terminated or truncated)
        verdict, on_model = verdicts.item(), fits.item()
        if verdict:
            self._interventions += 1
            reward = float(reward) - self.penalty * (verdict != EXPERIMENT)
        if mismatch.matters:
            reward = float(reward) + mismatch.follow(guard, fits).item()
        info = {
            **info,
            "intervened": verdict > 0,
            "reason": REASONS[verdict],
            "executed_action": executed,
            "on_model": on_model,
            "feasible_models": int(on_model),
            "episode_interventions": self._interventions,
        }
        if guard.senses:
            for name, values in guard.findings().items():
                info[name] = values.item()
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which discrete actions are allowed now, as MaskablePPO asks."""
        return self._mismatch.widened(self.guard.masks())[0]

    def feasible(self) -> list[str]:
        """The names of the models that no step has falsified."""
        return _feasible_set(self.guard).of(0)

    def forget(self) -> None:
        """Make all the given models feasible again."""
        self.guard.forget(_ONLY)
        self._mismatch.forget(_ONLY)


class VectorShield(VectorWrapper):
    """`Shield` for a vector env, with the same options. Each entry of `info` has a row for each env."""

    def __init__(
        self,
        env: VectorEnv,
        *,
        penalty: float = 0.0,
        off_model: str = "guard",
        off_model_reward: float = 0.0,
        **options: Any,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise ValueError("VectorShield wraps a Gymnasium vector env; use Shield for a single env")
        super().__init__(env)
        self.penalty = magnitude("penalty", penalty)
        self._mismatch = _Mismatch(self.num_envs, off_model, off_model_reward)
        self.guard = guard_for(env, **{name: portable(value) for name, value in options.items()})
        # Some versions of Gymnasium's own vector envs share their `metadata` with one another.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._next_step = AutoresetMode(mode or AutoresetMode.NEXT_STEP) is AutoresetMode.NEXT_STEP
        self._interventions = np.zeros(self.num_envs, np.int64)
        self._acting = np.ones(self.num_envs, bool)  # false where the next step only resets

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        which = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = self.env.reset(seed=seed, options=options)
        _seed(self.guard, seed)
        which = np.array(which)
        self._acting = self._acting | which
        self._interventions[which] = 0
        self._mismatch.forget(which)
        _add_info(info, self.guard.begin(observations, which), which)
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        guard, mismatch, acting = self.guard, self._mismatch, self._acting
        executed, verdicts = guard.filter(actions, self._unchecked())
        observations, rewards, terminated, truncated, info = self.env.step(executed)
        done, verdicts = terminated | truncated, verdicts * acting
        intervened = verdicts > 0
        on_model = guard.conforms(observations, done, info.get("final_obs")) | ~acting
        rewards = rewards - self.penalty * _PENALISED.take(verdicts)
        if mismatch.matters:
            rewards += mismatch.follow(guard, on_model)
            mismatch.forget(done)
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
        if guard.senses:
            if not acting.all():
                guard.begin(observations, ~acting)
            added |= (found := guard.findings())
            _add_info(info, found, np.ones_like(acting))
        if "final_info" in info:
            _add_info(info["final_info"], added, done)
        return observations, rewards, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which discrete actions are allowed now: (num_envs, actions)."""
        return self._mismatch.widened(self.guard.masks())

    def feasible(self) -> list[list[str]]:
        """For each env, the names of the models that no step has falsified."""
        return [_feasible_set(self.guard).of(i) for i in range(self.num_envs)]

    def forget(self) -> None:
        """Make all the given models feasible again, in every env."""
        every = np.ones(self.num_envs, bool)
        self.guard.forget(every)
        self._mismatch.forget(every)

    def _unchecked(self) -> np.ndarray | None:
        """Where any action will do: off the model when speculating, and where the env will ignore it."""
        speculating = self._mismatch.unchecked
        if not (self._next_step and self.guard.senses):
            return speculating
        return ~self._acting if speculating is None else speculating | ~self._acting


class _Mismatch:
    """What follows a step off the model: lines 5 to 8 of the JSC listing, and the reward of Section III-D."""

    def __init__(self, count: int, off_model: str, weight: float) -> None:
        if off_model not in OFF_MODEL:
            raise ValueError(f"unknown off_model {off_model!r}; use one of {', '.join(OFF_MODEL)}")
        self._weight = magnitude("off_model_reward", weight)
        self._distances = np.zeros(count)
        self.unchecked = np.zeros(count, bool) if off_model == "speculate" else None
        self.matters = off_model == "speculate" or self._weight > 0

    def forget(self, which: np.ndarray) -> None:
        self._distances[which] = 0.0
        if self.unchecked is not None:
            self.unchecked[which] = False

    def follow(self, guard: Guard, on_model: np.ndarray) -> np.ndarray:
        """Take in the model monitor's verdicts on a step, and return that step's off-model rewards.

        Leaving the model costs what returning earns. Otherwise an agent learns to wait for faults.
        """
        rewards = np.zeros(len(on_model))
        if self._weight:
            distances, which = rewards.copy(), np.flatnonzero(~on_model)
            if len(which):
                distances[which] = np.maximum(-guard.margins(which), 0)
            distances = np.where(np.isfinite(distances), distances, self._distances)
            rewards, self._distances = self._weight * (self._distances - distances), distances
        if self.unchecked is not None:
            np.logical_not(on_model, out=self.unchecked)
        return rewards

    def widened(self, masks: np.ndarray) -> np.ndarray:
        return masks if self.unchecked is None else masks | self.unchecked[:, None]


def _feasible_set(guard: Guard) -> Any:
    if guard.feasible is None:
        raise ValueError("this shield does not falsify models: give it several, and a memory")
    return guard.feasible


def _seed(guard: Guard, seed: Any) -> None:
    if seed is not None:
        entropy = [int(part) for part in np.ravel(seed) if part is not None]
        guard.seed(np.random.default_rng(entropy).spawn(1)[0])  # apart from the env's own numbers


def _add_info(info: dict[str, Any], added: dict[str, Any], mask: np.ndarray) -> None:
    for name, values in added.items():
        info[name], info["_" + name] = values, mask
