"""Binds the contact model to a workspace env."""

from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from handrail.envs import WorkspaceEnv, WorkspaceVectorEnv
from handrail.envs.dynamics import action_rows
from handrail.envs.randomness import new_streams
from handrail.shield.contact.filtering import Filters, compile_filters
from handrail.shield.contact.margins import contact_margins
from handrail.shield.contact.projection import SCRATCH_SHAPE
from handrail.shield.guard import ALLOWED, CORRECTIONS, Guard
from handrail.shield.logic import Model, Node, all_of, compile_monitor, load_models, monitor_formula, prove

CONTACT_MODEL = Path(str(files("handrail.shield"))) / "models" / "contact.kyx"
_CHOSEN = ("r", "W", "M")
_DIGITS = np.array([9, 3, 1], np.float32)


class ContactGuard(Guard):
    """Filters a workspace env's actions. It reads the env's float64 state, not the observation."""

    def __init__(
        self, env: WorkspaceEnv | WorkspaceVectorEnv, model: str | PathLike[str] | None, correction: str
    ) -> None:
        self.model = proved_contact_model(model)
        self._filters = _filters(self.model)
        simulator = env.simulator
        self._simulator, self._view = simulator, env.view
        count = len(simulator.states)
        vector = isinstance(env, WorkspaceVectorEnv)
        self._batch = (count,) if vector else ()
        self._after = env.final_state if isinstance(env, WorkspaceVectorEnv) else simulator.states
        self._actuators = (simulator.dynamics.max_step, simulator.dynamics.disturbance)
        self._setting = (
            tuple(simulator.world),
            self._actuators,
            CORRECTIONS.index(correction),
            simulator.discrete,
        )
        self._before, self._executed = np.zeros((count, 3)), np.zeros((count, 3), np.float32)
        self._verdicts, self._on_model = np.zeros(count, np.int8), np.ones(count, bool)
        self._streams, self._scratch = new_streams(np.random.default_rng(), count), np.zeros(SCRATCH_SHAPE)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_filters": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _filters=_filters(state["model"]))

    def seed(self, generator: np.random.Generator) -> None:
        self._streams = new_streams(generator, len(self._streams))

    def filter(self, actions: Any, unchecked: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        simulator, verdicts = self._simulator, self._verdicts
        rows = action_rows(actions, self._batch, simulator.discrete)
        proposed = rows.copy() if self._view or unchecked is not None else rows
        self._filters.correct(
            self._setting, simulator.states, rows, self._before, verdicts, self._streams, self._scratch
        )
        if unchecked is not None:
            rows[unchecked], verdicts[unchecked] = proposed[unchecked].clip(-1, 1), ALLOWED
        if self._view:
            self._view.show_proposals({int(i): proposed[i] for i in np.flatnonzero(verdicts)})
        self._executed = rows
        executed = ((rows + 1) @ _DIGITS).astype(np.int64) if simulator.discrete else rows
        return executed if self._batch else executed[0], verdicts

    def conforms(self, observations: Any, ended: Any, finals: Any = None) -> np.ndarray:
        tolerance = self._simulator.world.touch
        self._filters.conform(
            self._actuators, tolerance, self._before, self._executed, self._after, self._on_model
        )
        return self._on_model

    def margins(self, which: np.ndarray) -> np.ndarray:
        steps = self._before[which], self._executed[which], self._after[which]
        return contact_margins(self.model, self._actuators, *steps)

    def masks(self) -> np.ndarray:
        if not self._simulator.discrete:
            raise ValueError("action masks need discrete actions: make the env with discrete=True")
        return self._filters.masks(self._setting, self._simulator.states)


def proved_contact_model(path: str | PathLike[str] | None) -> Model:
    """The packaged contact model, or a user's stricter one, once z3 has proved it."""
    models = load_models(CONTACT_MODEL if path is None else path)
    if len(models) != 1:
        raise ValueError(f"{path}: a contact model is one entry, not {len(models)}")
    (model,) = models
    verdict = prove(model)
    if verdict.status != "proved":
        raise model.error(f"it is not proved, so it cannot shield ({verdict.status}: {verdict.reason})")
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
def _filters(model: Model) -> Filters:
    controller = compile_monitor(model, "controller", pre=("g", "T"), post=_CHOSEN)
    physics = compile_monitor(model, "model", pre=("g", "T"), post=(*_CHOSEN, "t", "g"))
    return compile_filters(controller, physics)
