"""Guesses for the calculus: loop invariants, differential cuts, and how to put a question to z3.

Nothing here is trusted. A bad guess costs time, and cannot yield a proof.
"""

from collections.abc import Iterator

from handrail.shield.logic.calculus import Attempt, Calculus, Cuts
from handrail.shield.logic.execution import Flow, State
from handrail.shield.logic.syntax import QUANTIFIERS, Node, all_of


class Search:
    def __init__(self, problem: Node, seconds: float) -> None:
        self.problem, self.seconds = problem, seconds

    def attempts(self, facts: tuple[Node, ...], goal: Node, effort: float) -> Iterator[Attempt]:
        plain = frozenset(fact for fact in facts if not fact.ops.intersection(QUANTIFIERS))
        yield Attempt(plain, "nlsat", self.seconds * effort)
        yield Attempt(frozenset(facts), "nlsat", self.seconds * effort)
        yield Attempt(frozenset(facts), "smt", self.seconds * effort)

    def invariants(self, calculus: Calculus, loop: Node, state: State, goal: Node) -> Iterator[Node]:
        yield all_of(*loop.parts[1:]) if loop.parts[1:] else goal

    def cuts(self, calculus: Calculus, run: Flow, goal: Node) -> Iterator[Cuts]:
        yield Cuts(())

    def description(self, run: Flow) -> Cuts:
        return Cuts(())
