"""Formulas with random terms in a validation, where only a mixed model can take them as written."""

from dataclasses import replace
from typing import Any

from betahat.formula.random_terms import has_random_terms, split_random
from betahat.model.registry import names_where
from betahat.validation.aiming import Entrants
from betahat.validation.learners import Learner, learner_of, learners_of

_USUAL_RIVALS = names_where(
    lambda spec: spec.compared == "by default" and "number" in spec.outcomes
)


def with_mixed(formula: Any, learners: Entrants) -> tuple[Any, Entrants]:
    """The formula of the shared rows, and the learners with a mixed model among them.

    Trees get the groups as factors. The other rivals get the fixed terms alone.
    """
    if not has_random_terms(formula):
        return formula, learners
    fixed, random = split_random(formula)
    with_factors = " + ".join(dict.fromkeys([fixed, *(term.factor.text for term in random)]))
    if learners is None:
        learners = learners_of(_USUAL_RIVALS)
    if not any(learner.takes_random_terms for learner in learners):
        learners = [learner_of("mixed"), *learners]

    def with_formula(learner: Learner) -> Learner:
        if learner.formula is None and learner.takes_random_terms:
            return replace(learner, formula=formula)
        if learner.formula is None and learner.keeps_missing:
            return replace(learner, formula=with_factors)
        return learner

    return fixed, list(map(with_formula, learners))
