"""Quantifier elimination for variables of degree one or two. Its results are checked with z3 before use.

Linear variables go by substitution and by Fourier–Motzkin, quadratic ones by virtual substitution.
Each step splits on the signs of coefficients and never multiplies by them, so the formulas that come out
stay tight when they are evaluated with a tolerance.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from handrail.shield.logic.arithmetic import certainly, defined
from handrail.shield.logic.ideals import Ring
from handrail.shield.logic.limits import Unsupported, time_left
from handrail.shield.logic.polynomial import Polynomial, difference, invert, polynomial, total
from handrail.shield.logic.syntax import (
    COMPARISONS,
    FALSE,
    QUANTIFIERS,
    TRUE,
    Node,
    all_of,
    any_of,
    compare,
    conjuncts,
    join,
    map_comparisons,
    negate,
    negation_normal,
    operands,
    substitute,
    variable,
)

Signs = frozenset[int]
_SIGNS = {op: frozenset(sign for sign in (-1, 0, 1) if holds(sign, 0)) for op, holds in COMPARISONS.items()}
_OPS = {signs: op for op, signs in _SIGNS.items()}
_ANY = frozenset((-1, 0, 1))
_MAX_CASES = 100


def quantifier_free(formula: Node) -> Node:
    """An equivalent formula with no quantifier, or `Unsupported`."""
    formula = negation_normal(formula)
    if formula.op == "forall":
        return negate(quantifier_free(negate(formula)))
    if formula.op == "exists":
        return eliminate([formula.name], formula.parts[0])
    return (
        join(formula.op, map(quantifier_free, formula.parts))
        if formula.ops.intersection(QUANTIFIERS)
        else formula
    )


def eliminate(names: Sequence[str], formula: Node, *, lossy: bool = False) -> Node:
    """A formula equivalent to `formula` holding for some values of `names`.

    If `lossy`, it is only implied by that: conjuncts that are hard to deal with are left out.
    """
    facts = []
    for fact in conjuncts(formula):
        try:
            facts += operands(quantifier_free(fact), "&")
        except Unsupported:
            if not lossy:
                raise
    cases = list(itertools.islice(_cases(names, facts, lossy), _MAX_CASES + 1))
    if len(cases) > _MAX_CASES:
        raise Unsupported(f"eliminating the unobserved variables takes more than {_MAX_CASES} cases")
    return factored(cases)


def _cases(names: Sequence[str], facts: list[Node], lossy: bool) -> Iterator[list[Node]]:
    time_left()
    facts = simplified(facts)
    names = [name for name in names if any(name in fact.free for fact in facts)]
    if not names:
        yield from [] if FALSE in facts else [facts]
        return
    name = min(names, key=lambda it: _cost(it, facts))
    if lossy and _cost(name, facts)[0]:
        facts = [it for it in facts if name not in it.free or len(_coefficients(it, name) or ()) == 2]
    for case in _without(name, facts):
        yield from _cases(names, conjuncts(case), lossy)


def _coefficients(fact: Node, name: str) -> list[Polynomial] | None:
    return difference(fact).coefficients(name) if fact.op in COMPARISONS else None


def _linear_equations(name: str, facts: list[Node]) -> list[tuple[int, Node]]:
    """Equations that can be solved for `name`, each with how awkward that is, the easiest first."""
    found = []
    for fact in facts:
        if fact.op == "=" and name in fact.free and len(row := _coefficients(fact, name) or []) == 2:
            renames = all(side.op == "variable" for side in fact.parts) and "⁺" in fact.parts[0].name
            found.append((0 if renames else 1 if row[1].constant else 1 + row[1].node().size, fact))
    return sorted(found, key=lambda item: item[0])


def _cost(name: str, facts: list[Node]) -> tuple[int, int, int]:
    rows = [_coefficients(fact, name) for fact in facts if name in fact.free]
    degree = max(len(row) - 1 if row else 2 for row in rows)
    if equations := _linear_equations(name, facts):
        return (0, equations[0][0], 0) if equations[0][0] <= 1 else (1, degree, equations[0][0])
    return 2, degree, len(rows)


def _without(name: str, facts: list[Node]) -> Iterator[Node]:
    """Cases that together say that the facts hold for some value of `name`, or that come closer to it."""
    involved = [fact for fact in facts if name in fact.free]
    rest = all_of(*(fact for fact in facts if name not in fact.free))
    equations = _linear_equations(name, facts)
    if equations and equations[0][0] <= 1:
        equation = equations[0][1]
        constant, slope = _coefficients(equation, name) or []
        value = (-constant * slope.reciprocal()).node()
        for own, other in (equation.parts, equation.parts[::-1]):
            value = other if own == variable(name) and name not in other.free else value
        others = (
            substitute(fact, {name: value}) for fact in (*involved, defined(equation)) if fact != equation
        )
        yield all_of(*(it if it.op != "=" or difference(it) else defined(it) for it in (rest, *others)))
        return
    for fact in involved:
        if fact.op == "|":
            yield from (all_of(*(part if it == fact else it for it in facts)) for part in fact.parts)
            return
        if _coefficients(fact, name) is None or name in defined(fact).free:
            if certainly(fact) == fact:
                raise Unsupported(f"`{name.partition('#')[0]}` occurs under a root")
            yield all_of(*(certainly(it) if it == fact else it for it in facts))
            return
    rest = all_of(rest, *map(defined, involved))
    rows = [(_coefficients(fact, name) or [], fact.op) for fact in involved]
    known = _signs_known(facts)
    pivots = [_coefficients(equations[0][1], name) or []] if equations else [row for row, _ in rows]
    for row in pivots:
        if len(row) > 1 and len(_signs_of(row[-1], known)) > 1:
            for sign in sorted(_signs_of(row[-1], known), reverse=True):
                lowered = [(it[:-1] if it == row and not sign else it, op) for it, op in rows]
                changed = (compare(_value(it, polynomial(variable(name))).node(), op) for it, op in lowered)
                yield all_of(
                    rest, _sign_is(row[-1], _OPS[frozenset([sign])]), *(involved if sign else changed)
                )
            return
        if len(row) > 1 and _signs_of(row[-1], known) == {0}:
            lowered = [(it[:-1] if it == row else it, op) for it, op in rows]
            yield all_of(
                rest, *(compare(_value(it, polynomial(variable(name))).node(), op) for it, op in lowered)
            )
            return
    if equations:
        constant, slope = pivots[0]
        yield all_of(rest, *(_at_ratio(row, op, -constant, slope, known) for row, op in rows))
    elif any(len(row) > 3 for row, _ in rows):
        raise Unsupported(f"`{name.partition('#')[0]}` occurs to a power above 2")
    elif all(len(row) <= 2 and op != "!=" for row, op in rows):
        yield all_of(rest, *_fourier_motzkin(rows, known))
    else:
        yield from (all_of(rest, case) for case in _virtual_substitution(rows, known))


Row = tuple[list[Polynomial], str]  # a polynomial's coefficients in one variable, and how it compares to 0
Known = dict[Polynomial, Signs]


def _value(row: list[Polynomial], at: Polynomial) -> Polynomial:
    return total(coefficient * at**power for power, coefficient in enumerate(row))


def _at_ratio(row: list[Polynomial], op: str, above: Polynomial, below: Polynomial, known: Known) -> Node:
    (sign,) = _signs_of(below, known)
    scaled = total(c * (above * sign) ** k * (below * sign) ** (len(row) - 1 - k) for k, c in enumerate(row))
    return _sign_is(scaled, op, known)


def _fourier_motzkin(rows: list[Row], known: Known) -> Iterator[Node]:
    bounds: dict[bool, list[tuple[Polynomial, Polynomial, bool]]] = {True: [], False: []}
    for row, op in rows:
        if len(row) == 1:
            yield _sign_is(row[0], op, known)
            continue
        constant, slope = (it * (-1 if "<" in op else 1) for it in row)
        bounds[_signs_of(slope, known) == {1}].append((constant, slope, "=" not in op))
    for (c, rising, strict), (d, falling, also) in itertools.product(bounds[True], bounds[False]):
        yield _sign_is(d * rising - c * falling, ">" if strict or also else ">=", known)


def _virtual_substitution(rows: list[Row], known: Known) -> Iterator[Node]:
    """Weispfenning's test points: minus infinity, each root, and just right of a strict bound's root."""
    one = Polynomial.of(1)
    equations = [(row, op) for row, op in rows if op == "=" and len(row) > 1]
    if not equations:
        yield all_of(*(_sign_is(row[-1] * (-1) ** (len(row) - 1), op, known) for row, op in rows))
    for row, op in equations[:1] or [it for it in rows if len(it[0]) > 1]:
        (sign,) = _signs_of(row[-1], known)
        if len(row) == 2:
            roots = [(row[0] * -sign, Polynomial(), one, row[1] * sign)]
        else:
            radicand = row[1] * row[1] - row[0] * row[2] * 4
            roots = [(row[1] * -sign, one * side, radicand, row[2] * 2 * sign) for side in (-1, 1)]
        for root in roots:
            just_right = op in ("<", ">", "!=")
            holds = (_near_root(other, relation, root, just_right, known) for other, relation in rows)
            yield all_of(_sign_is(root[2], ">=", known), *holds)


Root = tuple[Polynomial, Polynomial, Polynomial, Polynomial]  # (a + b*sqrt(c))/d, with d > 0


def _near_root(row: list[Polynomial], op: str, root: Root, just_right: bool, known: Known) -> Node:
    if just_right and len(row) > 1:  # it has a leading coefficient that is not zero, so it is not flat there
        if op in ("=", "!="):
            return TRUE if op == "!=" else FALSE
        slope = [coefficient * power for power, coefficient in enumerate(row)][1:]
        turning = all_of(
            _near_root(row, "=", root, False, known), _near_root(slope, op[0], root, True, known)
        )
        return any_of(_near_root(row, op[0], root, False, known), turning)
    a, b, c, d = root
    p = q = Polynomial()  # the value, times a power of d, is p + q*sqrt(c)
    for power, coefficient in enumerate(reversed(row)):
        p, q = p * a + q * b * c + coefficient * d**power, p * b + q * a
    if not q:
        return _sign_is(p, op, known)
    if op in ("!=", ">", "<"):
        return negate(_near_root(row, {"!=": "=", ">": "<=", "<": ">="}[op], root, False, known))
    sign, norm = functools.partial(_sign_is, known=known), p * p - q * q * c
    if op == "=":
        return all_of(sign(p * q, "<="), sign(norm, "="))
    return any_of(all_of(sign(p, op), sign(norm, ">=")), all_of(sign(q, op), sign(norm, "<=")))


def _normalised(it: Polynomial) -> tuple[Polynomial, int]:
    """The multiple with coprime coefficients whose first is positive, and the multiplier's sign."""
    values = it.terms.values()
    sign = 1 if it.terms[min(it.terms, key=lambda monomial: (not monomial, monomial))] > 0 else -1
    scale = Fraction(math.lcm(*(c.denominator for c in values)), math.gcd(*(c.numerator for c in values)))
    return it * (scale * sign), sign


