"""Formulas with several outcomes, written as cbind(a, b) ~ x."""

from betahat.core.errors import FormulaError
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Name, Node, Operation, name_node


def sides_of(formula: object) -> tuple[Node, Node]:
    tree = parse(formula) if isinstance(formula, str) else None
    if not (isinstance(tree, Operation) and tree.operator == "~" and len(tree.children) == 2):
        raise FormulaError(
            "A formula needs an outcome, ~ and predictors, as in 'y ~ x', and comes first. Got"
            f" {type(formula).__name__}."
        )
    return tree.children[0], tree.children[1]


def split_outcomes(formula: str, others: list[str] | None = None) -> dict[str, str]:
    """By outcome, its own formula; empty if there is only one. A dot on the left stands for `others`."""
    left, right = sides_of(formula)
    for node in left.walk():
        if isinstance(node, Call) and node.function == "cbind":
            members = node.children
        elif node.text == "." and others is not None:
            members = tuple(map(name_node, others))
        else:
            continue
        if not members:
            raise FormulaError(f"{formula} has no outcome. List them, as in cbind(a, b).")
        before, _, after = left.text.partition(node.text)
        texts = [
            m.text if isinstance(m, Name | Call) or not before + after else f"({m.text})"
            for m in members
        ]
        return {
            getattr(m, "name", m.text): f"{before}{text}{after} ~ {right.text}"
            for m, text in zip(members, texts, strict=True)
        }
    return {}
