"""Sound boxes around what a policy sees, does and reaches from a box of poses (the paper's Φ and F)."""

import math

import numpy as np

from handrail.agents.policy import Policy
from handrail.envs.dynamics import Dynamics
from handrail.envs.geometry import TAU
from handrail.envs.observation import Encoding

Box = tuple[np.ndarray, np.ndarray]
ROUNDING = 2.0**-48  # relative; well above the few float64 roundings in each formula here


def observation_bounds(encoding: Encoding, low: np.ndarray, high: np.ndarray) -> Box:
    """Bounds (n, 4) on the observation, before it is rounded to float32, over boxes of poses (n, 3)."""
    centre, half = np.reshape(encoding, (2, 2))
    ends = (low[:, :2] - centre) / half, (high[:, :2] - centre) / half
    cos_low, cos_high = _cosine_bounds(low[:, 2], high[:, 2])
    sin_low, sin_high = _cosine_bounds(low[:, 2] - math.pi / 2, high[:, 2] - math.pi / 2)
    least, most = (
        np.column_stack([np.minimum(*ends), cos_low, sin_low]),
        np.column_stack([np.maximum(*ends), cos_high, sin_high]),
    )
    return np.clip(least - ROUNDING, -1, 1), np.clip(most + ROUNDING, -1, 1)


def _cosine_bounds(low: np.ndarray, high: np.ndarray) -> Box:
    holds_peak = np.ceil(low / TAU) <= high / TAU
    holds_trough = np.ceil(low / TAU - 0.5) <= high / TAU - 0.5
    ends = np.cos(low), np.cos(high)
    return np.where(holds_trough, -1, np.minimum(*ends)), np.where(holds_peak, 1, np.maximum(*ends))


def step_bounds(dynamics: Dynamics, action_low: np.ndarray, action_high: np.ndarray) -> Box:
    """Bounds (n, 3) on the change of pose for boxes of actions, with clipping, disturbance and drift."""
    low, high = (np.clip(action, -1, 1) * dynamics.max_step for action in (action_low, action_high))
    error = ROUNDING * (2 * np.array(dynamics.max_step) + np.abs(dynamics.drift))
    return (
        low - dynamics.disturbance * np.abs(low) + dynamics.drift - error,
        high + dynamics.disturbance * np.abs(high) + dynamics.drift + error,
    )


def policy_steps(policy: Policy, low: np.ndarray, high: np.ndarray, method: str = "affine") -> Box:
    """Bounds on the step that the policy takes from any pose of each box."""
    actions = policy.network.bounds(*observation_bounds(policy.encoding, low, high), method)
    return step_bounds(policy.dynamics, *actions)


def reach_sets(policy: Policy, low: np.ndarray, high: np.ndarray, method: str = "affine") -> Box:
    """Boxes that hold the pose after one step from each box. Their θ is not wrapped into [0, 2π)."""
    step_low, step_high = policy_steps(policy, low, high, method)
    return np.nextafter(low + step_low, -np.inf), np.nextafter(high + step_high, np.inf)
