"""A factor of three levels or more: whether they differ, and which pairs do."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat.analysis.answers.answer import Answer
from betahat.analysis.claims import Claim, inferred
from betahat.core.results import HypothesisTest, clearest, disagree
from betahat.explain.effects import Effect
from betahat.explain.joint import degrees_of_freedom, joint_test, tukey_p_value
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.linear_model import LinearModel

MOST_PAIRS = 10
_MOST_PAIRED_LEVELS = 12  # of more, the highest and the lowest


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorAnswer(Answer):
    """The claims are all the pairs of levels, or the clearest of them."""

    n_levels: int
    n_clear_pairs: int | None  # None if there are too many pairs to test them all
    classical_p_value: float | None = None  # if only the classical F test is clear

    @property
    def n_pairs(self) -> int:
        return self.n_levels * (self.n_levels - 1) // 2


def difference(low: Contrast, high: Contrast) -> Contrast:
    return Contrast(high.estimate - low.estimate, high.gradient - low.gradient)


def clearest_pairs(
    model: LinearPredictorModel, from_first: Sequence[Contrast]
) -> list[tuple[int, int]]:
    """Positions of the pairs worth stating, given each level's difference from any one base."""
    estimates = np.array([contrast.estimate for contrast in from_first])
    levels = np.argsort(estimates)
    if levels.size > _MOST_PAIRED_LEVELS:
        half = _MOST_PAIRED_LEVELS // 2
        levels = np.concatenate([levels[:half], levels[-half:]])
    pairs = list(itertools.combinations(sorted(levels.tolist()), 2))
    if len(pairs) <= MOST_PAIRS:
        return pairs
    differences = [difference(from_first[low], from_first[high]) for low, high in pairs]
    return [pairs[index] for index in clearest(model._infer(differences)["statistic"], MOST_PAIRS)]


def _count_clear_pairs(model: LinearPredictorModel, from_first: Sequence[Contrast]) -> int | None:
    if len(from_first) > _MOST_PAIRED_LEVELS:
        return None
    pairs = list(itertools.starmap(difference, itertools.combinations(from_first, 2)))
    alpha, p_values = 1 - model.level, model._infer(pairs)["p_value"]
    # Tukey's p-value is slow, and lies between the plain one and Bonferroni's.
    return sum(
        bool(p * len(pairs) < alpha or tukey_p_value(float(p), len(from_first), float(df)) < alpha)
        for p, df in zip(p_values, degrees_of_freedom(model, pairs), strict=True)
        if p < alpha
    )


def _classical_dissent(
    model: LinearPredictorModel, test: HypothesisTest, contrasts: Sequence[Contrast]
) -> float | None:
    """With a few rows to a level, a robust test has too little power to be the last word."""
    alpha = 1 - model.level
    if not isinstance(model, LinearModel) or model.errors != "HC3" or not test.p_value >= alpha:
        return None
    classical = model._with_covariance(model._training_rows(), ErrorChoice("classical"))
    p_value = joint_test(classical, test.name, contrasts).p_value
    return p_value if disagree(p_value, test.p_value, alpha) else None


def factor_answer(
    model: LinearPredictorModel, effects: Sequence[Effect], is_average: bool
) -> FactorAnswer:
    """`effects` compare each level with the first."""
    first = effects[0]
    levels = [first.step[0], *(effect.step[1] for effect in effects)]
    contrasts = [
        difference(first.contrast, first.contrast),
        *(effect.contrast for effect in effects),
    ]
    claims = [
        Claim(
            replace(
                first.between(levels[low], levels[high]),
                contrast=difference(contrasts[low], contrasts[high]),
            ),
            is_average=is_average,
            n_means=len(levels),
        )
        for low, high in clearest_pairs(model, contrasts)
    ]
    test = joint_test(model, first.column, contrasts)
    return FactorAnswer(
        columns=(first.column,),
        claims=inferred(model, claims),
        test=test,
        classical_p_value=_classical_dissent(model, test, contrasts),
        n_levels=len(levels),
        n_clear_pairs=_count_clear_pairs(model, contrasts),
    )
