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
GROUPED = ("rank", "demean", "scale", "winsorize")  # the functions that take `by`
_CALENDAR = ("year", "quarter", "month", "week", "day", "weekday", "hour")
_COUNTED_IN_PERIODS = ("trend", "season", "phase", "fourier")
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

    def is_column(self) -> bool:
        """Whether it has a value for each row, as a constant has not."""
        return any(isinstance(node, Name) or is_calendar(node) for node in self.walk())

    def measured_names(self) -> tuple[str, ...]:
        """Its columns, but for those that only make groups."""
        if isinstance(self, Name):
            return (self.name,)
        names = (name for child in measured_in(self) for name in child.measured_names())
        return tuple(dict.fromkeys(names))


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


def is_calendar(node: Node) -> bool:
    return isinstance(node, Call) and node.function in (*_CALENDAR, *_COUNTED_IN_PERIODS)


def reads_time(node: Node) -> bool:
    """Whether it names no column and takes the fit's time, as trend() and month() do."""
    return is_calendar(node) and not node.column_names()


def phase_of(fourier: Call) -> Call:
    """phase(12) for fourier(12, 2): the one number of which its waves are functions."""
    arguments = zip(fourier.keywords, fourier.children, strict=True)
    periods = [("", child) for keyword, child in arguments if keyword.lower() != "k"]
    return call_node("phase", periods[:1])


def place_of_by(node: Node) -> int | None:
    """Which argument makes the groups, in a call such as rank(x, by = date)."""
    if not isinstance(node, Call) or node.function not in GROUPED:
        return None
    if "by" in node.keywords:
        return node.keywords.index("by")
    return 1 if node.function in ("rank", "demean") and node.keywords == ("", "") else None


def by_of(node: Node) -> Node | None:
    return None if (place := place_of_by(node)) is None else node.children[place]


def measured_in(node: Node) -> list[Node]:
    """Its children, but for one that makes groups."""
    by = place_of_by(node)
    return [child for place, child in enumerate(node.children) if place != by]


def with_children(node: Node, children: list[Node]) -> Node:
    if isinstance(node, Call):
        return call_node(node.function, list(zip(node.keywords, children, strict=True)))
    if isinstance(node, Sum):
        return sum_node(list(node.signs), children)
    return operation_node(node.operator, *children) if isinstance(node, Operation) else node
