"""Variants of the user's model, fitted on the same rows, and gauges of what is wrong with each."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.design.absorbed import terms_absorbing
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.roles import Vector, read_roles
from betahat.diagnostics.influence import Influence, measure_influence
from betahat.families.catalogue import family_named
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.checkable import CheckableModel
from betahat.linear.generalized.model import fit_glm
from betahat.linear.generalized.outcome import OutcomeSummary


@dataclass(frozen=True)
class Variant:
    """One change to the model. `new_question` says how it changes what is being asked, if it does."""

    name: str
    formula: str
    weights: str = ""
    errors: str = ""
    adjust: bool = False
    family: str = ""
    new_question: str = ""
    renamed: dict[str, str] = field(default_factory=dict, compare=False)  # predictors' new names


@dataclass(frozen=True, eq=False)
class Trial:
    model: CheckableModel
    design: Design
    _varied: dict[Variant, "Trial"] = field(default_factory=dict)

    @functools.cached_property
    def influence(self) -> Influence:
        return measure_influence(self.model, self.design)

    def vary(self, variant: Variant) -> "Trial":
        """Several checks try the same variant, which is fitted once."""
        if variant not in self._varied:
            self._varied[variant] = self._fit(variant)
        return self._varied[variant]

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
        terms = terms_absorbing(
            variant.formula, design.table, roles.names.columns, design.blueprint.absorbed_names
        )
        varied = assemble(
            terms, design.table, roles, design.n_jobs, False, [design.blueprint.outcome.kind]
        )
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
    """How far a fit is from meeting one assumption. A ratio is ideally 1, and all else 0."""

    name: str
    read: Callable[[Trial], float]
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
