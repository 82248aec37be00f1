"""The proof rules for connectives, programs, loops and ODEs.

Whatever needs a guess comes from an `Advisor`, and is proved here before it is used. The rules are:

- Loop: Induction on its `@invariant`. An inner loop's may use `old(x)`. With none, the search tries the
  entry's unused predicates, the claim, and the largest inductive set among its conjuncts and the initial
  ones.
- ODE with a polynomial solution: The solution, checked by differentiation.
- Other ODE: Variables with no such solution are known only through the domain and *cuts*, which are facts
  proved to hold throughout.
- Cut: Differential induction, Darboux's rule, the criterion of Liu, Zhan and Zhao up to order 4, or
  weakening. The search tries annotations, the claim, initial facts, first integrals, signs and linear bounds.
- Arithmetic: z3. A question in many variables is split into lemmas.
- An assumed or tested `[a]p`: Expanded exactly, if it has no loop and its ODEs have polynomial solutions.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from handrail.shield.logic.kernel import syntax
from handrail.shield.logic.kernel.arithmetic import defined
from handrail.shield.logic.kernel.execution import Flow, State, advance, flow
from handrail.shield.logic.kernel.invariance import Valid, is_invariant
from handrail.shield.logic.kernel.limits import Unsupported
from handrail.shield.logic.kernel.linear import SmallLemma, refute_linearly
from handrail.shield.logic.kernel.solver import Answer, Solver
from handrail.shield.logic.kernel.syntax import TRUE, Node, conjuncts, negate, substitute, variable, written

DEFINED = "an assignment is defined"


@dataclass(frozen=True)
class Gap:
    """An obligation that was not proved. `claim` is in the model's variables, and `answer` is z3's."""

    role: str
    claim: Node
    state: State
    answer: Answer


@dataclass(frozen=True)
class Selection:
    """Some of the hypotheses of an obligation, and what z3 is said to have answered.

    With `lemmas`, the question was put to `refute_linearly`.
    """

    hypotheses: tuple[Node, ...]
    answer: Answer
    lemmas: tuple[SmallLemma, ...] | None = None


class Advisor(Protocol):
    """Makes the guesses. A wrong one can cost a proof, but not give a false one."""

    def select(self, facts: Sequence[Node], denial: Sequence[Node], effort: float) -> Selection:
        """Hypotheses that the solver has refuted, from among the facts and the negated goal."""

    def invariants(self, calculus: "Calculus", loop: Node, state: State, goal: Node) -> Iterable[Node]:
        """Candidates for the loop's invariant; at least one."""

    def instances(self, fact: Node, state: State) -> Iterable[list[str]]:
        """Symbols worth putting for the variables of a fact that starts with `forall`s."""

    def cuts(self, calculus: "Calculus", run: Flow, goal: Node) -> Iterable["Cuts"]:
        """Batches of candidates for the ODE's invariants; at least one. The goal is tried after each."""


@dataclass(frozen=True)
class Cuts:
    """Formulas in the flow's symbols, the highest derivative to take, and the share of the usual effort."""

    formulas: Iterable[Node]
    order: int = 1
    effort: float = 1.0


