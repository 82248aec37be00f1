"""Looks for hypotheses that z3 can show to clash. Fewer of them, or another method, can save hours.

Nothing here is trusted: the calculus asks the solver whether it did refute the selection.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from handrail.shield.logic.arithmetic import approximate, possibly
from handrail.shield.logic.calculus import Selection
from handrail.shield.logic.solver import Answer, Solver
from handrail.shield.logic.syntax import COMPARISONS, QUANTIFIERS, Node, connected

METHODS = ("nlsat", "brown", "classic", "smt", "shuffled", "triangular")
_NEARLY_ZERO = Fraction(1, 10**20)  # irrational values come rounded


def select(
    solver: Solver, facts: Sequence[Node], denial: Sequence[Node], seconds: float, methods: Sequence[str]
) -> Selection:
    """Parts that share no symbol are solved apart, those with the `denial` of the goal first."""
    hypotheses = [*denial, *facts]
    groups = connected(hypotheses, frozenset().union(*(it.free for it in hypotheses)))
    groups.sort(key=lambda group: (set(group).isdisjoint(denial), sum(it.size for it in group)))
    values: dict[str, Fraction] = {}
    for thorough in (False, True):
        decided = True
        for group in groups:
            ours = [it for it in group if it in denial]
            if thorough and ours and len(methods) > 2:
                found = _thoroughly(solver, group, ours, seconds, methods)
            else:
                found = _ask(solver, group, seconds, methods[: 2 if thorough else 1])
            if found.answer.status == "unsat":
                return found
            values |= found.answer.values
            decided &= found.answer.status == "sat"
        if decided:
            break
    return Selection((), Answer("sat", values) if decided else Answer("unknown"))


def _ask(solver: Solver, hypotheses: Sequence[Node], seconds: float, methods: Sequence[str]) -> Selection:
    plain = [it for it in hypotheses if it.ops.isdisjoint(QUANTIFIERS)]
    if (
        len(plain) < len(hypotheses)
        and (found := _ask(solver, plain, seconds, methods)).answer.status == "unsat"
    ):
        return found
    for method in methods:
        answer = solver.refute(hypotheses, method, seconds)
        if answer.status != "unknown":
            break
    return Selection(tuple(hypotheses), answer)


def _thoroughly(
    solver: Solver, group: list[Node], denial: list[Node], seconds: float, methods: Sequence[str]
) -> Selection:
    """Start from the denial, and add only hypotheses that the solver's values break, the nearest first."""
    if (found := _ask(solver, group, seconds, methods[:2])).answer.status != "unknown":
        return found
    active = list(denial)
    others = [it for it in group if it not in active and it.ops.isdisjoint(QUANTIFIERS)]
    while (found := _ask(solver, active, seconds, methods)).answer.status == "sat":
        broken = [it for it in others if it not in active and not _holds(possibly(it), found.answer.values)]
        if not broken:
            break
        seen = frozenset().union(*(it.free for it in active))
        active.append(min(broken, key=lambda it: (it.free.isdisjoint(seen), len(it.free - seen), it.size)))
    return found if found.answer.status == "unsat" else _ask(solver, group, seconds, methods)


def _holds(formula: Node, values: Mapping[str, Fraction]) -> bool:
    if formula.op in ("&", "|"):
        return (all if formula.op == "&" else any)(_holds(part, values) for part in formula.parts)
    try:
        gap = approximate(
            formula.parts[0] - formula.parts[1], {it: values.get(it, Fraction(0)) for it in formula.free}
        )
    except ValueError:
        return False
    return COMPARISONS[formula.op](0 if abs(gap) < _NEARLY_ZERO else gap, 0)
