"""The property that the robot never collides, and its certificate.

Let τ be the overlap that the env treats as rounding, 10⁻⁹ m on all but huge maps.

1. Cells. A binary tree of boxes covers every pose and q. The certificate stores only the axis of each split.
The checker builds the boxes from its own root, so they leave no gap.

2. Steps. Over a cell, the step is an *affine form*: a linear function of the state, plus a bounded remainder.
The remainder holds the disturbance and all rounding.

3. Contacts. The cells on a wall hold unsafe poses too, so the argument is about motion. Suppose that a step
leaves the safe set. That set is closed, so there is a last time at which the robot is safe. Just then a
convex vertex of the robot or of an obstacle lies on an edge of the other, ends included. Neither of the
vertex's own edges points behind that edge's line, and the gap is not growing.

To see this, take each place where the bodies touch. A vertex inside an edge separates if its gap grows. Two
flush edges separate if both ends of their overlap do, and each end is such a vertex. Two convex corners are
separated by the line of one of their edges. A corner in a notch lies on both of its edges. If all those gaps
grew, the robot would stay safe longer.

So a vertex and an edge are harmless, over a cell and a slice of the step, if one of these holds strictly:

- The gap is never zero.
- One of the vertex's edges points behind the line, at every angle.
- Wherever the gap is zero, the vertex is beyond an end of the edge.
- Wherever the gap is zero, it is growing.

The last two are shown by a λ for which *value + λ · gap* is positive throughout. A slice that fails is
halved. A cell is *closed* if every pair is harmless in every slice and the next q is within its limits, or if
it holds no safe pose. When every cell is closed, each step leads through safe poses alone.

4. Rounding does not accumulate. The bounds also hold the line to the rounded next state. So that state is
exactly safe, and the induction starts afresh. For a start that a shift δ makes safe, follow the trajectory
shifted by δ. The bounds hold its steps too, so the robot stays at |δ| from a safe pose. Each test has a
margin for the checker's own rounding: at least τ, and 256 units in the last place of the largest coordinate.

5. Depths. For an open cell, each slice gives a polygon around each convex piece of the robot. Its parts
inside obstacles are halved until their depth is known closely enough. For K steps, the forms are carried
through the loop K times. Only open cells need this, as the last safe state before a collision lies in one.
"""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from handrail.agents.cells.checker import check_tree
from handrail.agents.cells.properties import NO_AXIS, OPEN, Judgement, Property, kinds_of
from handrail.agents.cells.tree import CellTree
from handrail.agents.certificates.kernel.certificate import Certificate, packed, unpacked
from handrail.agents.certificates.kernel.contacts import are_closed, outlines_of
from handrail.agents.certificates.kernel.penetration import depth_bounds, excess_bounds, trivial_bounds
from handrail.agents.certificates.kernel.replay import Collision, require_collision
from handrail.agents.policies import Policy
from handrail.agents.reach.boxes import axis_scales, excess_of, root_cell
from handrail.agents.reach.footprints import obstacles_of, wholly_unsafe
from handrail.agents.reach.steps import MOST_STEPS, cell_forms, rounding_margin, step_forms
from handrail.envs.geometry.forms import range_of
from handrail.envs.geometry.poses import Q

DEPTH, EXCESS = range(2)  # the columns of `NoCollision.bounds`
NARROWEST = 2e-6  # of the robot's radius; below this, float32 rounding outweighs a cell's width
FUNCTIONS = "functions f and F"


