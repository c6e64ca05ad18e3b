"""The model that a formula calls for by its own syntax, as s(x) calls for a gam."""

from betahat.core.errors import FormulaError
from betahat.formula.grammar import parse
from betahat.formula.random_terms import has_random_terms
from betahat.formula.rewriting import variables_in
from betahat.formula.syntax import Call
from betahat.model.registry import MODELS, ModelSpec


def model_for(formula: str) -> ModelSpec | None:
    """None where any model could take the formula."""
    try:
        sides = parse(formula).children
    except FormulaError:  # the model that knows the data's columns can say more of it
        return None
    if has_random_terms(formula):
        return MODELS["mixed"]
    variables = (node for side in sides for node in variables_in(side))
    has_smooth = any(isinstance(node, Call) and node.function == "s" for node in variables)
    return MODELS["gam"] if has_smooth else None
