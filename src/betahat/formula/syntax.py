"""The tree of a parsed expression. Each node's `text` is how R would print it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from betahat.data.column import number_label

NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
CONSTANTS: dict[str, bool | float] = {
    "Inf": math.inf,
    "TRUE": True,
    "FALSE": False,
    "True": True,
    "False": False,
}
_TIGHT_OPERATORS = ("^", ":", "/", "%%", "%/%")


def quote(name: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(NAME_PATTERN, name) and name != "." and name not in CONSTANTS:
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


@dataclass(frozen=True)
class Node:
    """Two nodes are equal when they print alike."""

    text: str
    children: tuple["Node", ...] = field(default=(), compare=False)

    def walk(self) -> Iterator["Node"]:
        pending: list[Node] = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def column_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str = ""


@dataclass(frozen=True, eq=False)
class Constant(Node):
    value: float | str | bool = 0.0


@dataclass(frozen=True, eq=False)
class Operation(Node):
    """`operator` applied to one or two children; "(" stands for parentheses and "." for the dot."""

    operator: str = ""


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """A run of + and -, kept flat so that a formula of thousands of terms is not deep."""

    signs: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str = ""
    keywords: tuple[str, ...] = ()  # one for each child; "" where it is positional


def name_node(name: str) -> Name:
    return Name(quote(name), name=name)


def constant_node(value: float | str | bool) -> Constant:
    if isinstance(value, bool):
        return Constant(str(value).upper(), value=value)
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return Constant(f'"{escaped}"', value=value)
    return Constant(number_label(value).replace("inf", "Inf"), value=value)


def operation_node(operator: str, *children: Node) -> Operation:
    if operator == "(":
        text = f"({children[0].text})"
    elif len(children) == 2:
        joint = operator if operator in _TIGHT_OPERATORS else f" {operator} "
        text = joint.join(child.text for child in children)
    else:
        text = operator + "".join(child.text for child in children)
    return Operation(text, children, operator)


def sum_node(signs: list[str], children: list[Node]) -> Sum:
    rest = (f" {sign} {child.text}" for sign, child in zip(signs[1:], children[1:], strict=True))
    return Sum(children[0].text + "".join(rest), tuple(children), tuple(signs))


def call_node(function: str, arguments: list[tuple[str, Node]]) -> Call:
    listed = ", ".join(f"{key} = {node.text}" if key else node.text for key, node in arguments)
    children = tuple(node for _, node in arguments)
    return Call(f"{function}({listed})", children, function, tuple(key for key, _ in arguments))


def is_event(node: Node) -> bool:
    """Whether it counts periods since a treatment, whose time and start mean nothing apart."""
    return isinstance(node, Call) and node.function == "event"
