"""`ContactFilter`: allows a step if the contact model does at each near wall, for robots in one map."""

from collections.abc import Callable
from functools import cache, cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from shapely import Polygon

from handrail.envs.geometry.poses import action_of
from handrail.envs.geometry.world import build_world
from handrail.envs.robots import Dynamics
from handrail.envs.runtime.actions import require_no_nan
from handrail.envs.runtime.batches import Binds, Call, bound, prepared
from handrail.envs.runtime.compiled import entry
from handrail.shield.contact.choice import Check, fill_mask, justified, write_action
from handrail.shield.contact.exact import boxes
from handrail.shield.contact.exact.conformance import (
    compile_conformance,
    compile_margins,
    conformance_scratch,
)
from handrail.shield.contact.exact.judges import BoxJudge, ContactJudge, Setting, judge_of
from handrail.shield.contact.models import CHOSEN, contact_model, packaged
from handrail.shield.enforcement.guard import NO_SAFE_ACTION, mismatch
from handrail.shield.logic import Model, compile_monitor

BRAKING_MODELS = {"contact": None, "box": "inertial"}
"""For each `Dynamics.shielding` that this filter knows, the model by which such a robot stops."""
_STATE = ("x", "y", "heading", "x speed", "y speed", "turn rate")


class Loops(NamedTuple):
    correct: Callable[..., None]
    masks: Callable[..., None]
    conform: Callable[..., None]


class ContactFilter(Binds):
    """States are float64 (count, d) and actions float32 (count, m), both in C order.

    `search` is a `record` that proposes corrections, with the methods of `Corrections`. It is not trusted.
    """

    def __init__(
        self,
        count: int,
        workspace: Polygon,
        robot: Polygon,
        dynamics: Dynamics,
        search: Any,
        model: str | PathLike[str] | None = None,
    ) -> None:
        if dynamics.shielding not in BRAKING_MODELS:
            raise ValueError(f"the contact model does not cover {dynamics.name} dynamics")
        motion, brakes = dynamics.motion, BRAKING_MODELS[dynamics.shielding]
        self.models, self.search = (contact_model(model), packaged(brakes) if brakes else None), search
        world = build_world(
            workspace, robot, boxes.box_reach(motion, search.discrete) if brakes else dynamics.travel
        )
        self._setting = Setting(
            world, motion, search.discrete, model is not None, np.full((count, 2, 3), np.nan)
        )
        self.before = np.zeros((count, dynamics.state_size))
        """The states that `correct` last saw."""
        self.verdicts, self.on_model = np.zeros(count, np.int8), np.ones(count, bool)
        self._arrays = self.before.copy(), np.zeros((count, dynamics.action_size), np.float32)
        _loops(*self.models)

    def reset(self, which: np.ndarray, states: np.ndarray) -> np.ndarray | None:
        """These robots begin anew. If any has a velocity, returns which robots can brake in time."""
        self.on_model |= which
        if self.models[1] is None:
            return None
        self._setting.boxes[which] = np.nan
        if not states[which, 3:].any():
            return None
        trial = self._setting._replace(boxes=self._setting.boxes.copy())
        search = self.search._replace(streams=self.search.streams.copy())
        verdicts, (before, coast) = self.verdicts.copy(), map(np.zeros_like, self._arrays)
        arrays = before, verdicts, search.new_scratch(), states, coast
        prepared(_loops(*self.models).correct, 0, len(states), trial, search, *arrays)()
        return verdicts != NO_SAFE_ACTION

    @cached_property
    def correct(self) -> Call:
        """`correct(states, actions)` replaces the actions that are not allowed, and fills `verdicts`."""
        kept, scratch = (self._setting, self.search, self.before, self.verdicts), self.search.new_scratch()
        return bound(
            _loops(*self.models).correct, len(self.before), *kept, scratch=(scratch,), given=self._arrays
        )

    @cached_property
    def conform(self) -> Call:
        """`conform(states, actions)`, after the step, fills `on_model` with the model monitor's verdicts."""
        kept = self._setting.motion, self._setting.world.touch, self.before, self.on_model
        loop, scratch = _loops(*self.models).conform, conformance_scratch()
        return bound(loop, len(self.before), *kept, scratch=scratch, given=self._arrays)

    def masks(self, states: np.ndarray) -> np.ndarray:
        """Which of the search's discrete actions are allowed."""
        self._fill_masks(states, allowed := np.empty((len(states), len(self.search.points)), bool))
        return allowed

    @cached_property
    def _fill_masks(self) -> Call:
        loop, given = _loops(*self.models).masks, (self.before, np.empty((0, 0), bool))
        return bound(
            loop,
            len(self.before),
            self._setting,
            self.search.points,
            scratch=(np.zeros((2, 3)),),
            given=given,
        )

    def margins(self, which: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The quantitative model monitor of the last step, for the robots with these indices."""
        return _margins(self.models[0])(
            self._setting.motion, self.before[which], actions[which], states[which]
        )

    def mismatch(self, i: int, states: np.ndarray, actions: np.ndarray) -> str:
        """Why the last step of robot `i` is off the model."""
        (terms, fits), setting, before = conformance_scratch(), self._setting, self.before
        arrays = before, self.on_model.copy(), terms, fits, states, actions
        prepared(_loops(*self.models).conform, i, i + 1, setting.motion, setting.world.touch, *arrays)()
        k = int(fits.argmin())
        _, change, spread, _ = terms[:, k]
        return mismatch(
            _STATE[k], before[i, k] + change - spread, before[i, k] + change + spread, states[i, k]
        )


@cache
def _loops(contact: Model, inertial: Model | None) -> Loops:
    controller = compile_monitor(contact, "controller", pre=("g", "T"), post=CHOSEN)
    physics = compile_monitor(contact, "model", pre=("g", "T"), post=(*CHOSEN, "t", "g"))
    braking = compile_monitor(inertial, "controller", boxes.KNOWN, boxes.CHOSEN) if inertial else None
    return Loops(*_compile_choices(controller, braking), compile_conformance(physics))


@cache
def _margins(contact: Model) -> Callable[..., np.ndarray]:
    return compile_margins(compile_monitor(contact, "quantitative", pre=("g", "T"), post=(*CHOSEN, "t", "g")))


def _compile_choices(
    controller: Check, braking: Check | None
) -> tuple[Callable[..., None], Callable[..., None]]:
    kind = BoxJudge if braking else ContactJudge

    @entry(nogil=True, _nrt=False)
    def correct(
        first: int,
        last: int,
        setting: Setting,
        search: Any,
        before: np.ndarray,
        verdicts: np.ndarray,
        scratch: np.ndarray,
        states: np.ndarray,
        actions: np.ndarray,
    ) -> None:
        require_no_nan(actions)
        for i in range(max(first, 0), last):
            setting.world.expect(states, i)
            judge = judge_of(kind, (controller, braking), setting, states, i, setting.boxes[i])
            action, verdicts[i] = justified(judge, search, action_of(actions, i), scratch)
            write_action(actions, i, action)
        for k in range(max(first * states.shape[1], 0), last * states.shape[1]):
            before.flat[k] = states.flat[k]

    @entry(nogil=True, _nrt=False)
    def masks(
        first: int,
        last: int,
        setting: Setting,
        points: np.ndarray,
        box: np.ndarray,
        states: np.ndarray,
        allowed: np.ndarray,
    ) -> None:
        for i in range(max(first, 0), last):
            fill_mask(judge_of(kind, (controller, braking), setting, states, i, box), points, allowed[i])

    return correct, masks
