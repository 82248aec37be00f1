"""Parses terms, formulas and programs by precedence climbing. `definitions.py` checks sorts and names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction

from handrail.shield.logic.limits import MAX_DIGITS, MAX_NESTING
from handrail.shield.logic.syntax import COMPARISONS, FALSE, TRUE, Node
from handrail.shield.logic.tokens import Token, Tokens

COMPARISON, SUM, PRODUCT, POWER = 5, 6, 7, 8
PRECEDENCE = {"<->": 1, "->": 2, "|": 3, "&": 4, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "^": POWER}
PRECEDENCE |= dict.fromkeys(COMPARISONS, COMPARISON)
RIGHT_ASSOCIATIVE = ("->", "^")


class Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._nesting = 0

    def expression(self, level: int = 0) -> Node:
        """A term or formula whose operators bind at least as tightly as `level`."""
        tokens = self.tokens
        with self._nested():
            left = self._operand(level)
            while (binding := PRECEDENCE.get(tokens.peek().text, -1)) >= level:
                _, op, offset = tokens.peek()
                if op in ("&", "|", "+", "-"):
                    parts = [left]
                    while PRECEDENCE.get(tokens.peek().text) == binding:
                        minus = tokens.next().text == "-"
                        part = self.expression(binding + 1)
                        parts.append(Node("neg", (part,), offset=part.offset) if minus else part)
                    left = Node("+" if op == "-" else op, tuple(parts), offset=left.offset)
                    continue
                if op in COMPARISONS and left.op in COMPARISONS:
                    raise tokens.error("comparisons do not chain; write `a <= b & b <= c`", offset)
                tokens.next()
                right = self.expression(binding + (op not in RIGHT_ASSOCIATIVE))
                left = Node(op, (left, right), offset=left.offset)
            return left

    def _operand(self, level: int) -> Node:
        tokens = self.tokens
        offset = tokens.peek().offset
        if tokens.accept("-"):
            return Node("neg", (self.expression(max(level, PRODUCT)),), offset=offset)
        if tokens.accept("!"):
            return Node("!", (self.expression(COMPARISON),), offset=offset)
        if tokens.at("\\forall", "\\exists"):
            op, name = tokens.next().text[1:], tokens.take("name").text
            return Node(op, (self.expression(COMPARISON),), name, offset=offset)
        if tokens.at("[", "<"):
            op, closing = ("box", "]") if tokens.next().text == "[" else ("diamond", ">")
            program = self.program()
            tokens.expect(closing)
            return Node(op, (program, self.expression(COMPARISON)), offset=offset)
        atom = self._atom()
        return Node("'", (atom,), offset=offset) if tokens.accept("'") else atom

    def _atom(self) -> Node:
        tokens = self.tokens
        if tokens.accept("("):
            inner = self.expression()
            tokens.expect(")")
            return inner
        if tokens.at("."):  # the argument of a definition in the old syntax
            return Node("variable", name="._0", offset=tokens.next().offset)
        if tokens.peek().kind not in ("number", "name", "blank") or tokens.at("End"):
            raise tokens.unexpected("a term or a formula")
        kind, text, offset = token = tokens.next()
        if kind == "number":
            return Node("number", value=self._exact(token), offset=offset)
        if kind == "blank":
            return Node("blank", offset=offset)
        if text in ("true", "false"):
            return Node((TRUE if text == "true" else FALSE).op, offset=offset)
        if tokens.at("("):
            return Node("call", self._arguments(), text, offset=offset)
        return Node("variable", name=text, offset=offset)

    def _exact(self, token: Token) -> Fraction:
        exponent = token.text.lower().partition("e")[2]
        if len(token.text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS:
            raise self.tokens.error(f"a number may have at most {MAX_DIGITS} digits", token.offset)
        return Fraction(token.text)

    def _arguments(self) -> tuple[Node, ...]:
        self.tokens.expect("(")
        arguments = () if self.tokens.at(")") else self._separated(self.expression, ",")
        self.tokens.expect(")")
        return arguments

    def _separated(self, item: Callable[[], Node], separator: str) -> tuple[Node, ...]:
        items = [item()]
        while self.tokens.accept(separator):
            items.append(item())
        return tuple(items)

    def program(self) -> Node:
        with self._nested():
            branches = self._separated(self._sequence, "++")
            program = branches[0] if len(branches) == 1 else Node("++", branches)
            if self.tokens.accept("∩"):
                return _dual(Node("++", (_dual(program), _dual(self.program()))))
            return program

    def _sequence(self) -> Node:
        statements = [self._statement()]
        while not self.tokens.at("++", "∩", "}", "]", ">", "End", ""):
            statements.append(self._statement())
        return statements[0] if len(statements) == 1 else Node(";", tuple(statements))

    def _statement(self) -> Node:
        tokens = self.tokens
        if tokens.peek().kind == "blank":
            statement = self._atom()
        elif not tokens.at("{", "if"):
            statement = self._simple_statement()
            if not tokens.at("}", "]"):
                tokens.expect(";")
            return statement
        else:
            statement = self._conditional() if tokens.accept("if") else self._suffixed(self.block())
        tokens.accept(";")
        return statement

    def _simple_statement(self) -> Node:
        tokens = self.tokens
        kind, name, offset = tokens.peek()
        if tokens.accept("?"):
            return Node("?", (self.expression(),), offset=offset)
        if kind != "name":
            raise tokens.unexpected("a statement")
        tokens.next()
        if tokens.at(";", "}", "]"):
            return Node("program", name=name, offset=offset)
        name += "'" * tokens.accept("'")
        tokens.expect(":=")
        if tokens.accept("*"):
            return Node(":*", name=name, offset=offset)
        return Node(":=", (self.expression(),), name, offset=offset)

    def _conditional(self) -> Node:
        self.tokens.expect("(")
        condition = self.expression()
        self.tokens.expect(")")
        then = Node(";", (Node("?", (condition,)), self.block()))
        otherwise = Node("?", (Node("!", (condition,)),))
        if self.tokens.accept("else"):
            with self._nested():
                otherwise = Node(
                    ";", (otherwise, self._conditional() if self.tokens.accept("if") else self.block())
                )
        return Node("++", (then, otherwise))

    def block(self) -> Node:
        """A program or an ODE, in braces."""
        tokens = self.tokens
        tokens.expect("{")
        left_blank = tokens.peek().kind == "blank" and tokens.peek(1).text in ("&", ",")
        if left_blank or (tokens.peek(1).text, tokens.peek(2).text) == ("'", "="):
            equations = Node("equations", self._separated(self._equation, ","))
            inner = Node("ode", (equations, self.expression() if tokens.accept("&") else TRUE))
        else:
            inner = self.program()
        tokens.expect("}")
        return inner

    def _equation(self) -> Node:
        if self.tokens.peek().kind == "blank":
            return self._atom()
        name = self.tokens.take("name")
        self.tokens.expect("'")
        self.tokens.expect("=")
        return Node("rate", (self.expression(SUM),), name.text, offset=name.offset)

    def _suffixed(self, program: Node) -> Node:
        tokens = self.tokens
        while tokens.at("*", "^@", "×", "@"):
            _, suffix, offset = tokens.next()
            if suffix == "*":
                program = Node("loop", (program,))
            elif suffix != "@":
                program = _dual(program if suffix == "^@" else Node("loop", (_dual(program),)))
            else:
                annotation, formulas = tokens.take("name").text, self._arguments()
                if annotation not in ("invariant", "variant"):
                    raise tokens.error(
                        f"unknown annotation `@{annotation}`; did you mean `@invariant`?", offset
                    )
                if program.op not in ("loop", "ode", "dual"):
                    raise tokens.error("an annotation belongs after a loop's `*` or after an ODE", offset)
                if annotation == "invariant" and program.op != "dual":
                    program = program.with_parts(program.parts + formulas)
        return program

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise self.tokens.error(f"this is nested more than {MAX_NESTING} deep", self.tokens.peek().offset)
        yield
        self._nesting -= 1


def _dual(program: Node) -> Node:
    return Node("dual", (program,))
