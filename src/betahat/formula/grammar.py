"""Text to a syntax tree, with R's precedence. Nothing here evaluates anything."""

import functools
import math
import re
from typing import Any

import lark

from betahat.core.errors import FormulaError
from betahat.formula import syntax
from betahat.formula.syntax import Node

MAX_LENGTH = 1_000_000
MAX_DEPTH = 100

_GRAMMAR = rf"""
?start: either | either TILDE either -> binary | TILDE either -> unary
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum COMPARE sum -> binary
?sum: product ((PLUS | MINUS) product)*
?product: special | product (STAR | SLASH) special -> binary
?special: colon | special PERCENT colon -> binary
?colon: signed | colon COLON signed -> binary
?signed: power | (PLUS | MINUS) signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number | STRING -> string | NAME -> name | QUOTED -> quoted
     | NAME "(" (argument ("," argument)*)? ")" -> call
     | "(" either ")" -> group
argument: (NAME "=")? either

TILDE: "~"
OR: "||" | "|"
AND: "&"
NOT: "!"
COMPARE.2: "==" | "!=" | "<=" | ">=" | "<" | ">"
PLUS: "+"
MINUS: "-"
STAR: "*"
SLASH: "/"
PERCENT: "%in%" | "%%" | "%/%"
COLON: ":"
POWER.2: "^" | "**"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /{syntax.NAME_PATTERN}/
QUOTED: /`(\\.|[^`\\])*`/s
STRING: /"(\\.|[^"\\])*"/s | /'(\\.|[^'\\])*'/s
%ignore /\s+/
%ignore PACKAGE
PACKAGE.3: /(splines|stats|base)::/
"""


def _unquote(token: str) -> str:
    return re.sub(r"\\([\\`'\"])", r"\1", token[1:-1])


class _Builder(lark.Transformer[lark.Token, Node]):
    def number(self, items: list[str]) -> Node:
        if not math.isfinite(number := float(items[0])):
            raise FormulaError(
                f"The number {items[0][:30]} in the formula is too large. Reduce it."
            )
        return syntax.constant_node(number)

    def string(self, items: list[str]) -> Node:
        return syntax.constant_node(_unquote(items[0]))

    def name(self, items: list[str]) -> Node:
        if (name := str(items[0])) in syntax.CONSTANTS:
            return syntax.constant_node(syntax.CONSTANTS[name])
        return syntax.operation_node(".") if name == "." else syntax.name_node(name)

    def quoted(self, items: list[str]) -> Node:
        return syntax.name_node(_unquote(items[0]))

    def group(self, items: list[Node]) -> Node:
        return syntax.operation_node("(", items[0])

    def unary(self, items: list[Any]) -> Node:
        return syntax.operation_node(str(items[0]), items[1])

    def binary(self, items: list[Any]) -> Node:
        left, operator, right = items
        return syntax.operation_node("^" if operator == "**" else str(operator), left, right)

    def sum(self, items: list[Any]) -> Node:
        return syntax.sum_node(["+", *map(str, items[1::2])], items[::2])

    def argument(self, items: list[Any]) -> tuple[str, Node]:
        return (str(items[0]) if len(items) == 2 else ""), items[-1]

    def call(self, items: list[Any]) -> Node:
        function, arguments = str(items[0]), items[1:]
        for place, (keyword, node) in enumerate(arguments if function in syntax.GROUPED else ()):
            if keyword == "by" and isinstance(name := getattr(node, "value", None), str):
                arguments[place] = keyword, syntax.name_node(name)  # as Python's options spell it
        return syntax.call_node(function, arguments)


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def _syntax_error(text: str, position: int) -> FormulaError:
    start = max(0, position - 60)
    excerpt = re.sub(r"\s", " ", text[start : position + 40])
    if position >= len(text):
        cause = "it ends too soon. Finish the last term, and close every parenthesis"
    elif text[position] == "=":
        cause = "'=' is unexpected. Put ~ between the outcome and the predictors, and == to compare"
    else:
        cause = (
            f"{text[position]!r} is unexpected. Join terms with +, and put a name that has "
            "spaces or symbols in backticks, as in `my column`"
        )
    return FormulaError(
        f"Cannot read the formula: {cause}.\n  {excerpt}\n  {'^':>{position - start + 1}}"
    )


def _check_depth(text: str) -> None:
    """Refuse deep nesting from the tokens alone, before a tree is built for it."""
    chain = [0]  # for each open parenthesis, the operators since the last + or comma
    after_operand = False
    for token in _parser().lex(text):
        is_operand = token.type in ("NAME", "QUOTED", "NUMBER", "STRING", "RPAR")
        if token == "(":
            chain.append(1)
        elif token == ")" and len(chain) > 1:
            chain.pop()
        elif token in ("+", "-", ",") and after_operand:
            chain[-1] = int(len(chain) > 1)
        elif not is_operand:
            chain[-1] += 1
        after_operand = is_operand
        if sum(chain) > MAX_DEPTH:
            raise FormulaError(
                f"The formula nests more than {MAX_DEPTH} operations inside each other. "
                "Compute the inner part as a column of the data."
            )


def check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Write . for all the other columns."
        )


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    check_length(text)
    try:
        if len(text) > MAX_DEPTH:
            _check_depth(text)
        tree: Any = _parser().parse(text)
    except lark.UnexpectedInput as error:
        at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        raise _syntax_error(text, len(text) if at_end else error.pos_in_stream or 0) from None
    assert isinstance(tree, Node)
    return tree
