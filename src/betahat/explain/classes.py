"""Effects and predictions on the probability of each of several classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.data.table import Data
from betahat.design.encoding import block_rows
from betahat.explain.contrasts import Scenarios, Settings
from betahat.explain.effects import MOST_ROWS, Effect, Effects, effects_in
from betahat.explain.predictions import Line, Predictions, groupings_beside
from betahat.explain.scenarios import Population, situations
from betahat.families.links import LINKS
from betahat.inference.inference import Contrast
from betahat.linear.categorical.model import CategoricalModel
from betahat.model.base import offsets_at

_POINTS = 50
_ROWS_FOR_A_POINT = 20_000


@dataclass(frozen=True, eq=False)
class _ClassContrasts(Contrast):
    """One for each class. As a single contrast, it is the last class's."""

    by_class: tuple[Contrast, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class _ClassScenarios(Scenarios):
    fit: CategoricalModel

    @classmethod
    def of(cls, fit: CategoricalModel, data: Data) -> "_ClassScenarios":
        population = Population.of(fit, data, MOST_ROWS)
        return cls(fit._on_same_columns, population, LINKS[fit.link], fit=fit)

    def sums(self, settings: Settings, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Over the rows: each class's probability, and its gradient in the coefficients."""
        fit, encoded = self.fit, self.encoded(settings)
        family, layout, shift = fit._spec.family, fit._full_layout, fit._factor.shift[:-1]
        totals, gradients = np.zeros(len(fit.classes)), np.zeros((len(fit.classes), layout.size))
        for span in spans(shares.size, block_rows(shift.size + totals.size**2)):
            encoded.fill(span, block := np.empty((shift.size, span.stop - span.start)), shift)
            eta = fit._predictors(block, offsets_at(encoded, span))
            totals += np.exp(family.log_probabilities(eta)) @ shares[span]
            slopes = family.probability_slopes(eta) * shares[span]
            gradients += layout.gradient(slopes, block + shift[:, None])
        return totals, np.nan_to_num(gradients)

    def contrast(
        self, name: str, low: Settings, high: Settings, per: FloatArray | float = 1.0
    ) -> _ClassContrasts:
        shares = self.population.shares / per
        (before, low_slopes), (after, high_slopes) = self.sums(low, shares), self.sums(high, shares)
        by_class = tuple(map(Contrast, (after - before).tolist(), high_slopes - low_slopes))
        return _ClassContrasts(by_class[-1].estimate, by_class[-1].gradient, by_class)


def _class_key(model: CategoricalModel) -> str:
    return "class_" if "class" in model._blueprint.inputs else "class"


def _for_each_class(model: CategoricalModel, effect: Effect) -> list[Effect]:
    assert isinstance(effect.contrast, _ClassContrasts)
    return [
        replace(effect, where=effect.where | {_class_key(model): label}, contrast=contrast)
        for label, contrast in zip(model.classes, effect.contrast.by_class, strict=True)
    ]


def class_effects(
    model: CategoricalModel,
    column: Any,
    data: Data,
    by: Any,
    at: Mapping[str, Any] | None,
    values: Any,
    level: float,
) -> Effects:
    everyone = _ClassScenarios.of(model, data)
    found = [
        of_class
        for effect in effects_in(everyone, column, by, at, values)
        for of_class in _for_each_class(model, effect)
    ]
    n_rows = everyone.population.shares.size
    return Effects(
        f"the probability of each class of {model._blueprint.response}",
        tuple(found),
        model._infer([effect.contrast for effect in found], level),
        level,
        model._covariance.label,
        n_rows,
        n_rows == MOST_ROWS or (data is None and model._is_in_parts),
        model._frames,
    )


def _band(
    model: CategoricalModel, chances: FloatArray, gradients: FloatArray, level: float
) -> list[FloatArray]:
    """On the logit's scale it cannot leave the range of a probability."""
    chances = np.clip(chances, 1e-300, 1 - 1e-16)
    slopes = gradients / (chances * (1 - chances))[:, None]
    columns = model._infer(list(map(Contrast, special.logit(chances), slopes)), level)
    return [special.expit(columns[key]) for key in ("estimate", "ci_low", "ci_high")]


def class_predictions(
    model: CategoricalModel,
    column: str,
    data: Data,
    by: Any,
    at: Mapping[str, Any] | None,
    level: float,
) -> Predictions:
    by, everyone = groupings_beside(model, column, by), _ClassScenarios.of(model, data)
    population = everyone.population
    held, is_discrete = population.held(at), population.is_discrete(column)
    grid = held.pop(column) if column in held else population.grid(column, _POINTS)
    lines = []
    for group, settings, where in situations(population, by, held):
        some = replace(everyone, population=group.sampled(_ROWS_FOR_A_POINT))
        points = [
            some.sums({**settings, column: value}, some.population.shares) for value in grid.each()
        ]
        chances, gradients = (np.stack(part, axis=1) for part in zip(*points, strict=True))
        for position, label in enumerate(model.classes):
            middle, low, high = _band(model, chances[position], gradients[position], level)
            labels = where | {_class_key(model): label}
            lines.append(
                Line(labels, middle, low, high, some.population.column(column), None, True)
            )
    return Predictions(
        column,
        f"the probability of each class of {model._blueprint.response}",
        level,
        population.shares.size,
        grid,
        tuple(lines),
        is_discrete,
        False,
        model._frames,
    )