def _signs_known(facts: Iterable[Node]) -> Known:
    known: Known = {}
    for fact in facts:
        if fact.op in COMPARISONS and difference(fact):
            key, sign = _normalised(difference(fact))
            known[key] = known.get(key, _ANY) & {sign * it for it in _SIGNS[fact.op]}
    return known


def _signs_of(it: Polynomial, known: Known) -> Signs:
    """The signs that a polynomial may have, as far as what is known of it and of its factors shows."""
    if not it:
        return frozenset([0])
    signs = {0}
    for monomial, coefficient in it.terms.items():
        product = {1 if coefficient > 0 else -1}
        for factor, power in monomial:
            own = known.get(Polynomial.of(1, ((factor, 1),)), _ANY)
            product = {a * b ** abs(power) for a in product for b in own}
        signs = {s for a in signs for b in product for s in (_ANY if a * b < 0 else [a or b])}
    key, sign = _normalised(it)
    return frozenset(signs) & {sign * own for own in known.get(key, _ANY)}


def _sign_is(it: Polynomial, op: str, known: Known | None = None) -> Node:
    """`it op 0`, less the factors whose sign is known, with the negative monomials moved to the right."""
    known = known or {}
    for factor in it.factors:
        power = min(dict(monomial).get(factor, 0) for monomial in it.terms)
        signs = _signs_of(Polynomial.of(1, ((factor, power),)), known) if power > 0 else _ANY
        if signs in ({1}, {-1}):
            it *= Polynomial.of(min(signs), invert(((factor, power),)))
    for key, signs in known.items():
        if signs in ({1}, {-1}) and len(key.terms) > 1:
            while it and (quotient := _exact_quotient(it, key)):
                it = quotient * min(signs)
    signs = _signs_of(it, known)
    if signs <= _SIGNS[op] or not signs & _SIGNS[op]:
        return TRUE if signs <= _SIGNS[op] else FALSE
    key, sign = _normalised(it)
    if len(key.terms) == 1 and len(key.factors) == 1 and key.degree > 0 and op in ("=", "!="):
        key = polynomial(key.factors[0].node)
    left = Polynomial(item for item in key.terms.items() if item[1] > 0)
    return compare(left.node(), _OPS[frozenset(sign * own for own in _SIGNS[op])], (left - key).node())