@dataclass(frozen=True, eq=False)
class NoCollision(Property):
    """A cell closes if the step from each of its safe states is safe. Its score is its width in metres.

    An open one has bounds on the depth and the excess within `steps`.
    """

    policy: Policy
    steps: int = 1
    q_weight: float = 1.0  # how many times a side along q counts, in the choice of an axis

    fault = "the robot may collide"
    measures = (
        "the robot may go deeper into a wall than the certificate says",
        "the robot may take a q farther than the certificate says",
    )

    @cached_property
    def root(self) -> tuple[np.ndarray, np.ndarray]:
        return root_cell(self.policy.scene, self.policy.dynamics.q_limits)

    @cached_property
    def scales(self) -> np.ndarray:
        return axis_scales(self.policy.scene, self.policy.dynamics)

    def judge(self, low: np.ndarray, high: np.ndarray) -> Judgement:
        policy, scene = self.policy, self.policy.scene
        dropped, closed = (
            wholly_unsafe(scene.world(), obstacles_of(scene), low, high),
            np.zeros(len(low), bool),
        )
        margin, rows = rounding_margin(scene, policy.dynamics), np.flatnonzero(~dropped)
        states = cell_forms(low.take(rows, axis=0), high.take(rows, axis=0), margin)
        steps = step_forms(policy, states, margin)
        closed[rows] = are_closed(outlines_of(scene), states, steps, margin)
        if policy.dynamics.q_limits:
            closed[rows] &= excess_of(*range_of(states + steps), policy.dynamics.q_limits) == 0

        sides = ((high - low) * self.scales).T.copy()  # numpy is slow to reduce short rows
        widths = sides.max(axis=0)
        sides[Q] *= self.q_weight
        axes = np.where(widths > NARROWEST * scene.world().radius, sides.argmax(axis=0), NO_AXIS)
        return Judgement(kinds_of(closed, dropped), widths, axes)

    def bounds(self, low: np.ndarray, high: np.ndarray, enough: np.ndarray) -> np.ndarray:
        depths = depth_bounds(self.policy, low, high, self.steps, enough[:, DEPTH])
        return np.column_stack([depths, excess_bounds(self.policy, self.steps, low, high)])


@dataclass(frozen=True, eq=False)
class CollisionCertificate(Certificate, name="collision"):
    """Cells that cover the safe states. From a closed cell the robot stays safe; open ones have bounds."""

    steps: int
    depths: np.ndarray  # float32: for each open leaf, the bound in metres on penetration within `steps`
    collision: Collision | None = None  # the deepest that search found
    max_excess: float = 0.0  # within `steps`, no q is beyond its limit by more than this share of it

    def __post_init__(self) -> None:
        require_steps(self.steps)
        if self.depths.shape != (np.count_nonzero(self.codes == OPEN),):
            raise ValueError("the open cells and their depths differ in number")
        if not np.all(np.isfinite(self.depths) & (self.depths >= 0)):
            raise ValueError("a cell's depth is negative or not finite")
        if not 0 <= self.max_excess < math.inf:
            raise ValueError("max_excess is negative or not finite")

    @property
    def status(self) -> Literal["invariant", "bounded"]:
        """`invariant`: from no safe start does the robot ever collide, or a q leave its limits."""
        return "bounded" if len(self.depths) else "invariant"

    @property
    def max_penetration(self) -> float:
        """How far the robot can get from the workspace within `steps` of a safe state, in metres."""
        return float(self.depths.max(initial=0))

    @property
    def counterexample(self) -> tuple[float, ...] | None:
        """A safe state from which the policy collides, if search found one."""
        return self.collision.state if self.collision else None

    @property
    def assumes(self) -> str | None:
        """What the proof takes from the user on trust."""
        return "that the given F bounds f" if FUNCTIONS in self.subject else None

    def summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "max_penetration": self.max_penetration,
            "max_excess": self.max_excess,
            "assumes": self.assumes,
            "counterexample": self.collision and list(self.collision.state),
            "found_penetration": self.collision and self.collision.penetration,
            "disturbance_factors": self.collision and list(self.collision.factors),
            "steps": self.steps,
            "cells": self.cells,
            "open_cells": len(self.depths),
        }

    @classmethod
    def of(cls, claim: NoCollision, tree: CellTree, collision: Collision | None = None) -> Self:
        """What the tree proves so far. A leaf that is not measured has the bounds of any policy."""
        policy, (codes, bounds) = claim.policy, tree.stored()
        bounds = np.fmin(bounds, trivial_bounds(policy.scene, policy.dynamics, claim.steps))
        depths, excesses = bounds[:, DEPTH], bounds[:, EXCESS]
        excess = float(_with_room(excesses[excesses > 0]).max(initial=0))
        return cls(subject_of(policy), codes, claim.steps, _with_room(depths).astype("f4"), collision, excess)

    def prove_again(self, policy: Policy, threads: int) -> None:
        require_policy(policy)
        self.require_subject(subject_of(policy))
        policy.dynamics.spot_check(policy.scene.bounds)
        claim = NoCollision(policy, self.steps)
        bounds = np.column_stack([self.depths, np.full(len(self.depths), self.max_excess)])
        check_tree(claim, claim.root, self.codes, bounds, threads)
        if self.collision is not None:
            require_collision(policy, self.collision, self.steps)

    def to_file(self) -> pydantic.BaseModel:
        return _CollisionFile(
            version=1,
            status=self.status,
            max_penetration=self.max_penetration,
            max_excess=self.max_excess,
            assumes=self.assumes,
            steps=self.steps,
            collision=self.collision,
            subject=self.subject,
            codes=packed(self.codes.astype("i1")),
            depths=packed(self.depths.astype("<f4")),
        )

    @classmethod
    def from_file(cls, text: str) -> Self:
        file = _CollisionFile.model_validate_json(text)
        codes, depths = unpacked(file.codes, "i1"), unpacked(file.depths, "<f4")
        certificate = cls(file.subject, codes, file.steps, depths, file.collision, file.max_excess)
        if (file.status, file.max_penetration) != (certificate.status, certificate.max_penetration):
            raise ValueError("its status or max_penetration is not what its cells give")
        return certificate


