"""A user's formula with some variables replaced, and all else as it was written."""

from collections.abc import Iterator, Mapping, Set

from betahat.formula.outcomes import sides_of
from betahat.formula.syntax import Node, Operation, Sum, operation_node

_TERM_OPERATORS = ("(", "+", "-", ":", "*", "/", "^", "%in%")


def rewrite(formula: str, changes: Mapping[str, str], response: str = "", added: str = "") -> str:
    """`changes` maps a variable's text to its new text; `added` is one more term."""
    left, right = sides_of(formula)
    hidden = changes.keys() - set(_variables(right))  # they come from the dot
    terms = _rewritten(right, changes, hidden, is_outermost=True)
    if added:
        terms += f" + {added}"
    return f"{response or left.text} ~ {terms}"


def _joins_terms(node: Node) -> bool:
    return isinstance(node, Sum) or (
        isinstance(node, Operation) and node.operator in _TERM_OPERATORS
    )


def _variables(node: Node) -> Iterator[str]:
    if _joins_terms(node):
        for child in node.children:
            yield from _variables(child)
    else:
        yield node.text


def _rewritten(
    node: Node, changes: Mapping[str, str], hidden: Set[str], is_outermost: bool = False
) -> str:
    if node.text in changes:
        return changes[node.text]
    if isinstance(node, Sum):
        parts = (_rewritten(child, changes, hidden, is_outermost) for child in node.children)
        signed = dict.fromkeys(
            f"{sign} {text}" for sign, text in zip(node.signs, parts, strict=True)
        )
        return " ".join(signed).removeprefix("+ ")
    if node.text == "." and hidden:
        swapped = "." + "".join(f" - {old} + {changes[old]}" for old in changes if old in hidden)
        return swapped if is_outermost else f"({swapped})"
    if not (isinstance(node, Operation) and _joins_terms(node)):
        return node.text
    texts = [_rewritten(child, changes, hidden) for child in node.children]
    return operation_node(node.operator, *map(Node, texts)).text
