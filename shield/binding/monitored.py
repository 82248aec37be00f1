"""A monitored model (Fulton and Platzer, Definition 1): a proved model, its constants and its monitors."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from handrail.shield.binding import kernels, mistakes
from handrail.shield.binding.addresses import address_of
from handrail.shield.binding.enforceable import enforced, measuring
from handrail.shield.binding.physics import without_guards
from handrail.shield.logic import (
    DURATION,
    Model,
    Node,
    after,
    all_of,
    compile_condition,
    compile_monitor,
)
from handrail.shield.logic.kernel.arithmetic import approximate, decimal
from handrail.shield.logic.kernel.limits import Unsupported
from handrail.shield.logic.kernel.monitors import MonitorRecipe
from handrail.shield.logic.kernel.rounds import assigned_first
from handrail.shield.logic.kernel.syntax import (
    COMPARISONS,
    any_of,
    compare,
    conjuncts,
    find,
    operands,
    replace,
)
from handrail.shield.logic.model import condition_recipe, monitor_recipe
from handrail.shield.logic.prover import verdict_of

SLACK = "(tolerance)"
Variables = tuple[str, ...]


class Interface(NamedTuple):
    """What all the models of one shield share."""

    sensed: Variables
    chosen: Variables
    period: float | None
    tolerance: float
    rounding: float  # relative, of a chosen value
    physics_only: bool = False  # whether the model monitor accepts actions that the controller forbids


class MonitoredModel:
    """Its methods take a `Sensor`'s readings, and chosen values in the order of `interface.chosen`."""

    def __init__(
        self, model: Model, constants: Mapping[str, float], interface: Interface, allow_unproved: bool = False
    ) -> None:
        self.model, self.constants, self.interface = model, dict(constants), interface
        mistakes.require_complete(model, self.constants, interface.sensed, interface.chosen)
        self.enforced = enforced(model, interface.sensed, interface.chosen)
        mistakes.require_period(model, self.constants, interface.period, self.enforced.timing)
        mistakes.require_controller_matters(model)
        self.doubt, self.invariant = doubt_about(model, tuple(self.constants.items()))
        if self.doubt and not allow_unproved:
            raise ValueError(f"{self.doubt}. To shield without a guarantee, pass allow_unproved=True")
        self.proved = not self.doubt
        # A value that a round may inherit is still drawn: the nearest obstacle may become another.
        world = measuring(model, tuple(it for it in self.enforced.measured if it not in model.reads))
        self.physics = without_guards(world, interface.chosen) if interface.physics_only else world
        self.monitors()  # so that a model with no monitor is refused now

    def explains(self, before: np.ndarray, chosen: np.ndarray, end: np.ndarray, ended: Any) -> np.ndarray:
        """The model monitor. A step may be short where its episode `ended`, or an ODE met its domain."""
        kernels.explained(
            self._bank(len(before)), fits := np.empty((1, len(before)), bool), before, chosen, end, ended
        )
        return fits[0]

    def in_invariant(self, reading: np.ndarray) -> np.ndarray:
        """False where every state within a reading's errors breaks the invariant or an assumption."""
        kernels.inside(self._bank(len(reading)), verdicts := np.empty(len(reading), bool), reading)
        return verdicts

    def margins(self, before: np.ndarray, chosen: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The quantitative model monitor: negative off the model."""
        monitor = _quantitative(self.physics, tuple(self.constants), *self.interface[:2])
        return kernels.values(self._bank(0), monitor, before, chosen, end)

    def could_intervene(self, choices: Mapping[str, np.ndarray], box: bool) -> bool:
        """False if it surely allows all these values of the chosen variables, or all of their `box`."""
        fixed = [it for it in conjuncts(self.model.init) if it.free.isdisjoint(self.model.writes)]
        laws = without_laws(self.model, self.enforced.measured, {*self.constants, *self.interface.sensed})[1]
        known = all_of(self.invariant, laws, *fixed)
        return mistakes.could_intervene(self.enforced.guards, known, self.constants, choices, box)

    def unproved_with(self, constants: Mapping[str, float]) -> "MonitoredModel":
        """With other values for some constants, which nothing has checked."""
        other = copy.copy(self)
        other.constants, other.proved = self.constants | dict(constants), False
        return other

    def named_values(self, name: str) -> list[float]:
        """The constant values that the program assigns to a variable."""
        exact = {key: decimal(key, value) for key, value in self.constants.items()}
        values = []
        for it in find(self.model.loop.parts[0], ":="):
            if it.name == name and it.parts[0].free <= exact.keys():
                with contextlib.suppress(Unsupported, ArithmeticError):
                    values.append(float(approximate(it.parts[0], exact)))
        return values

    def monitors(self) -> tuple[int, ...]:
        """Their addresses, in the order of a `Bank`. The first call compiles them."""
        sensed, chosen, *_, rounding, _ = self.interface
        names = tuple(self.constants), sensed, chosen, self.enforced.measured
        return _monitors(self.model, self.physics, self.invariant, *names, rounding)

    def _bank(self, count: int) -> kernels.Bank:
        return bank_of([self], np.ones((1, count), bool))


def bank_of(
    models: Sequence[MonitoredModel], alive: np.ndarray, spares: Mapping[int, MonitoredModel] | None = None
) -> kernels.Bank:
    """It shares `alive` (models, envs). `spares` has the model of each env that obeys one of its own."""
    spares, spare = spares or {}, np.full(alive.shape[1], -1)
    spare[list(spares)] = len(models) + np.arange(len(spares))
    rows, (sensed, chosen, *_, rounding, _) = [*models, *spares.values()], models[0].interface
    own = np.zeros((len(rows), kernels.CONSTANTS + max(len(it.constants) for it in rows)))
    for row, it in zip(own, rows, strict=True):
        numbers = it.interface.period or 0.0, it.interface.tolerance, *it.constants.values()
        row[: len(numbers)] = numbers
    step = np.zeros(kernels.HEADER + 4 * len(sensed) + 2 * len(chosen))
    return kernels.Bank(np.array([it.monitors() for it in rows], np.intp), own, step, rounding, alive, spare)


@lru_cache(maxsize=1024)
def doubt_about(model: Model, constants: tuple[tuple[str, float], ...]) -> tuple[str, Node]:
    """Why the model guarantees nothing with these constants, if so; and its invariant."""
    verdict = verdict_of(model)
    invariant = verdict.invariant or model.invariant or model.safe
    if verdict.status != "proved":
        return str(model.error(f"it is not proved ({verdict.status}: {verdict.reason})")), invariant
    try:
        model.check_constants(dict(constants))
    except ValueError as error:
        return str(error), invariant
    return "", invariant


class Layout:
    """Where each name's value and error lie in a `Bank`, as the columns that `address_of` takes."""

    def __init__(self, model: Model, constants: Variables, sensed: Variables, chosen: Variables) -> None:
        self.values, self.errors = (
            {after(DURATION): kernels.DURATION},
            {after(DURATION): kernels.DURATION_ERROR},
        )
        start = kernels.HEADER
        for names in (sensed, tuple(map(after, sensed)), tuple(f"chosen {name}" for name in chosen)):
            for k, name in enumerate(names):
                self.values[name], self.errors[name] = start + k, start + len(names) + k
            start += 2 * len(names)
        self.values |= {name: ~(kernels.CONSTANTS + k) for k, name in enumerate(constants)}
        self.sensed, self.chosen = ([it for it in names if it in model.names] for names in (sensed, chosen))
        self.constants, self.pre = constants, [*constants, *self.sensed]
        # A chosen value lasts through the round, unless an ODE moves it on.
        held = [name for name in self.chosen if name not in model.evolving]
        self.post = list(dict.fromkeys([*held, *self.sensed, *([DURATION] if model.evolving else [])]))
        self.ends = [f"chosen {name}" if name in held else after(name) for name in self.post]

    def columns(self, values: Sequence[str], errors: Sequence[str] = ()) -> tuple[int, ...]:
        return *(self.values[name] for name in values), *(self.errors[name] for name in errors)

    def edge_columns(self) -> tuple[int, ...]:
        """The arguments of a test of `domain_edge` after the step."""
        last = [end for name, end in zip(self.post, self.ends, strict=True) if name != DURATION]
        return *self.columns([*self.constants, *last]), ~kernels.TOLERANCE, *self.columns((), last)


def allowing(
    model: Model, at: Layout, measured: Variables, rounding: float
) -> tuple[MonitorRecipe, MonitorRecipe]:
    """The controller monitor, and the laws that the state must be able to meet. An action needs both."""
    sandbox, laws = without_laws(model, measured, set(at.pre))
    controller = monitor_recipe(sandbox, "controller", at.pre, at.chosen, at.sensed, rounding)
    return controller, condition_recipe(laws, at.pre, at.sensed)


@lru_cache(maxsize=256)
def _monitors(
    model: Model,
    world: Model,
    invariant: Node,
    constants: Variables,
    sensed: Variables,
    chosen: Variables,
    measured: Variables,
    rounding: float,
) -> tuple[int, ...]:
    at = Layout(model, constants, sensed, chosen)
    state = at.columns(at.pre, at.sensed)

    controller, laws = (it.compiled() for it in allowing(model, at, measured, rounding))
    proposal = at.columns([*at.pre, *(f"chosen {name}" for name in at.chosen)], at.sensed)

    physics = compile_monitor(world, "model", at.pre, at.post, uncertain=[*at.sensed, *map(after, at.post)])
    step = *at.columns(at.pre + at.ends, at.sensed + at.ends), ~kernels.TOLERANCE
    known = [name for name in at.post if name != DURATION]
    boundary = compile_condition(domain_edge(model, known), [*constants, *known, SLACK], uncertain=known)

    assumed = [it for it in conjuncts(model.assumptions) if not it.free.isdisjoint(at.sensed)]
    condition = compile_condition(all_of(invariant, *assumed), at.pre, uncertain=at.sensed)
    monitors = controller, laws, physics, boundary, condition
    return tuple(map(address_of, monitors, (proposal, state, step, at.edge_columns(), state)))


@lru_cache(maxsize=256)
def _quantitative(model: Model, constants: Variables, sensed: Variables, chosen: Variables) -> int:
    at = Layout(model, constants, sensed, chosen)
    monitor = compile_monitor(model, "quantitative", at.pre, at.post)
    return address_of(monitor, at.columns(at.pre + at.ends))


def without_laws(model: Model, measured: Variables, known: set[str]) -> tuple[Model, Node]:
    """Split off what every ODE's domain says of values that the controller leaves alone, such as `v >= 0`,
    and the ranges of the `measured` values, which take the place of their draws.

    An env that follows the model obeys these laws whatever it is told, so they need only be possible. Were
    they required of every state within a sensor's error, a car at rest could never move.
    """
    ranged = (known - set(model.writes)) | set(measured)
    model = measuring(model, measured)
    body, kept = model.loop.parts[0], known - set(model.controls)
    odes = [] if assigned_first(body)[1] else find(body, "ode")  # a round with no ODE obeys no domain
    domains = [conjuncts(ode.parts[1]) for ode in odes]
    laws = [it for each in domains[:1] for it in each if it.free <= kept and all(it in d for d in domains)]
    changes = {
        ode: ode.with_parts((ode.parts[0], all_of(*(it for it in domain if it not in laws))))
        for ode, domain in zip(odes, domains, strict=True)
    }
    steps = list(operands(replace(body, changes), ";"))
    for k, test in enumerate(itertools.takewhile(lambda it: it.op == "?", steps)):
        if test.free <= ranged and not test.free.isdisjoint(measured):
            steps[k] = test.with_parts([all_of()])  # by its place, as the same test later on is a guard
            laws.append(test.parts[0])
    rest = {body: Node(";", tuple(steps))} if laws else {}
    return dataclasses.replace(model, formula=replace(model.formula, rest)), all_of(*laws)


def domain_edge(model: Model, known: Sequence[str]) -> Node:
    """That an ODE is at the edge of its domain, where it may be unable to go on.

    Timers that are not `known` have no say: they run out with the period.
    """
    rates, slack = find(model.loop.parts[0], "rate"), Node("variable", name=SLACK)
    timers = set(model.evolving) - {it.name for it in rates if it.parts[0].free} - set(known)
    edges = [
        it.parts[0] - it.parts[1]
        for ode in find(model.loop.parts[0], "ode")
        for it in find(ode.parts[1], *COMPARISONS)
        if it.free.isdisjoint(timers) and not it.free.isdisjoint(model.evolving)
    ]
    return any_of(*(all_of(compare(edge, "<=", slack), compare(edge, ">=", -slack)) for edge in edges))
