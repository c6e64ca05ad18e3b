"""How s() is written in a formula. s(x, by = g) is short for g + s(x):g."""

from collections.abc import Iterable

from betahat.core.errors import FormulaError
from betahat.formula.catalog import traits_of
from betahat.formula.syntax import Call, Node, call_node


def without_by(smooth: Call) -> tuple[Call, Node | None]:
    """The smooth alone, and what it was to be multiplied by."""
    arguments = list(zip(smooth.keywords, smooth.children, strict=True))
    by = [child for keyword, child in arguments if keyword == "by"]
    if not by:
        return smooth, None
    if len(by) > 1:
        raise FormulaError(f"{smooth.text} gives by twice. Write by = interaction(a, b).")
    return call_node(smooth.function, [pair for pair in arguments if pair[0] != "by"]), by[0]


def require_smooths_as_terms(variables: Iterable[Node], others: Iterable[Node]) -> None:
    """`others` are the outcome and the offsets."""
    inner = [*others, *(child for node in variables for child in node.children)]
    for part in (part for node in inner for part in node.walk()):
        if traits_of(part).is_smooth:
            raise FormulaError(
                f"{part.text} must be a term of the right side, and not part of an expression. To"
                " smooth a transform, write s(log(x)); for a product, s(x, by = z)."
            )
