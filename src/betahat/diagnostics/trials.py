"""Variants of the user's model, fitted on the same rows, and gauges of what is wrong with each."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import OptionError
from betahat.core.options import option_names
from betahat.design.design import Design
from betahat.design.roles import Vector, read_roles
from betahat.diagnostics.influence import Influence, measure_influence
from betahat.families.catalogue import family_named
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.checkable import CheckableModel
from betahat.linear.generalized.model import fit_glm
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.linear.mixed.model import MixedModel
from betahat.model.registry import MODELS


@dataclass(frozen=True)
class Variant:
    """One change to the model. `new_question` says how it changes what is being asked, if it does.

    `model` names another model of the registry, to be fitted with `options` and its own errors.
    """

    name: str
    formula: str
    model: str = ""
    options: tuple[tuple[str, object], ...] = ()
    weights: str = ""
    errors: str = ""
    adjust: bool = False
    family: str = ""
    new_question: str = ""
    is_last_resort: bool = False  # chosen only if no other variant helps
    renamed: dict[str, str] = field(default_factory=dict, compare=False)  # predictors' new names


@dataclass(frozen=True, eq=False)
class Attempt:
    """A fit of any kind, with its rows. Arrays are in fitting order, on the outcome's scale."""

    model: LinearPredictorModel
    design: Design

    @functools.cached_property
    def residuals(self) -> FloatArray:
        return self.model._residuals_of(self.design)

    @property
    def fitted(self) -> FloatArray:
        return self.design.observed() - self.residuals


@dataclass(frozen=True, eq=False)
class Trial(Attempt):
    """A fit that can be checked, and varied in its turn."""

    model: CheckableModel
    _varied: dict[Variant, "Trial"] = field(default_factory=dict)
    _other_kinds: dict[Variant, Attempt] = field(default_factory=dict)

    @functools.cached_property
    def residuals(self) -> FloatArray:
        return self.influence.residuals

    @functools.cached_property
    def influence(self) -> Influence:
        return measure_influence(self.model, self.design)

    def vary(self, variant: Variant) -> "Trial":
        """Several checks try the same variant, which is fitted once."""
        if variant not in self._varied:
            self._varied[variant] = self._fit(variant)
        return self._varied[variant]

    def attempt(self, variant: Variant) -> Attempt:
        """As `vary`, for a variant that may name another kind of model."""
        if isinstance(self.model, MixedModel) and (variant.model or variant.family):
            raise OptionError("Only a mixed model takes random terms.")
        if not variant.model:
            return self.vary(variant)
        if variant not in self._other_kinds:
            self._other_kinds[variant] = self._fit_other_kind(variant)
        return self._other_kinds[variant]

    def _fit_other_kind(self, variant: Variant) -> Attempt:
        """It must be able to keep all that shapes the estimates: the family, weights and effects."""
        function, options = MODELS[variant.model].function, self.model._fit_options
        taken = option_names(function)
        roles = {"weights": self.design.role_names.weights, "absorb": self.model.absorbed}
        for name, value in (options | roles).items():
            if value and name not in taken:
                raise OptionError(f"{variant.model} takes no {name}.")
        options = options | {"level": self.model.level} | dict(variant.options)
        model = function(variant.formula, self.design.untransformed, **options)
        return Attempt(model, model._training_design())

    def _fitted(self, design: Design, choice: ErrorChoice) -> "Trial":
        return Trial(self.model._refit_with(design, choice), design)

    def _fit(self, variant: Variant) -> "Trial":
        design, roles = self.design, self.design.roles
        if variant.errors:
            return self.with_errors(ErrorChoice(variant.errors, adjust=variant.adjust))
        if variant.family:
            family, summary = family_named(variant.family), OutcomeSummary.of(design)
            model = fit_glm(design, family, summary, self.model._choice, level=self.model.level)
            return Trial(model, design)
        if variant.weights:
            weights = read_roles(design.table, variant.weights).weights
            roles = replace(
                roles, weights=weights, names=replace(roles.names, weights=variant.weights)
            )
        varied = self.model._design_of(variant.formula, design, roles)
        return self._fitted(varied, self.model._choice)

    def with_errors(self, choice: ErrorChoice) -> "Trial":
        return Trial(self.model._with_covariance(self.design, choice), self.design)

    def regrouped(self, cluster: str | None = None, time: Vector = None) -> "Trial":
        """As if the caller had named that column, with the errors that are then the default."""
        design = self.design.regrouped(["cluster", "time"], cluster, time, None)
        choice = self.model._choose_errors(design, None, None, adjust=False)
        return Trial(self.model._with_covariance(design, choice), design)

    def without(self, is_left_out: BoolArray) -> "Trial":
        """The same columns, on the other rows."""
        return self._fitted(self.design.narrowed(np.flatnonzero(~is_left_out)), self.model._choice)

    def widened(self, columns: FloatArray) -> "Trial":
        """With the rows of `columns`, which are in fitting order, as further predictors."""
        first = self.design.blueprint.width
        named = {f".added{first + index}": column for index, column in enumerate(columns)}
        return self._fitted(self.design.with_columns(named), self.model._choice)


@dataclass(frozen=True)
class Gauge:
    """How far a fit is from meeting one assumption. A ratio is ideally 1, and all else 0.

    `read` is given a `Trial`, or a plain `Attempt` for a variant that names another model. NaN
    says that such a model does not make the assumption.
    """

    name: str
    read: Callable[[Any], float]
    is_ratio: bool = False
    is_share: bool = False
    slight: float = 0.0  # below this, a fault matters only if mending it moves an estimate
    beyond_errors: float = math.inf  # above this, no other standard errors make up for it

    def distance(self, reading: float) -> float:
        return math.log(max(reading, 1.0)) if self.is_ratio else abs(reading)


@dataclass(frozen=True)
class Guard:
    """A fix does harm if it takes the gauge past `least`, and doubles it or adds `most_rise`."""

    gauge: Gauge
    least: float
    most_rise: float = math.inf

    def is_harmed(self, base: Trial, trial: Trial) -> bool:
        before, after = (self.gauge.distance(self.gauge.read(fit)) for fit in (base, trial))
        return after > max(before + min(before, self.most_rise), self.least)


@dataclass(frozen=True)
class FixPlan:
    """The variants to try, from the simplest up, and the gauge that picks among them."""

    gauge: Gauge
    variants: Iterable[Variant]
    tries_ridge: bool = False
