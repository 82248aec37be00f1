"""The terms of a binding file: read as .kyx, and compiled with a bound on their rounding."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numba.np.unsafe import ndarray

from handrail.envs.runtime.batches import prepared
from handrail.envs.runtime.compiled import entry
from handrail.shield.binding.functions import rounding_of
from handrail.shield.logic.kernel.definitions import suggestion
from handrail.shield.logic.kernel.floating import Ball, terms_source
from handrail.shield.logic.kernel.generated import load_function
from handrail.shield.logic.kernel.limits import Unsupported
from handrail.shield.logic.kernel.parser import Parser
from handrail.shield.logic.kernel.spelling import PYTHON, Spelling
from handrail.shield.logic.kernel.syntax import PIECEWISE, Node, number, substitute, variable, walk
from handrail.shield.logic.kernel.tokens import Tokens

to_fixed_tuple: Any = ndarray.to_fixed_tuple
_ARRAYS = ("obs", "action")
_ARITHMETIC = ("number", "variable", "+", "neg", "*", "/", "^")


def element(array: str, index: int) -> Node:
    """The variable `obs[index]` or `action[index]`."""
    return variable(f"{array}[{index}]")


def indices(array: str, *terms: Node) -> list[int]:
    """The entries of `obs` or `action` that the terms read, in order."""
    found = (re.fullmatch(rf"{array}\[(\d+)\]", name) for term in terms for name in term.free)
    return sorted({int(it[1]) for it in found if it})


class _TermParser(Parser):
    def _atom(self) -> Node:
        tokens = self.tokens
        if not (tokens.at(*_ARRAYS) and tokens.peek(1).text == "["):
            atom = super()._atom()
            if (atom.op, atom.name, len(atom.parts)) == ("call", "sqrt", 1):
                return Node("^", (atom.parts[0], number(Fraction(1, 2))))
            return variable(atom.name) if atom.op == "call" and not atom.parts else atom
        array, _, index = tokens.next().text, tokens.next(), tokens.peek().text
        if not re.fullmatch(r"\d{1,9}", index) or tokens.peek(1).text != "]" or tokens.peek(2).text == "[":
            raise ValueError(f"`{array}` takes one index from 0, as in {array}[0]; rows follow each other")
        tokens.next(), tokens.next()
        return element(array, int(index))


def parse_term(text: str, array: str | None, constants: Mapping[str, Node]) -> Node:
    """A term over the constants and the entries of `array`. A mistake raises a `ValueError`."""
    try:
        tokens = Tokens(text, "")
        term = _TermParser(tokens).expression()
        if tokens.peek().kind != "end":
            raise tokens.unexpected("the end of the term")
        for it in walk(term):
            if it.op not in _ARITHMETIC and not (it.op == "call" and PIECEWISE.get(it.name) == len(it.parts)):
                raise ValueError(
                    "a term is made of numbers, + - * / ^, abs(x), min(x, y), max(x, y), sqrt(x)"
                )
        for name in sorted(term.free - constants.keys()):
            if not name.startswith(f"{array}["):
                known = f"{array}[i] and the constants" if array else "only the constants"
                raise ValueError(f"it may use {known}, not `{name}`{suggestion(name, list(constants))}")
        _source([substitute(term, constants)], array or "")
    except (ValueError, Unsupported) as error:
        raise ValueError(f"in `{text[:80]}`, " + re.sub(r"^:\d+:\d+: ", "", str(error))) from None
    return term


def _source(terms: list[Node], array: str, spelling: Spelling = PYTHON) -> str:
    """The arguments are numbered, so that no text of the file's becomes code."""
    read = indices(array, *terms)
    inputs = {element(array, k).name: Ball(f"x{k}", f"rounding * {spelling.absolute}(x{k})") for k in read}
    return terms_source(terms, inputs, [*(it.value for it in inputs.values()), "rounding"], spelling)


@dataclass(frozen=True)
class CompiledTerms:
    """`sense` or `control` from a file: a term over the flat `array` for each of `names`.

    It is a function like the user's own, and also runs compiled on a batch.
    """

    array: str
    names: tuple[str, ...]
    terms: tuple[Node, ...]
    rounding = rounding_of(float)

    def __call__(self, argument: Any) -> dict[str, float]:
        return dict(zip(self.names, self.many(argument, 1)[0].tolist(), strict=True))

    def __reduce__(self) -> Any:
        return CompiledTerms, (self.array, self.names, self.terms)

    def many(self, arguments: Any, count: int) -> np.ndarray:
        """The values (count, names)."""
        return self.with_errors(arguments, count, 0.0, _NO_ERRORS)

    def with_errors(self, arguments: Any, count: int, rounding: float, stated: np.ndarray) -> np.ndarray:
        """The values, then bounds on their errors, if each entry is off by a relative `rounding`."""
        table = np.empty((count, len(self.names) + len(stated)))
        self._run(np.asarray(arguments, float).ravel(), table, rounding, stated)
        return table

    def source(self, spelling: Spelling) -> str:
        """A function of the entries that the terms read, then `rounding`. It gives values, then errors."""
        return _source(list(self.terms), self.array, spelling)

    def require_within(self, space: Space) -> None:
        if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            raise ValueError(
                f"{self.array}[i] needs an array, not {space}; flatten it outside the env's step"
            )
        self.require_size(int(np.prod(space.shape or ())), "the env")

    def require_size(self, size: int, owner: str) -> None:
        if (last := max(self._columns, default=-1)) >= size:
            raise ValueError(
                f"the binding reads {self.array}[{last}], but {owner} has only up to {self.array}[{size - 1}]"
            )

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array(indices(self.array, *self.terms), np.int64)

    @cached_property
    def _run(self) -> Callable[..., None]:
        function = load_function(self.source(PYTHON), "A binding's terms", lambda: None)
        given = _NO_ERRORS, np.empty((0, 0)), 0.0, _NO_ERRORS
        return prepared(_compile_rows(function, len(self.names)), self._columns, given=given)


_NO_ERRORS = np.empty(0)


@cache
def _compile_rows(function: Callable[..., Any], names: int) -> Callable[..., None]:
    arity = function.__code__.co_argcount

    @entry
    def rows(
        columns: np.ndarray, entries: np.ndarray, table: np.ndarray, rounding: float, stated: np.ndarray
    ) -> None:
        count, width = len(table), len(entries) // max(len(table), 1)
        if count and len(columns) and columns[-1] >= width:
            raise ValueError("the binding reads past the end of an observation or action")
        arguments = np.empty(arity)
        arguments[-1] = rounding
        for i in range(count):
            for k in range(len(columns)):
                arguments[k] = entries[i * width + columns[k]]
            results = function(*to_fixed_tuple(arguments, arity))
            for k in range(names):
                table[i, k] = results[k]
            for k in range(len(stated)):
                table[i, names + k] = results[names + k] + stated[k]

    return rows


@dataclass(frozen=True)
class Menu:
    """`control` for discrete actions: what each of them chooses, in order."""

    choices: tuple[Mapping[str, float], ...]

    def __call__(self, index: int) -> Mapping[str, float]:
        return self.choices[index]

    def require_within(self, space: Space) -> None:
        if not isinstance(space, spaces.Discrete) or space.n != len(self.choices):
            raise ValueError(f"control lists {len(self.choices)} discrete actions, but the env has {space}")