def subject_of(policy: Policy) -> dict[str, str]:
    """SHA-256 of each thing that a proof depends on. The goal is not one of them."""
    scene = policy.scene.to_dict()
    parts = {
        "workspace": scene["workspace"],
        "robot": scene["robot"],
        "dynamics": policy.dynamics.to_dict(),
        "encoding": list(map(float, policy.encoding)),
    }
    digests = digests_of(parts)
    if functions := policy.dynamics.fingerprint(policy.scene.bounds):
        digests[FUNCTIONS] = functions
    return {"weights": policy.network.digest(), **digests}


def digests_of(parts: dict[str, Any]) -> dict[str, str]:
    return {name: hashlib.sha256(json.dumps(part).encode()).hexdigest() for name, part in parts.items()}


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise ValueError(
            f"a certificate is for a Policy, not a {type(policy).__name__}: use load_policy(source), "
            "or Policy.of(Network.from_torch(module), scene, dynamics)"
        )


def require_steps(steps: int) -> None:
    if isinstance(steps, bool) or not isinstance(steps, int) or not 1 <= steps <= MOST_STEPS:
        raise ValueError(f"steps must be a whole number from 1 to {MOST_STEPS}, not {steps!r}")


class _CollisionFile(pydantic.BaseModel, extra="forbid", defer_build=True):
    version: Literal[1]
    status: Literal["invariant", "bounded"]
    max_penetration: float
    max_excess: float = 0.0
    assumes: str | None = None  # for the reader
    steps: Annotated[int, pydantic.Strict()]
    collision: Collision | None
    subject: dict[str, str]
    codes: str
    depths: str


def _with_room(bounds: np.ndarray) -> np.ndarray:
    """Up to 11 significant bits: they compress well, and leave room for another machine's rounding."""
    fractions, exponents = np.frexp(bounds * (1 + 1e-6) + 1e-7)
    return np.ldexp(np.ceil(fractions * 2048) / 2048, exponents)
