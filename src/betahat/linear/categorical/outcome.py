"""Which family an outcome of several classes calls for, and whether its order can be trusted."""

import itertools

from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.design.blueprint import Blueprint
from betahat.design.response import FACTOR_FUNCTIONS
from betahat.families.categorical import CATEGORICAL_FAMILIES, CategoricalFamily, categorical_family
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Node


def categorical_family_for(
    plan: Blueprint, name: str | None, link: str | None, **parameters: float | None
) -> CategoricalFamily | None:
    """The one that is named, or that three labels or more call for; None for any other model."""
    if name is None and len(plan.outcome.classes) > 2:
        name = "ordinal" if plan.outcome.is_ordered else "multinomial"
    if name is None or name.lower() not in CATEGORICAL_FAMILIES:
        return None
    family = categorical_family(name.lower(), link)
    for key, value in parameters.items():
        if value is not None:
            raise OptionError(f"The {family.name} family takes no {option(key)}. Remove it.")
    if family.shares_slopes:
        _require_order(plan)
    return family


def _are_rising_numbers(labels: tuple[str, ...]) -> bool:
    try:
        return all(low < high for low, high in itertools.pairwise(map(float, labels)))
    except ValueError:
        return False


def _lists_levels(node: Node) -> bool:
    match node:
        case Call(function="cut"):
            return True
        case Call(function=function, keywords=keywords) if function in FACTOR_FUNCTIONS:
            return "levels" in keywords or keywords[1:2] == ("",)
    return False


def _require_order(plan: Blueprint) -> None:
    """Text is sorted by its letters, which would put "High" before "Low"."""
    classes = plan.outcome.classes
    is_declared = plan.outcome.is_ordered or _lists_levels(parse(plan.response))
    if len(classes) > 2 and not (is_declared or _are_rising_numbers(classes)):
        example = ", ".join(map(repr, classes[:6]))
        raise DataError(
            f"{option('family', 'ordinal')} needs the order of {abbreviate(classes)}, and"
            f" {plan.response} declares none. List them from the lowest, as in"
            f" factor({plan.response}, levels=c({example})), or make the column an ordered category."
        )
