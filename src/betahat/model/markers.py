"""The model that a formula calls for by its own syntax, as s(x) calls for a gam."""

from betahat.core.errors import FormulaError
from betahat.formula.grammar import parse
from betahat.formula.random_terms import has_random_terms
from betahat.formula.rewriting import variables_in
from betahat.model.registry import MODELS, ModelSpec

# By the function or operator of a term, the model's name in the registry.
_MARKED = {"s": "gam"}


def model_for(formula: str) -> ModelSpec | None:
    """None where any model could take the formula."""
    try:
        sides = parse(formula).children
    except FormulaError:  # the model that knows the data's columns can say more of it
        return None
    if has_random_terms(formula):
        return MODELS["mixed"]
    for node in (node for side in sides for node in variables_in(side)):
        marker = getattr(node, "function", getattr(node, "operator", ""))
        if spec := MODELS.get(_MARKED.get(marker, "")):
            return spec
    return None
