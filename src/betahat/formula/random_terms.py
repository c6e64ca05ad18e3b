"""lme4's terms, such as (x | g), and the formula that is left without them."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from betahat.core.errors import FormulaError
from betahat.formula.grammar import parse
from betahat.formula.outcomes import sides_of
from betahat.formula.syntax import Call, Name, Node, Operation, Sum, call_node

_BARS = ("|", "||")
_TERM_OPERATORS = ("(", "+", "-", ":", "*", "/", "^", "%in%")


class RandomTerm(NamedTuple):
    """`effects` is the right side of a formula, whose columns vary by the levels of all `groups`."""

    effects: str
    groups: tuple[Node, ...]
    is_correlated: bool

    @property
    def grouping(self) -> str:
        return ":".join(node.name if isinstance(node, Name) else node.text for node in self.groups)

    @property
    def factor(self) -> Node:
        """The expression that gives each row's level."""
        if len(self.groups) == 1:
            return call_node("factor", [("", self.groups[0])])
        return functools.reduce(
            lambda a, b: call_node("interaction", [("", a), ("", b)]), self.groups
        )

    @property
    def text(self) -> str:
        groups = ":".join(node.text for node in self.groups)
        return f"({self.effects} {'|' if self.is_correlated else '||'} {groups})"


def _operator(node: Node) -> str:
    return node.operator if isinstance(node, Operation) else ""


def _unbracketed(node: Node) -> Node:
    while _operator(node) == "(":
        node = node.children[0]
    return node


def _bracketed_bars(node: Node) -> Iterator[Node]:
    """Inside a function, a bar is a logical or; outside all brackets, it sets off instruments."""
    if _operator(node) == "(" and _operator(inner := _unbracketed(node)) in _BARS:
        yield inner
    elif isinstance(node, Sum) or _operator(node) in _TERM_OPERATORS:
        for child in node.children:
            yield from _bracketed_bars(child)


def has_random_terms(formula: object) -> bool:
    if not isinstance(formula, str) or "|" not in formula:
        return False
    tree = parse(formula)
    return _operator(tree) == "~" and any(_bracketed_bars(tree.children[-1]))


def _summands(node: Node) -> Iterator[tuple[str, Node]]:
    if isinstance(node, Sum):
        yield from zip(node.signs, node.children, strict=True)
    else:
        yield "+", node


def _groupings(node: Node, bar: Node) -> list[tuple[Node, ...]]:
    """As in lme4, a/b stands for b:a and then a."""
    match node := _unbracketed(node):
        case Name() | Call() if node.column_names():
            return [(node,)]
        case Operation(operator=":", children=(left, right)):
            return [a + b for a in _groupings(left, bar) for b in _groupings(right, bar)]
        case Operation(operator="/", children=(left, right)):
            outer = _groupings(left, bar)
            return [*(inner + outer[0] for inner in _groupings(right, bar)), *outer]
    raise FormulaError(
        f"In ({bar.text}), the bar must be followed by a column of groups, a:b or a/b. For crossed"
        " groups, write a term for each, as in (1 | a) + (1 | b)."
    )


def _terms_in(bar: Node) -> Iterator[RandomTerm]:
    effects, groups = bar.children
    if _operator(effects) in _BARS or any(_bracketed_bars(effects)):
        raise FormulaError(f"({bar.text}) has two bars. For b within a, write (1 | a/b).")
    if any(part.text == "." or getattr(part, "function", "") == "offset" for part in bar.walk()):
        raise FormulaError(
            f"({bar.text}) can hold no dot or offset. Name the predictors that vary."
        )
    for grouping in _groupings(groups, bar):
        yield RandomTerm(effects.text, tuple(dict.fromkeys(grouping)), _operator(bar) == "|")


def split_random(formula: str) -> tuple[str, tuple[RandomTerm, ...]]:
    """The formula of the fixed effects, and the random terms."""
    left, right = sides_of(formula)
    fixed, random = [], list[RandomTerm]()
    for sign, node in _summands(right):
        bars = list(_bracketed_bars(node))
        if not bars:
            fixed.append(f"{sign} {node.text}")
        elif sign == "+" and bars == [_unbracketed(node)]:
            random += _terms_in(bars[0])
        else:
            raise FormulaError(
                f"({bars[0].text}) must be added as a term of its own, as in y ~ x + (x | g)."
            )
    if not random:
        raise FormulaError(
            f"{formula} has no random term. Add one in brackets, as in y ~ x + (1 | g), or use ols."
        )
    return f"{left.text} ~ {' '.join(fixed).removeprefix('+ ') or 1}", tuple(dict.fromkeys(random))


def joined(fixed: str, random: tuple[RandomTerm, ...]) -> str:
    """The inverse of `split_random`."""
    return " + ".join([fixed, *(term.text for term in random)])
