"""Reads KeYmaera X archives: entries, their declarations and their problems."""

import os
import re
from dataclasses import replace
from pathlib import Path

from handrail.shield.logic.definitions import BUILT_IN, FORMULA, PROGRAM, TERM, Definition, Scope
from handrail.shield.logic.limits import MAX_FILE_BYTES, Unsupported
from handrail.shield.logic.model import Model
from handrail.shield.logic.parser import Parser
from handrail.shield.logic.tokens import Token, Tokens

_HEADERS = ("ArchiveEntry", "Theorem", "Lemma", "Exercise")
_SORTS = {"Real": TERM, "R": TERM, "Bool": FORMULA, "B": FORMULA, "HP": PROGRAM}
_DEFINED_BY = {TERM: "=", FORMULA: "<->", PROGRAM: "::="}


def load_models(path: str | os.PathLike[str]) -> list[Model]:
    """Every entry of a .kyx file. A mistake raises a `ValueError` that gives file, line and column."""
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path}: a model file may have at most {MAX_FILE_BYTES:,} bytes")
    return parse_models(Path(path).read_text(encoding="utf-8-sig", errors="replace"), str(path))


def parse_models(text: str, file: str = "<text>") -> list[Model]:
    """Every entry of .kyx text. An entry with no header takes the name of the file."""
    tokens = Tokens(text, file)
    shared: dict[str, Definition] = {}
    models: list[Model] = []
    try:
        while tokens.peek().kind != "end" or not models:
            if tokens.accept("SharedDefinitions"):
                _read_definitions(tokens, shared)
            else:
                models.append(_read_entry(tokens, shared))
    except Unsupported as error:
        raise tokens.error(str(error), tokens.peek().offset) from None
    return models


def _read_entry(tokens: Tokens, shared: dict[str, Definition]) -> Model:
    start = tokens.peek().offset
    name, headed = Path(tokens.file).stem, tokens.accept(*_HEADERS)
    if headed:
        if tokens.peek(1).text == ":":
            tokens.take("name")
            tokens.next()
        name = re.sub(r'\\([\\"])', r"\1", tokens.take("string").text[1:-1])
        tokens.accept(".")
    own: dict[str, Definition] = {}
    variables: dict[str, Token] = {}
    _skip_metadata(tokens)
    while not tokens.accept("Problem"):
        if tokens.accept("Definitions", "Functions"):
            _read_definitions(tokens, own)
        elif tokens.accept("ProgramVariables", "Variables"):
            _read_variables(tokens, variables)
        else:
            raise tokens.unexpected("`Definitions`, `ProgramVariables` or `Problem`")
        _skip_metadata(tokens)
    tokens.accept(".")
    problem = Parser(tokens).expression()
    _read_end(tokens)
    _skip_metadata(tokens)
    if headed:
        _read_end(tokens)
    for token in variables.values():
        if token.text in own:
            raise tokens.error(
                f"`{token.text}` is declared both as a constant and as a variable", token.offset
            )
    definitions = {key: it for key, it in (shared | own).items() if key not in variables}
    scope = Scope(tokens, definitions, variables)
    try:
        formula = scope.expand(problem)
    except Unsupported as error:
        raise tokens.error(str(error), problem.offset) from None
    constants = tuple(key for key, it in definitions.items() if it.is_constant)
    return Model(name, formula, constants, tuple(scope.variables), tokens.place(start))


def _skip_metadata(tokens: Tokens) -> None:
    while tokens.peek(1).kind == "string" and tokens.peek().kind == "name" and not tokens.at(*_HEADERS):
        tokens.next()
        tokens.next()
        tokens.accept(".", ";")


def _read_end(tokens: Tokens) -> None:
    tokens.expect("End")
    if tokens.peek().kind == "name" and tokens.peek(1).text == ".":
        tokens.next()
    tokens.expect(".")


def _read_variables(tokens: Tokens, variables: dict[str, Token]) -> None:
    tokens.accept(".")
    while not tokens.at("End"):
        tokens.expect("Real", "R")
        variables |= {token.text: token for token in _read_names(tokens)}
        tokens.expect(";", ".")
    _read_end(tokens)


def _read_names(tokens: Tokens) -> list[Token]:
    names = [tokens.take("name")]
    while tokens.accept(","):
        names.append(tokens.take("name"))
    return names


def _read_definitions(tokens: Tokens, definitions: dict[str, Definition]) -> None:
    tokens.accept(".")
    while not tokens.at("End"):
        for name, definition in (
            _read_import(tokens) if tokens.accept("import") else _read_declaration(tokens)
        ):
            if name in definitions:
                raise tokens.error(f"`{name}` is defined twice", definition.offset)
            built_in = definition.sort == TERM and definition.body is None and not definition.is_constant
            if not (name in BUILT_IN and built_in):
                definitions[name] = definition
        tokens.expect(";", ".")
    _read_end(tokens)


def _read_import(tokens: Tokens) -> list[tuple[str, Definition]]:
    for word in ("kyx", ".", "math", "."):
        tokens.expect(word)
    if tokens.accept("*"):
        names = [Token("name", "pi", tokens.peek().offset)]
    elif tokens.accept("{"):
        names = _read_names(tokens)
        tokens.expect("}")
    else:
        names = [tokens.take("name")]
    return [(name.text, Definition(TERM, None, None, name.offset)) for name in names]


def _read_declaration(tokens: Tokens) -> list[tuple[str, Definition]]:
    implicit = tokens.accept("implicit")
    if not tokens.at(*_SORTS):
        raise tokens.unexpected("`Real`, `Bool`, `HP`, `import` or `End`")
    sort, parser = _SORTS[tokens.next().text], Parser(tokens)
    declared: list[tuple[str, Definition]] = []
    while not declared or tokens.accept(","):
        name = tokens.take("name")
        definition = Definition(sort, _read_parameters(tokens), None, name.offset)
        if tokens.accept(_DEFINED_BY[sort]):
            body = parser.block() if implicit or sort == PROGRAM else parser.expression()
            definition = definition if implicit else replace(definition, body=body)
        declared.append((name.text, definition))
    return declared


def _read_parameters(tokens: Tokens) -> tuple[str, ...]:
    names: list[str] = []
    if tokens.accept("("):
        while not tokens.accept(")"):
            if names:
                tokens.expect(",")
            tokens.expect("Real", "R")
            if tokens.at(*names):
                raise tokens.error(f"two parameters are called `{tokens.peek().text}`", tokens.peek().offset)
            names.append(tokens.next().text if tokens.peek().kind == "name" else f"._{len(names)}")
    return tuple(names)