def _exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    if dividend.fraction()[1] or divisor.fraction()[1] or dividend.degree < divisor.degree:
        return None
    (quotient,), remainder = Ring(()).divide(dividend, [divisor])
    return None if remainder else quotient


def simplified(facts: list[Node]) -> list[Node]:
    """The same conjunction, without what its comparisons plainly imply. `[FALSE]` if they plainly clash."""
    for index in reversed(range(len(facts))):
        known = _signs_known(facts[:index] + facts[index + 1 :])

        def settle(atom: Node, known: Known = known) -> Node:
            signs = _signs_of(difference(atom), known)
            return defined(atom) if signs <= _SIGNS[atom.op] else atom if signs & _SIGNS[atom.op] else FALSE

        settled = map_comparisons(facts[index], settle)
        if settled == FALSE or frozenset() in known.values():
            return [FALSE]
        facts = facts[:index] + operands(settled, "&") + facts[index + 1 :]
    return facts


def factored(cases: list[list[Node]]) -> Node:
    """The disjunction of these conjunctions, with what they share taken out."""
    cases = [case for case in cases if FALSE not in case]
    sets = [frozenset(case) for case in cases]
    cases = [
        it
        for i, it in enumerate(cases)
        if not any(other < sets[i] for other in sets) and sets[i] not in sets[:i]
    ]
    if len(cases) <= 1:
        return all_of(*cases[0]) if cases else FALSE
    shared = [fact for fact in cases[0] if all(fact in case for case in cases)]
    cases = [[fact for fact in case if fact not in shared] for case in cases]
    facts = list(dict.fromkeys(fact for case in cases for fact in case))
    commonest = max(facts, key=lambda fact: sum(fact in case for case in cases))
    having, lacking = [it for it in cases if commonest in it], [it for it in cases if commonest not in it]
    return all_of(*shared, any_of(factored(having), factored(lacking)))
