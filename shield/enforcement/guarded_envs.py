"""Gymnasium wrappers that drive a `LifeCycle`, and pass the env only what its guard lets through."""

import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from handrail.shield.enforcement.life_cycle import UNGUARDED, LifeCycle

_ONLY = np.ones(1, bool)


class _Guarded:
    _life: LifeCycle

    @property
    def penalty(self) -> float:
        """What each intervention takes from the reward. It may be changed between steps."""
        return self._life.penalty

    @penalty.setter
    def penalty(self, penalty: float) -> None:
        self._life.set_penalty(penalty)

    def forget(self) -> None:
        """Make all the given models feasible again, in every env."""
        self._life.forget()


class GuardedEnv(_Guarded, gym.Wrapper):
    """A single env behind a guard."""

    def __init__(self, env: gym.Env, life: LifeCycle) -> None:
        gym.Wrapper.__init__(self, env)
        self.guard, self._life = life.guard, life
        self._interventions, self._report = 0, dict[str, Any]()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        life, standing = self._life, self._life.standing
        life.reset(observation, _ONLY, seed)
        if life.standing is not standing:
            report = life.first_report()
            self._report = {name: it.item() for name, it in report.items() if name != "executed_action"}
            life.warn()
        self._interventions = self._report["episode_interventions"] = 0
        return observation, {**info, **self._report, "executed_action": life.no_action.copy()}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """`LifeCycle.finish` without arrays, which would take longer than a robot's whole step."""
        guard, life = self.guard, self._life
        executed, verdicts = guard.filter(action, life.unchecked)
        try:
            observation, reward, terminated, truncated, info = self.env.step(executed)
        except (ValueError, gym.error.Error) as error:
            _require_five_values(error)
            raise
        usual, verdict = guard.conforms(observation, terminated or truncated), verdicts.item()
        if verdict:
            self._interventions += 1
            self._report["episode_interventions"] = self._interventions
            reward = float(reward) - life.penalties[verdict]
        if not (usual and life.calm) or verdict in UNGUARDED:
            reward = float(reward) + life.review(verdicts, usual).item()
            self._report |= {name: it.item() for name, it in life.standing.items()}
            life.warn()
        info = {**info, **self._report}
        info["executed_action"] = executed
        if verdict:
            info["intervened"], info["reason"] = True, guard.reasons[verdict]
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which discrete actions are allowed now, as MaskablePPO asks."""
        return self._life.masks()[0]

    def feasible(self) -> list[str]:
        """The names of the models that no step has falsified."""
        return self.guard.feasible(0)


class GuardedVectorEnv(_Guarded, VectorWrapper):
    """A vector env behind a guard, in any autoreset mode."""

    def __init__(self, env: VectorEnv, life: LifeCycle) -> None:
        super().__init__(env)
        self.guard, self._life = life.guard, life
        # Some versions of Gymnasium's own vector envs share their `metadata` with one another.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._next_step = AutoresetMode(mode or AutoresetMode.NEXT_STEP) is AutoresetMode.NEXT_STEP
        self._idle: np.ndarray | None = None  # where the next step only resets, if anywhere
        self._every = np.ones(self.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        which = np.array((options or {}).get("reset_mask", self._every), bool)
        observations, info = self.env.reset(seed=seed, options=options)
        self._idle = None if self._idle is None else self._idle & ~which
        self._life.reset(observations, which, seed)
        _add_info(info, self._life.first_report(), which)
        self._life.warn()
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        life, idle = self._life, self._idle
        executed, verdicts = self.guard.filter(actions, life.unchecked)
        try:
            observations, rewards, terminated, truncated, info = self.env.step(executed)
        except (ValueError, gym.error.Error) as error:
            _require_five_values(error)
            raise
        done, finals = np.logical_or(terminated, truncated), info.get("final_obs")
        rewards = life.finish(verdicts, observations, rewards, done, idle, finals)
        self._idle = done if self._next_step and finals is None and np.count_nonzero(done) else None
        if idle is not None:
            life.begin(None, idle)
            executed[idle.nonzero()] = life.no_action
        _add_info(info, report := life.report(executed), self._every.copy())
        if finals is not None:
            _add_info(info.setdefault("final_info", {}), report, done)
            life.begin(None, done)
        life.warn()
        return observations, rewards, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which discrete actions are allowed now: (num_envs, actions)."""
        return self._life.masks()

    def feasible(self) -> list[list[str]]:
        """For each env, the names of the models that no step has falsified."""
        return [self.guard.feasible(i) for i in range(self.num_envs)]


def _require_five_values(error: Exception) -> None:
    """A step of another length fails in whichever wrapper unpacks it first, so only the message shows it."""
    if re.search(r"values to unpack \(expected 5|four or five element", str(error)):
        raise ValueError(
            "the env's step must give five values: (observation, reward, terminated, truncated, info). If it "
            'gives six, as Safety-Gymnasium does with its cost, move that to info["cost"]: in the env\'s own '
            "step, or with Shield(safety_gymnasium.wrappers.SafetyGymnasium2Gymnasium(env), ...)"
        ) from error


def _add_info(info: dict[str, Any], added: dict[str, Any], mask: np.ndarray) -> None:
    for name, values in added.items():
        info[name], info["_" + name] = values, mask
