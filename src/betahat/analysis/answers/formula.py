"""Every question that a formula asks, answered."""

from dataclasses import replace

import numpy as np

from betahat.analysis.answers.answer import Answer
from betahat.analysis.answers.curves import curve_answer
from betahat.analysis.answers.factors import factor_answer
from betahat.analysis.answers.interactions import interacting, interaction_answer
from betahat.analysis.claims import Claim, inferred
from betahat.analysis.question import Question
from betahat.explain.contrasts import Scenarios, partners_of
from betahat.explain.effects import Effect, Effects
from betahat.explain.scenarios import Population
from betahat.explain.steps import same_step, stated_link
from betahat.families.links import Identity, Logit
from betahat.inference.linear_predictor import LinearPredictorModel

_MOST_ROWS = 100_000
_MOST_INTERACTIONS = 45  # all the pairs of ten predictors
_FEW_INTERACTIONS = 3  # of more, only the clear ones are given group by group


def _interactions(
    everyone: Scenarios, effects: dict[str, list[Effect]], question: Question
) -> list[Answer]:
    model = everyone.model
    sets = [
        column_set
        for column_set in interacting(model._blueprint)
        if effects.keys() >= set(column_set)
    ]
    sets.sort(key=lambda columns: question.is_control(*columns))
    answers: list[Answer] = []
    for columns in sets[:_MOST_INTERACTIONS]:
        answer = interaction_answer(everyone, columns, effects, question.focus)
        if len(sets) > _FEW_INTERACTIONS and not answer.p_value < 1 - model.level:
            answer = replace(answer, claims=answer.differences[:1])
        answers.append(answer)
    return answers


def _log_odds(everyone: Scenarios, claims: list[Claim]) -> dict[str, Claim]:
    if not isinstance(everyone.link, Logit):
        return {}
    on_link = replace(everyone, link=Identity()).part(np.zeros(1, np.int64))
    same_in_every_row = (claim.effect for claim in claims if not claim.is_average)
    restated = [
        Claim(replace(effect, contrast=same_step(on_link, effect, {})))
        for effect in same_in_every_row
    ]
    return {claim.effect.column: claim for claim in inferred(everyone.model, restated)}


def answers_of(
    model: LinearPredictorModel, steps: Effects, question: Question
) -> tuple[Answer, ...]:
    """The interactions, and then each predictor in the formula's order."""
    effects: dict[str, list[Effect]] = {}
    for effect in steps.effects:
        effects.setdefault(effect.column, []).append(effect)
    everyone = Scenarios(model, Population.of(model, None, _MOST_ROWS), stated_link(model))
    answers: dict[str, Answer] = {}
    plain = []
    for name, column_effects in effects.items():
        is_average = bool(partners_of(model, name))
        if len(column_effects) > 1:
            answers[name] = factor_answer(model, column_effects, is_average)
        elif column_effects[0].is_on_curve:
            answers[name] = curve_answer(everyone, column_effects[0], is_average)
        else:
            plain.append(Claim(column_effects[0], is_average=is_average))
    log_odds = _log_odds(everyone, plain)
    for claim in inferred(model, plain):
        name = claim.effect.column
        odds = log_odds.get(name)
        ends = claim.effect.step if odds and claim.is_clear else ()
        chances = tuple(everyone.mean({name: end}).estimate for end in ends)
        answers[name] = Answer(columns=(name,), claims=(claim,), log_odds=odds, chances=chances)
    return (*_interactions(everyone, effects, question), *(answers[name] for name in effects))
