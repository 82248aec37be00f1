"""Small envs with models of their own, as a user would write them."""

import gymnasium as gym
import numpy as np

from handrail.shield.logic import parse_models


def model(constants, variables, problem):
    definitions = f"Definitions Real {constants}; End." if constants else ""
    text = f"{definitions} ProgramVariables Real {variables}; End. Problem {problem} End."
    return parse_models(f'ArchiveEntry "test" {text} End.')[0]


def tank_model(guard="f <= (m - l)/ep"):
    round_ = f"f := *; ?(-1 <= f & {guard}); c := 0; {{l' = f, c' = 1 & l >= 0 & c <= ep}}"
    return model("m, ep", "l, f, c", f"0 <= l & l <= m & ep > 0 -> [{{{round_}}}*@invariant(l <= m)] l <= m")


class Tank(gym.Env):
    """Holds 10, and cannot be emptied below 0. It does not clip its action."""

    def __init__(self, gain=1.0, start=9.0, offset=0.0):
        self.gain, self.start, self.offset = gain, start, offset
        self.observation_space = gym.spaces.Box(offset, offset + 20, (1,))
        self.action_space = gym.spaces.Box(-1, 3, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = (options or {}).get("level", self.start)
        return np.array([self.level + self.offset], np.float32), {}

    def step(self, action):
        self.level = max(self.level + self.gain * float(action[0]) * 0.5, 0.0)
        return np.array([self.level + self.offset], np.float32), 1.0, False, False, {}


TANK = {
    "model": tank_model(),
    "constants": {"m": 10, "ep": 0.5},
    "sense": lambda obs: {"l": obs[0]},
    "control": lambda action: {"f": action[0]},
    "period": 0.5,
    "fallback": [0.0],
}
PUMP = model(
    "m, ep, lo, hi, least",
    "l, f, k, c",
    "l <= m & ep > 0 & 0 < lo & lo <= hi -> [{f := *; ?(least <= f & (f <= 0 | hi*f*ep <= m - l));"
    "k := *; ?(lo <= k & k <= hi); c := 0; {l' = k*f, c' = 1 & c <= ep}}*@invariant(l <= m)] l <= m",
)
