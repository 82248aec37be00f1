"""How a step changes with the action. Training follows these slopes, so f needs no derivative."""

import numpy as np

from handrail.envs import CustomDynamics, Dynamics

NUDGE = 1e-5


def action_slopes(dynamics: Dynamics, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The slopes (n, d, m) of the change of state in the action, by differences."""
    if isinstance(dynamics, CustomDynamics):
        nudges = np.where(actions > 0, -NUDGE, NUDGE)
    else:  # ours are affine in the action, so any difference is exact
        actions, nudges = np.zeros(actions.shape), np.ones(actions.shape)
    start = dynamics.change(states, actions)
    ends = [dynamics.change(states, actions + nudges * axis) - start for axis in np.eye(actions.shape[1])]
    return np.stack(ends, axis=2) / nudges[:, None]
