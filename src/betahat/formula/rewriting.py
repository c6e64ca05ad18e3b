"""A user's formula with some variables replaced, and all else as it was written."""

from collections.abc import Iterator, Mapping, Sequence, Set

from betahat.formula.catalog import traits_of
from betahat.formula.grammar import parse
from betahat.formula.lag_ranges import spelt_out
from betahat.formula.outcomes import sides_of
from betahat.formula.smooth_terms import without_by
from betahat.formula.syntax import Call, Node, Operation, Sum, call_node, operation_node, quote

_TERM_OPERATORS = ("(", "+", "-", ":", "*", "/", "^", "%in%")


def rewrite(formula: str, changes: Mapping[str, str], response: str = "", added: str = "") -> str:
    """`changes` maps a variable's text to its new text; `added` is one more term."""
    left, right = sides_of(formula)
    hidden = changes.keys() - {node.text for node in variables_in(right)}  # from the dot
    terms = _rewritten(right, changes, hidden, is_outermost=True)
    if added:
        terms += f" + {added}"
    return f"{response or left.text} ~ {terms}"


def dot_without(formula: str, names: Sequence[str]) -> str:
    """With these columns taken out of its dot."""
    right = sides_of(formula)[1]
    dot = " - ".join([".", *map(quote, names)])
    summands = right.children if isinstance(right, Sum) else (right,)
    n_dots = sum(node.text == "." for node in right.walk())
    is_plain = n_dots == sum(node.text == "." for node in summands)
    return rewrite(formula, {".": dot if is_plain else f"({dot})"})


def unsmoothed(formula: str) -> str:
    """With x in place of each s(x)."""
    smooths = (node for node in variables_in(sides_of(formula)[1]) if traits_of(node).is_smooth)
    changes = {node.text: as_term(node.children[0]) for node in smooths}
    return rewrite(formula, changes) if changes else formula


def as_term(expression: Node) -> str:
    """Within I(), if its operator would otherwise combine terms."""
    return f"I({expression.text})" if _joins_terms(expression) else expression.text


def _joins_terms(node: Node) -> bool:
    return isinstance(node, Sum) or (
        isinstance(node, Operation) and node.operator in _TERM_OPERATORS
    )


def variables_in(node: Node) -> Iterator[Node]:
    """What the terms of a right side are made of."""
    if _joins_terms(node):
        for child in node.children:
            yield from variables_in(child)
    else:
        for one in spelt_out(node):
            if isinstance(one, Call) and traits_of(one).is_smooth:
                yield from filter(None, without_by(one))
            else:
                yield one


def _rewritten_smooth(node: Call, changes: Mapping[str, str]) -> str:
    smooth, by = without_by(node)
    if by is None:
        return node.text
    curve, by = (parse(changes.get(part.text, part.text)) for part in (smooth, by))
    if not (isinstance(curve, Call) and traits_of(curve).is_smooth):
        return f"({curve.text} * {as_term(by)})"
    arguments = [*zip(curve.keywords, curve.children, strict=True), ("by", by)]
    return call_node(curve.function, arguments).text


def _rewritten(
    node: Node, changes: Mapping[str, str], hidden: Set[str], is_outermost: bool = False
) -> str:
    if node.text in changes:
        return changes[node.text]
    if not _joins_terms(node) and (several := spelt_out(node)) != [node]:
        texts = [_rewritten(one, changes, hidden) for one in several]
        is_same = texts == [one.text for one in several]
        return node.text if is_same else f"({' + '.join(texts)})"
    if isinstance(node, Call) and traits_of(node).is_smooth:
        return _rewritten_smooth(node, changes)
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
