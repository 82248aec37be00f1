"""ModelPlex (Mitsch and Platzer): the formula that says whether a program can take one state to another.

In a monitor `x` is a variable's value before the round, and `x⁺` its value after.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from handrail.shield.logic.arithmetic import certainly
from handrail.shield.logic.calculus import Calculus, assume
from handrail.shield.logic.elimination import eliminate
from handrail.shield.logic.execution import State, Statements, advance, flow
from handrail.shield.logic.limits import Unsupported
from handrail.shield.logic.model import Model
from handrail.shield.logic.search import Search
from handrail.shield.logic.signs import factored
from handrail.shield.logic.solver import Solver
from handrail.shield.logic.syntax import (
    ZERO,
    Node,
    all_of,
    any_of,
    compare,
    conjuncts,
    connected,
    find,
    operands,
    quantify,
    replace,
    variable,
)

DURATION = "(duration)"
"""A post-state name for the time that the round's ODEs ran, whether or not the model has a clock."""

_CHECK_SECONDS = (0.2, 2.0, 20.0)


def after(name: str) -> str:
    return f"{name}⁺"


@dataclass(frozen=True)
class Path:
    """A way through the program: how it relates the two states and `hidden` symbols, and its monitor."""

    hidden: tuple[str, ...]
    relation: Node
    monitor: Node
    exact: bool


@dataclass(frozen=True)
class Monitor:
    """A synthesised monitor. `notes` say where a model monitor accepts more than the program can do."""

    formula: Node
    paths: tuple[Path, ...]
    notes: tuple[str, ...]

    def check(self, solver: Solver) -> None:
        """Have z3 prove that the monitor accepts every run and, on the exact paths, nothing else."""
        for path in self.paths:
            _require(solver, path.relation, path.monitor)
            for group in connected(conjuncts(path.relation), set(path.hidden)) if path.exact else ():
                _require(solver, path.monitor, quantify("exists", path.hidden, all_of(*group)))
        some_path = any_of(*(path.monitor for path in self.paths))
        _require(solver, some_path, self.formula)
        _require(solver, self.formula, some_path)


def _require(solver: Solver, premise: Node, conclusion: Node) -> None:
    facts = operands(premise, "&")
    for goal in operands(conclusion, "&"):
        if goal in facts:
            continue
        nearby = [fact for fact in facts if fact.free <= goal.free]
        tries = (
            (s, it, method) for s in _CHECK_SECONDS for it in (facts, nearby) for method in ("nlsat", "smt")
        )
        if not any(
            solver.counterexample(map(certainly, it), goal, how, s).status == "unsat" for s, it, how in tries
        ):
            raise Unsupported("z3 did not confirm that the monitor agrees with the program")


def synthesise(model: Model, post: Sequence[str], solver: Solver, *, whole_round: bool) -> Monitor:
    """The model monitor of a whole round, or else the controller monitor, over these post-state names.

    The controller is the round up to its first ODE, whose domain must hold at time 0.
    """
    body, start = model.loop.parts[0], State().assign({DURATION: ZERO})
    notes: list[str] = []
    if whole_round:
        calculus = Calculus(solver, Search(model.formula, _CHECK_SECONDS[1]))
        ends = _rounds((_named(body, set(post) - set(model.evolving)),), start, model, calculus, notes)
    else:
        ends = (
            end.assume(end.read(rest[0].parts[1])) if rest else end for end, rest in advance((body,), start)
        )
    paths = []
    for end in ends:
        relation = all_of(*end.conditions(), *(compare(variable(after(it)), "=", end[it]) for it in post))
        paths.append(_path(end.symbols, relation, notes if whole_round else None))
    formula = factored([operands(path.monitor, "&") for path in paths])
    return Monitor(formula, tuple(paths), tuple(dict.fromkeys(notes)))


def condition(formula: Node, names: Sequence[str]) -> Monitor:
    """Where a formula can hold, whatever its variables other than `names` may be."""
    relation = State().read(formula)
    path = _path(tuple(sorted(relation.free - set(names))), all_of(*conjuncts(relation)), None)
    return Monitor(path.monitor, (path,), ())


def _path(hidden: tuple[str, ...], relation: Node, notes: list[str] | None) -> Path:
    try:
        return Path(hidden, relation, eliminate(hidden, relation), exact=True)
    except Unsupported as error:
        if notes is None:
            raise
        notes.append(f"Some conditions are left out, because {error}.")
        return Path(hidden, relation, eliminate(hidden, relation, lossy=True), exact=False)


def _named(program: Node, names: set[str]) -> Node:
    """Write `a := A` as `a := *; ?a = A`, so that all branches share one plant, in terms of `a⁺`."""
    changes = {
        it: Node(";", (Node(":*", name=it.name), Node("?", (compare(variable(it.name), "=", it.parts[0]),))))
        for it in find(program, ":=")
        if it.name in names and it.name not in it.parts[0].free
    }
    return replace(program, changes)


def _rounds(
    statements: Statements, state: State, model: Model, calculus: Calculus, notes: list[str]
) -> Iterator[State]:
    for reached, rest in advance(statements, state):
        if not rest:
            yield reached
            continue
        run = flow(rest[0], reached)
        now = run.now
        if not run.solved:
            notes.append(
                f"The ODE {{{rest[0].parts[0]}}} has no polynomial solution. The monitor checks its domain"
                " and the differential invariants that z3 proved for rounds that start in the loop invariant."
            )
            context = assume(State(), model.assumptions, model.invariant or model.safe).facts
            now = now.assume(*calculus.proved_cuts(run, context, Search(model.formula, 0).description(run)))
        elapsed = run.time if now[DURATION] == ZERO else now[DURATION] + run.time
        yield from _rounds(rest[1:], now.assign({DURATION: elapsed}), model, calculus, notes)
