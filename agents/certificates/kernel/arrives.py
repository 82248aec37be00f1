"""The property that the robot reaches its goal with no collision.

1. Cells. The same tree as in collision.py covers the poses. Each leaf holds no safe pose, or is unproved, or
stores a number K.

2. Sets. A leaf is carried through the loop as a *zonotope*: a centre plus a weighted sum of symbols, each
within ±1. Each step adds symbols for its errors: the network's curvature, float32, the disturbance and the
pose error. A loop that contracts shrinks those again. Once they are too many, a box in a frame that turns
with the set replaces the smaller ones. For a `DiffDrive` the set also holds the commands that may still be on
their way.

3. Walls. In each step, for each wall and convex piece of the robot, one axis must separate them by the margin
throughout. With a margin of 0, the test of contacts.py may stand in: it shows that the safe poses of a set
stay safe. An inertial robot must keep its speed limits too.

4. Landing. After j ≥ 1 steps, each part of the set must be in the goal, or in a leaf that stores at most
K − j, or in one with no safe pose. By induction on K, every safe start of the leaf arrives within K steps. So
most leaves need only a few steps. The leaves speak of a robot at rest, so one with a velocity is carried all
the way to the goal.

The search tries new cells from the goal outwards, and halves those that leave the most volume unproved.
`check` carries each leaf once, and stops at the first step that bears out its K.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handrail.agents.cells.properties import NO_AXIS, Judgement, Property, kinds_of
from handrail.agents.certificates.kernel.clearance import are_clear
from handrail.agents.certificates.kernel.collision import NARROWEST
from handrail.agents.certificates.kernel.contacts import are_closed, outlines_of
from handrail.agents.certificates.kernel.region import ProvedRegion, steps_left
from handrail.agents.policies import Policy
from handrail.agents.reach.boxes import axis_scales, excess_of
from handrail.agents.reach.footprints import obstacles_of, wholly_unsafe
from handrail.agents.reach.steps import MOST_STEPS, cell_forms, rounding_margin, step_forms
from handrail.agents.reach.zonotopes import FIRST_ERROR, stepped
from handrail.envs.geometry.forms import CENTRE, range_of
from handrail.envs.geometry.poses import POSE, Interval, Q
from handrail.envs.runtime.checks import finite_numbers, magnitude

PATIENCE = 12
ERRORS = 2  # symbols that a set keeps for its errors, for each component of the state


@dataclass(frozen=True)
class ArrivalTerms:
    """What a proof of arrival allows for, beyond the policy's own dynamics."""

    margin: float = 0.0  # m, that the robot keeps from every wall; with 0 it may start on one
    pose_error: Interval = (0.0, 0.0)  # m and rad, by which the pose that the policy sees may be off

    def __post_init__(self) -> None:
        errors = finite_numbers("pose_error (metres, radians)", self.pose_error, 2).tolist()
        object.__setattr__(self, "pose_error", tuple(magnitude("pose_error", it) for it in errors))
        object.__setattr__(self, "margin", magnitude("margin", self.margin))


class Journeys(NamedTuple):
    """Of n cells. A proof rests on `steps` alone."""

    steps: np.ndarray  # within which each arrives, or infinity
    stretch: np.ndarray  # (n, 3): the squared length of each of its sides, summed over the way
    work: int  # the steps that were bounded


@dataclass(frozen=True, eq=False)
class Arrives(Property):
    """Cells are boxes of poses, at rest. One that may hold a safe pose stays open, and its bound is the
    number of steps in which it arrives. That may rest on the cells of `region` that need fewer."""

    policy: Policy
    terms: ArrivalTerms
    region: ProvedRegion

    fault = "a safe start is left out"
    measures = ("the robot may not arrive as the certificate says",)

    @cached_property
    def scales(self) -> np.ndarray:
        return axis_scales(self.policy.scene, self.policy.dynamics)[POSE]

    def judge(self, low: np.ndarray, high: np.ndarray) -> Judgement:
        scene, sides = self.policy.scene, (high - low) * self.scales
        dropped = ~scene.is_safe((low + high) / 2)
        dropped[dropped] = wholly_unsafe(scene.world(), obstacles_of(scene), low[dropped], high[dropped])
        wide = sides.max(axis=1) > NARROWEST * scene.world().radius
        return Judgement(
            kinds_of(False, dropped), sides.prod(axis=1), np.where(wide, sides.argmax(1), NO_AXIS)
        )

    def bounds(self, low: np.ndarray, high: np.ndarray, enough: np.ndarray) -> np.ndarray:
        return self.follow(low, high, enough[:, 0]).steps[:, None]

    def follow(self, low: np.ndarray, high: np.ndarray, most: np.ndarray, creep: float = 0.0) -> Journeys:
        """Carry each cell until it is proved to arrive within its `most` steps, or may collide.

        It is also given up once its centre moves by less than `creep` metres in `PATIENCE` steps.
        """
        policy, moves = self.policy, self.policy.dynamics
        margin, rows = rounding_margin(policy.scene, moves), np.flatnonzero(most <= MOST_STEPS)
        size = moves.state_size + moves.memory
        states = np.zeros((len(rows), size, FIRST_ERROR + 1))
        states[:, POSE] = cell_forms(low[rows], high[rows], margin)
        needed, stretch, taken, work = np.full(len(low), np.inf), np.zeros(low.shape), 0, 0
        scales = axis_scales(policy.scene, moves)
        scales = np.append(scales, np.resize(scales[Q], moves.memory))
        places = (low + high) / 2
        while len(rows):
            steps, taken = step_forms(policy, states, margin, self.terms.pose_error), taken + 1
            sides = np.einsum("nks,k->ns", np.abs(states[:, POSE, 1:FIRST_ERROR]), self.scales)
            stretch[rows], work = stretch[rows] + sides * sides, work + len(rows)
            safe, spare = self._stays_safe(states, steps, margin), most[rows] - taken
            # The region speaks of a robot at rest, so one with a velocity must go all the way to the goal.
            left = steps_left(self.region, states, steps, spare * safe * (not moves.q_limits), margin)
            done = safe & (left <= spare)
            needed[rows[done]] = taken + left[done]
            if taken % PATIENCE == 0:
                safe &= np.abs(states[:, POSE, CENTRE] - places[rows]) @ self.scales >= creep
                places[rows] = states[:, POSE, CENTRE]
            going = np.flatnonzero(safe & ~done & (spare >= 1))
            rows, states = rows[going], stepped(states, steps, going, scales, ERRORS * size)
        return Journeys(needed, stretch, work)

    def _stays_safe(self, states: np.ndarray, steps: np.ndarray, margin: float) -> np.ndarray:
        """Whether every safe state of each set keeps the terms' margin, and its limits, during its step."""
        scene, moves = self.policy.scene, self.policy.dynamics
        reach, distance = scene.world().radius + moves.travel, self.terms.margin + 2 * margin
        safe = are_clear(scene.world(reach + distance), reach, states, steps, distance)
        if not self.terms.margin and len(near := np.flatnonzero(~safe)):
            safe[near] = are_closed(outlines_of(scene), states[near], steps[near], margin)
        if moves.q_limits and not moves.holds_limits:
            safe &= excess_of(*range_of(states + steps), moves.q_limits) == 0
        return safe
