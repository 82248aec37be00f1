"""How far a robot's step is from the contact model. Only the off-model reward uses it."""

from collections.abc import Callable
from functools import cache

import numpy as np

from handrail.envs.compiled import entry
from handrail.envs.dynamics import commanded_step, row
from handrail.envs.geometry import turn_between
from handrail.shield.contact.monitoring import Actuators
from handrail.shield.logic import Model, compile_monitor


def contact_margins(
    model: Model, actuators: tuple, before: np.ndarray, actions: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """The quantitative model monitor of each step: the least over the gaps that `conforms` checks."""
    return _compiled(model)(actuators, before, actions, after)


@cache
def _compiled(model: Model) -> Callable[..., np.ndarray]:
    monitor = compile_monitor(model, "quantitative", pre=("g", "T"), post=("r", "W", "M", "t", "g"))

    @entry
    def margins(known: tuple, before: np.ndarray, actions: np.ndarray, after: np.ndarray) -> np.ndarray:
        actuators, least = Actuators(*known), np.full(len(before), np.inf)
        for i in range(len(before)):
            step = commanded_step(actuators.max_step, row(actions, i))
            for k in range(3):
                moved = after[i, k] - before[i, k] if k < 2 else turn_between(before[i, k], after[i, k])
                gap, spread = 4 * actuators.max_step[k], actuators.disturbance * abs(step[k])
                least[i] = min(least[i], monitor(gap, 1.0, step[k], spread, 0.0, 1.0, gap + moved))
        return least

    return margins
