"""lag(x, 1:3) is short for (lag(x, 1) + lag(x, 2) + lag(x, 3)), and so is any such list of periods."""

from betahat.core.errors import FormulaError
from betahat.formula.syntax import Call, Constant, Node, Operation, constant_node, with_children
from betahat.formula.time_functions import is_over_time

_MOST_TERMS = 10_000


def _is_list(node: Node) -> bool:
    is_range = isinstance(node, Operation) and node.operator == ":"
    return (is_range or (isinstance(node, Call) and node.function == "c")) and not node.is_column()


def _members(node: Node, call: Node) -> list[Node]:
    match node:
        case Call(function="c") if node.children:
            return [member for child in node.children for member in _members(child, call)]
        case Operation(
            operator=":", children=(Constant(value=float(first)), Constant(value=float(last)))
        ) if 0 <= last - first < _MOST_TERMS:
            return [constant_node(first + step) for step in range(int(last - first) + 1)]
        case Constant():
            return [node]
    raise FormulaError(
        f"In {call.text}, list up to {_MOST_TERMS:,} periods as rising whole numbers, as in 1:12 or"
        " c(1, 2, 12)."
    )


def spelt_out(variable: Node) -> list[Node]:
    """The variable once for each period in its list; alone, if it has none."""
    options = [
        _members(child, variable)
        if is_over_time(variable) and _is_list(child)
        else spelt_out(child)
        for child in variable.children
    ]
    pairs = enumerate(zip(options, variable.children, strict=True))
    if not (listed := [place for place, (own, child) in pairs if own != [child]]):
        return [variable]
    if len(listed) > 1 or len(options[listed[0]]) > _MOST_TERMS:
        raise FormulaError(
            f"{variable.text} may have one list of periods, of up to {_MOST_TERMS:,}. Write the"
            " others as terms of their own."
        )
    before, after = variable.children[: listed[0]], variable.children[listed[0] + 1 :]
    return [with_children(variable, [*before, child, *after]) for child in options[listed[0]]]