class Calculus:
    """Proves goals by the rules, with z3 for their arithmetic."""

    def __init__(self, solver: Solver, advisor: Advisor) -> None:
        self.solver, self.advisor = solver, advisor
        self.invariants: dict[Node, Node] = {}  # the last one that closed the proof of each loop

    def gap(self, state: State, goal: Node, role: str) -> Gap | None:
        """None if the goal is proved to hold in the state."""
        return next(self._gaps(state, syntax.negation_normal(goal), role), None)

    def _gaps(self, state: State, goal: Node, role: str) -> Iterator[Gap]:
        boxes = [part for part in goal.parts if "box" in part.ops and part.op != "!"]
        match goal:
            case Node("&", parts):
                for part in parts:
                    yield from self._gaps(state, part, role)
            case Node("|", parts) if boxes:
                others = (negate(part) for part in parts if part != boxes[-1])
                yield from self._gaps(assume(state, *others), boxes[-1], role)
            case Node("forall", (body,), name):
                yield from self._gaps(state.forget([name]), body, role)
            case Node("box", (program, post)):
                for reached, rest in advance((program,), state):
                    yield from self._undefined(reached)
                    reached = replace(reached, needs=())
                    if not rest:
                        yield from self._gaps(reached, syntax.negation_normal(post), role)
                        continue
                    after = Node("box", (Node(";", rest[1:]), post)) if rest[1:] else post
                    if gap := (self._loop if rest[0].op == "loop" else self._ode)(
                        rest[0], reached, after, role
                    ):
                        yield gap
            case _:
                answer = self.decide(state, state.read(goal))
                if answer.status != "unsat":
                    yield Gap(role, goal, state, answer)

    def _undefined(self, state: State) -> Iterator[Gap]:
        for known, condition in state.needs:
            answer = self.decide(replace(state, facts=state.facts[:known]), condition)
            if answer.status != "unsat":
                yield Gap(DEFINED, condition, state, answer)

    def _loop(self, loop: Node, state: State, goal: Node, role: str) -> Gap | None:
        """Induction. Only what the body writes is forgotten, so facts about constants are kept."""
        gaps = []
        for candidate in self.advisor.invariants(self, loop, state, goal):
            start, invariant = remembering(state, candidate)
            if (gap := self.induction(loop, start, invariant, goal, role)) is None:
                self.invariants[loop] = invariant if invariant == candidate else TRUE
                return None
            gaps.append(gap)
        return gaps[-1]

    def induction(self, loop: Node, state: State, invariant: Node, goal: Node, role: str) -> Gap | None:
        """None if the invariant is proved to hold after any number of rounds, and to give the goal."""
        anytime = during(loop, state, invariant)
        return (
            self.gap(state, invariant, "the invariant holds at first")
            or self.gap(anytime, goal, role)
            or self.gap(anytime, Node("box", (loop.parts[0], invariant)), "the invariant is kept")
        )

    def _ode(self, ode: Node, state: State, goal: Node, role: str) -> Gap | None:
        """The solution where there is one, then differential cuts, then weakening."""
        run = flow(ode, _with_known_parameters(self._with_instances(state), ode), self.valid())
        now, gaps = run.now, list[Gap]()
        for cuts in self.advisor.cuts(self, run, goal):
            proved = self.proved_cuts(replace(run, now=now), (), cuts)
            now = now.assume(*proved)
            if proved or not gaps:
                gap = self.gap(now, goal, role)
                if gap is None:
                    return None
                gaps.append(gap)
        return gaps[-1]

    def _with_instances(self, state: State) -> State:
        for fact in state.facts:
            for symbols in self.advisor.instances(fact, state):
                state = state.assume(instance(fact, symbols))
        return state

    def proved_cuts(self, run: Flow, context: tuple[Node, ...], cuts: Cuts) -> list[Node]:
        """Those candidates that hold along the flow, given `context`. Each may rest on the ones before it."""
        run = replace(run, start=run.start.assume(*context))
        now, proved = run.now.assume(*context), []
        for formula in cuts.formulas:
            if formula not in now.facts and is_invariant(
                run, now, formula, self.valid(cuts.effort), cuts.order
            ):
                now = now.assume(formula)
                proved.append(formula)
        return proved

    def valid(self, effort: float = 1.0) -> Valid:
        """A test of whether a first-order formula, in a state's symbols, is proved from its facts."""
        return lambda state, goal: all(
            self.decide(state, it, effort).status == "unsat" for it in conjuncts(goal)
        )

    def decide(self, state: State, goal: Node, effort: float = 1.0) -> Answer:
        """The status is "unsat" if the facts prove the goal, and "sat" if they are shown not to."""
        if goal == TRUE:
            return Answer("unsat")
        denial = conjuncts(negate(goal))
        found = self.advisor.select(state.facts, denial, effort)
        if set(found.hypotheses) <= {*state.facts, *denial} and self._is_refuted(found):
            return Answer("unsat")
        return found.answer if found.answer.status == "sat" else Answer("unknown")

    def _is_refuted(self, found: Selection) -> bool:
        if found.lemmas is None:
            return self.solver.has_refuted(found.hypotheses)
        return refute_linearly(self.solver, found.hypotheses, found.lemmas, 0).status == "unsat"


def assume(state: State, *formulas: Node) -> State:
    """Add what can be read of these formulas. To leave an assumption out is always sound."""
    for formula in formulas:
        for part in conjuncts(formula):
            with contextlib.suppress(Unsupported):
                state = state.assume(state.read(part))
    return state


def instance(fact: Node, symbols: Iterable[str]) -> Node:
    for symbol in symbols:
        if fact.op == "forall":
            fact = substitute(fact.parts[0], {fact.name: variable(symbol)})
    return fact


def _with_known_parameters(state: State, ode: Node) -> State:
    """Write in the values of the ODE's parameters where the facts fix them, as `k = 2` does."""
    equations = [it.parts for it in state.facts if it.op == "=" and defined(it) == TRUE]
    known = {
        left.name: right
        for left, right in equations
        if left.op == "variable" and (not right.free or right.op == "variable")
    }
    parameters = ode.free.difference(written(ode))
    return state.assign({name: substitute(state[name], known) for name in parameters})


def remembering(state: State, formula: Node) -> tuple[State, Node]:
    """Put for each `old(term)` a new variable, which holds the value that the term has in this state."""
    ghosts = {}
    for call in syntax.find(formula, "call"):
        if call.name == "old":
            state, ghosts[call] = state.fresh("old")
            state = state.assign({ghosts[call].name: state.read(call.parts[0])})
    return state, syntax.replace(formula, ghosts)


def during(loop: Node, state: State, invariant: Node) -> State:
    """The state after any number of rounds of a loop that keeps the invariant."""
    changed = written(loop.parts[0])
    return assume(replace(state, steps=()).forget(changed).record(loop, changed), invariant)
