"""What a validation predicts: a mean, classes or quantiles. It settles the loss and the models' options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError, abbreviate
from betahat.core.options import number_in, one_of, option_names
from betahat.families import metrics
from betahat.families.catalogue import family_named
from betahat.families.categorical import CATEGORICAL_FAMILIES
from betahat.families.family import OutcomeKind
from betahat.families.metrics import Metric
from betahat.model.base import Model
from betahat.model.registry import AMOUNTS, CLASSES, MODELS, ModelSpec

Quantiles = float | Sequence[float] | None
_USUAL_FAMILIES = {
    "count": "poisson",
    "positive": "gamma",
    "nonnegative": "tweedie",
    "share": "binomial",
}
_OF_NUMBERS = (metrics.SQUARED_ERROR, metrics.ABSOLUTE_ERROR)
_METRIC_NAMES = ("rmse", "mae", "deviance", "pinball", *(m.name for m in metrics.CLASS_METRICS))
_NEAREST_TO_AN_END = 1e-3  # as a share of the mean's distance from it


@dataclass(frozen=True)
class Target:
    """`family` is as `glm` names it, and empty where the outcome settles it.

    One that `is_assumed` was not asked for, so the outcome or the model may have the last word.
    """

    kind: OutcomeKind = "number"
    family: str = ""
    power: float | None = None  # Tweedie's
    quantiles: tuple[float, ...] = ()
    metric_name: str | None = None
    is_assumed: bool = False

    @classmethod
    def asked(
        cls, family: str | None = None, quantile: Quantiles = None, metric: str | None = None
    ) -> "Target":
        """From a caller's options."""
        if family is not None and quantile is not None:
            raise OptionError(
                f"Quantiles have no family. Give {option('family')} or {option('quantile')}, not both."
            )
        target = cls(is_assumed=True)
        if family is not None:
            target = cls.of_family(family)
        elif quantile is not None:
            levels = np.ravel(np.array(quantile, object)).tolist() or [None]
            quantiles = {number_in("quantile", level, 0, 1) for level in levels}
            target = cls("quantile", quantiles=tuple(sorted(quantiles)))
        name = None if metric is None else one_of("metric", metric, _METRIC_NAMES)
        return replace(target, metric_name=name)

    @classmethod
    def of_family(cls, name: str, power: float | None = None) -> "Target":
        if isinstance(name, str) and name.lower() in CATEGORICAL_FAMILIES:
            return cls("classes", name.lower())
        family = family_named(name)
        return cls(family.outcome_kind, family.name, power)

    @classmethod
    def of_model(cls, model: Model) -> "Target":
        if model._quantiles:
            return cls("quantile", quantiles=model._quantiles)
        if model._classifies:
            return cls("classes" if len(model._blueprint.outcome.classes) > 2 else "binary")
        family = model._family
        kind = "share" if family.outcome_kind == "binary" else family.outcome_kind
        return cls(kind, family.name, family.parameter if kind == "nonnegative" else None)

    @property
    def has_classes(self) -> bool:
        return self.kind in CLASSES

    @property
    def adds_offset(self) -> bool:
        """Whether an offset is on the outcome's own scale."""
        return self.kind in ("number", "quantile")

    @property
    def own_metric(self) -> Metric:
        """Counts are scored by Poisson's deviance, so that fits with different thetas compare."""
        if self.has_classes:
            return metrics.LOG_LOSS
        if self.quantiles:
            return metrics.pinball(self.quantiles)
        if self.kind == "number":
            return metrics.SQUARED_ERROR
        return metrics.metric_of(family_named(_USUAL_FAMILIES[self.kind], power=self.power))

    @property
    def metric(self) -> Metric:
        if self.metric_name is None:
            return self.own_metric
        offered = [self.own_metric]
        if self.has_classes:
            offered = [*metrics.CLASS_METRICS, metrics.CLASS_DEVIANCE]
        if self.kind != "classes" and len(self.quantiles) < 2:
            offered += _OF_NUMBERS
        by_name = {metric.name: metric for metric in offered}
        if self.metric_name not in by_name:
            needs = {"pinball": "quantile", "deviance": "family"}.get(self.metric_name)
            cure = f", or add {option(needs)}" if needs and self.kind == "number" else ""
            raise OptionError(
                f"{option('metric', self.metric_name)} does not suit this outcome. Choose from"
                f" {abbreviate(list(by_name))}{cure}."
            )
        return by_name[self.metric_name]

    @property
    def linear_model(self) -> ModelSpec:
        """The simplest kind of model that can be fitted to it. Without predictors, it is the baseline."""
        return next(s for s in MODELS.values() if s.is_public and self.kind in s.outcomes)

    def options_for(self, spec: ModelSpec) -> dict[str, Any]:
        """Those that fit such a model to it."""
        if self.kind not in spec.outcomes:
            return {}
        if self.kind == "number":  # a linear model of other outcomes too has to be told
            return (
                {"family": self.family}
                if self.family and spec is Target("count").linear_model
                else {}
            )
        if self.quantiles:
            return {"quantile": self.quantiles if len(self.quantiles) > 1 else self.quantiles[0]}
        family = _USUAL_FAMILIES.get(self.kind)
        if spec is self.linear_model:
            family = self.family or family
        options: dict[str, Any] = {spec.family_option: family} if family else {}
        if self.power is not None and "power" in option_names(spec.function):
            options["power"] = self.power
        return options

    def within_range(self, predictions: FloatArray, mean: float) -> FloatArray:
        """A fit by squared error may predict an end of the range, at an infinite loss, or pass it."""
        most = np.inf if self.kind in AMOUNTS else 1 - _NEAREST_TO_AN_END * (1 - mean)
        return np.clip(predictions, _NEAREST_TO_AN_END * mean, most)
