"""Binds the contact model to a workspace env."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handrail.envs import WorkspaceEnv, WorkspaceVectorEnv
from handrail.envs.dynamics import INERTIAL
from handrail.envs.randomness import new_streams
from handrail.shield.contact.braking import box_reach
from handrail.shield.contact.conformance import compile_conformance, compile_margins
from handrail.shield.contact.filtering import Setting, compile_filters
from handrail.shield.contact.projection import SCRATCH_SHAPE
from handrail.shield.guard import ALLOWED, CORRECTIONS, NO_SAFE_ACTION, Guard, ShieldWarning
from handrail.shield.logic import Model, Node, all_of, compile_monitor, load_models, monitor_formula, prove

MODELS = Path(str(files("handrail.shield"))) / "models"
_CHOSEN = ("r", "W", "M")


class Filters(NamedTuple):
    correct: Callable[..., None]
    masks: Callable[..., None]
    conform: Callable[..., None]


class ContactGuard(Guard):
    """Filters a workspace env's actions. It reads the env's float64 state, not the observation."""

    def __init__(
        self, env: WorkspaceEnv | WorkspaceVectorEnv, model: str | PathLike[str] | None, correction: str
    ) -> None:
        simulator, count = env.simulator, len(env.simulator.states)
        motion, world = simulator.dynamics.motion, simulator.world
        self.model, self.braking_model = proved_contact_model(model), None
        if motion.kind == INERTIAL:
            self.braking_model = _proved(load_models(MODELS / "inertial.kyx")[0])
            world = simulator.scene.world(box_reach(motion, simulator.discrete))
        self._filters = _filters(self.model, self.braking_model)
        self._simulator, self._view = simulator, env.view
        self._batch = (count,) if isinstance(env, WorkspaceVectorEnv) else ()
        self._after = env.final_state if isinstance(env, WorkspaceVectorEnv) else simulator.states
        self._motion, actions = tuple(motion), simulator.actions
        self._setting = Setting(
            tuple(world),
            self._motion,
            actions.discrete,
            actions.points,
            CORRECTIONS.index(correction),
            new_streams(np.random.default_rng(), count),
            np.full((count + 1, 2, 3), np.nan),
            np.zeros(SCRATCH_SHAPE),
        )[:]
        self._before, self._executed = simulator.states.copy(), np.zeros((count, actions.size), np.float32)
        self._verdicts, self._on_model = np.zeros(count, np.int8), np.ones(count, bool)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_filters": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _filters=_filters(state["model"], state["braking_model"]))

    def seed(self, generator: np.random.Generator) -> None:
        streams = Setting(*self._setting).streams
        streams[:] = new_streams(generator, len(streams))

    def begin(self, observations: Any, which: np.ndarray) -> dict[str, np.ndarray]:
        states = self._simulator.states
        if self.braking_model and states[which, 3:].any():
            setting, verdicts = Setting(*self._setting), self._verdicts.copy()
            trial = setting._replace(streams=setting.streams.copy(), boxes=setting.boxes.copy())[:]
            coast = np.zeros_like(self._executed)
            self._filters.correct(trial, states, self._simulator.episodes, coast, states.copy(), verdicts)
            if (verdicts[which] == NO_SAFE_ACTION).any():
                cause = (
                    "an episode starts where the robot cannot brake in time, so its safety is not guaranteed"
                )
                warnings.warn(cause, ShieldWarning, stacklevel=3)
        return {}

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        simulator, verdicts = self._simulator, self._verdicts
        rows = simulator.actions.rows(actions, self._batch)
        proposed = rows.copy() if self._view or unchecked is not None else rows
        self._correct(rows)
        if unchecked is not None:
            rows[unchecked], verdicts[unchecked] = proposed[unchecked].clip(-1, 1), ALLOWED
        if self._view:
            self._view.show_proposals({int(i): proposed[i] for i in np.flatnonzero(verdicts)})
        self._executed, executed = rows, simulator.actions.from_rows(rows)
        return executed if self._batch else executed[0], verdicts

    def conforms(self, observations: Any, ended: Any, finals: Any = None) -> np.ndarray:
        tolerance = self._simulator.world.touch
        self._filters.conform(
            self._motion, tolerance, self._before, self._executed, self._after, self._on_model
        )
        return self._on_model

    def margins(self, which: np.ndarray) -> np.ndarray:
        steps = self._before[which], self._executed[which], self._after[which]
        return compiled_margins(self.model)(self._motion, *steps)

    def masks(self) -> np.ndarray:
        if not self._simulator.discrete:
            raise ValueError("action masks need discrete actions: make the env with discrete=True")
        simulator = self._simulator
        allowed = np.empty((len(simulator.states), len(simulator.actions.points)), bool)
        self._fill_masks(allowed)
        return allowed

    def _correct(self, rows: np.ndarray) -> None:
        states, episodes = self._simulator.states, self._simulator.episodes
        self._filters.correct(self._setting, states, episodes, rows, self._before, self._verdicts)

    def _fill_masks(self, allowed: np.ndarray) -> None:
        self._filters.masks(self._setting, self._simulator.states, self._simulator.episodes, allowed)


def _proved(model: Model) -> Model:
    verdict = prove(model)
    if verdict.status != "proved":
        raise model.error(f"it is not proved, so it cannot shield ({verdict.status}: {verdict.reason})")
    return model


def proved_contact_model(path: str | PathLike[str] | None) -> Model:
    """The packaged contact model, or a user's stricter one, once z3 has proved it."""
    models = load_models(MODELS / "contact.kyx" if path is None else path)
    if len(models) != 1:
        raise ValueError(f"{path}: a contact model is one entry, not {len(models)}")
    model = _proved(models[0])
    if path is not None:
        _require_stricter(model, proved_contact_model(None))
    return model


def _require_stricter(model: Model, packaged: Model) -> None:
    """A true theorem about other physics says nothing of this robot."""
    theirs, ours = (monitor_formula(it, "controller", _CHOSEN).formula for it in (model, packaged))
    claim = Node("->", (all_of(packaged.init, theirs), ours))
    if prove(Model("stricter", claim, (), tuple(sorted(claim.free)))).status != "proved":
        raise model.error("it allows steps that the packaged contact model forbids")


@cache
def _filters(contact: Model, inertial: Model | None) -> Filters:
    controller = compile_monitor(contact, "controller", pre=("g", "T"), post=_CHOSEN)
    physics = compile_monitor(contact, "model", pre=("g", "T"), post=(*_CHOSEN, "t", "g"))
    known, chosen = ("x", "v", "V", "d", "b", "c"), ("a", "lo", "hi")
    braking = compile_monitor(inertial, "controller", known, chosen) if inertial else None
    return Filters(*compile_filters(controller, braking), compile_conformance(physics))


@cache
def compiled_margins(contact: Model) -> Callable[..., np.ndarray]:
    return compile_margins(
        compile_monitor(contact, "quantitative", pre=("g", "T"), post=(*_CHOSEN, "t", "g"))
    )
