"""Bounds on the step that a policy takes from a cell. No other part of a proof knows the dynamics.

A batch of affine forms is an array (cells, components, symbols + 2) of rows (centre, *slopes, remainder).
A cell has a symbol for each component of the state, and a step's forms are in the same symbols.
"""

import math
from functools import lru_cache

import numpy as np

from handrail.agents.certificates.forms import cos_and_sin, form_at, scaled, shifted
from handrail.agents.networks import Clip, Network
from handrail.agents.policy import Policy
from handrail.envs.compiled import entry
from handrail.envs.dynamics import Dynamics
from handrail.envs.observation import Encoding

MOST_STEPS = 1000


def require_supported(dynamics: Dynamics) -> None:
    if dynamics.name != "holonomic":
        raise ValueError(f"certificates are for holonomic dynamics, not {dynamics.name}")


def rounding_margin(policy: Policy) -> float:
    """At least `World.touch`, and 256 roundings of any coordinate that `MOST_STEPS` steps can reach."""
    reach = (
        max(map(abs, policy.scene.bounds)) + policy.scene.world().radius + MOST_STEPS * farthest_move(policy)
    )
    return max(policy.scene.world().touch, 256 * math.ulp(reach))


def farthest_move(policy: Policy) -> float:
    """The farthest that any action moves a point of the robot in a step, in metres."""
    moves = policy.dynamics
    turn = moves.limits[2] * (1 + moves.disturbance) + abs(moves.drift[2])
    return moves.travel + policy.scene.world().radius * turn


def cell_forms(low: np.ndarray, high: np.ndarray, margin: float) -> np.ndarray:
    """The states in boxes (n, d), widened by `margin`."""
    cells, dimensions = low.shape
    forms = np.zeros((cells, dimensions, dimensions + 2))
    forms[:, :, 0] = (low + high) / 2
    forms[:, range(dimensions), range(1, dimensions + 1)] = (high - low) / 2 + margin
    return forms


def step_forms(policy: Policy, states: np.ndarray, margin: float) -> np.ndarray:
    """The change of state in one step of the env, from any state within `margin` of these.

    It holds for every float32 run of the network and every disturbance, both for the line that the env
    sweeps and for the rounded state that it ends in. It is not finite if the network may give NaN.
    """
    require_supported(policy.dynamics)
    seen = _observation_forms(policy.encoding, states, margin)
    action = _with_clipping(policy.network).affine_bounds(seen[..., 0], seen[..., 1:-1], seen[..., -1])
    steps = np.dstack([action.centre, action.slopes, action.remainder])
    # Where an output saturates, its plain range is the tighter bound.
    radius = (action.high - action.low) / 2
    flat = radius < action.remainder
    steps[flat] = 0.0
    steps[flat, 0], steps[flat, -1] = action.low[flat] + radius[flat], radius[flat]

    moves = policy.dynamics
    if moves.disturbance:
        steps[..., -1] += moves.disturbance * np.maximum(-action.low, action.high)
    steps *= np.array(moves.max_step)[:, None]
    steps[..., 0] += moves.drift
    steps[..., -1] += margin
    return steps


@lru_cache(maxsize=4)
def _with_clipping(network: Network) -> Network:
    """The env clips the observed position, and the action."""
    limits = np.array([1, 1, np.inf, np.inf])
    return Network([Clip(-limits, limits), *network.layers, Clip(np.array(-1), np.array(1))])


@entry(nogil=True)
def _observation_forms(encoding: Encoding, states: np.ndarray, margin: float) -> np.ndarray:
    """Before clipping and rounding to float32, both of which the network's bounds cover."""
    seen = np.zeros((len(states), 4, states.shape[2]))
    for i in range(len(states)):
        x = scaled(1 / encoding.half_width, shifted(form_at(states, i, 0), -encoding.centre_x, 2 * margin))
        y = scaled(1 / encoding.half_height, shifted(form_at(states, i, 1), -encoding.centre_y, 2 * margin))
        cos, sin = cos_and_sin(shifted(form_at(states, i, 2), 0.0, 2 * margin))
        for k, form in enumerate((x, y, cos, sin)):
            row = seen[i, k]
            row[0], row[1], row[2], row[3] = form.centre, form.by_x, form.by_y, form.by_heading
            row[-1] = form.remainder + 2.0**-40 * (1 + abs(form.centre))
    return seen
