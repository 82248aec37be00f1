"""Justified Speculative Control's choice among a robot's actions: a search proposes, and a judge decides."""

from collections.abc import Callable
from typing import Any

import numpy as np

from handrail.envs.geometry.poses import Step, action_of, clipped
from handrail.envs.runtime.compiled import kernel
from handrail.shield.enforcement.guard import ALLOWED, NO_SAFE_ACTION, UNSAFE_ACTION

Check = Callable[..., bool]
"""A compiled monitor."""
NONE_LEFT = -1
"""A search numbers its tries from 1, and gives this when it is done."""


@kernel
def justified(judge: Any, search: Any, proposed: Step, scratch: np.ndarray) -> tuple[Step, int]:
    """The proposal if `judge.permits` it; or else the last of the search's tries that it permits; or else
    `judge.fallback`. And the verdict."""
    best, verdict, action, turn = judge.fallback, NO_SAFE_ACTION, proposed, np.int64(0)
    while True:
        passed = judge.permits(action)
        if passed and not turn:
            return action, ALLOWED
        if passed:
            best, verdict = action, UNSAFE_ACTION
        if turn == NONE_LEFT:
            return best, verdict
        turn = search.next_turn(judge, proposed, turn, passed, scratch)
        if turn != NONE_LEFT:
            action = judge.as_executed(search.next_try(judge, proposed, action, turn, scratch))
        elif verdict == NO_SAFE_ACTION:
            action = judge.fallback
        else:
            return best, verdict


@kernel
def fill_mask(judge: Any, points: np.ndarray, allowed: np.ndarray) -> None:
    for k in range(len(points)):
        allowed[k] = judge.permits(action_of(points, k))


@kernel
def write_action(actions: np.ndarray, i: int, action: Step) -> None:
    actions[i, 0], actions[i, 1] = action[:2]
    if actions.shape[1] > 2:
        actions[i, 2] = action[2]


@kernel
def as_float32(action: Step) -> Step:
    """As an env executes it."""
    return _rounded(action[0]), _rounded(action[1]), _rounded(action[2])


@kernel
def _rounded(value: float) -> float:
    return np.float64(np.float32(clipped(value)))
