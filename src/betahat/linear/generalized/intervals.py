"""Intervals for a generalised linear model's mean, and for a new outcome."""

import math
from typing import TYPE_CHECKING

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import one_of
from betahat.core.results import critical_t
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.roles import GIVEN, Vector, new_weights
from betahat.families.tweedie import Tweedie
from betahat.model.interval_options import require_interval_options

if TYPE_CHECKING:
    from betahat.linear.generalized.model import GLMModel


def predict_interval(
    model: "GLMModel", data: Data, level: float, kind: str | None, weights: Vector
) -> Frame:
    link = model._family.link
    usual = "confidence" if model._family.outcome_kind == "binary" else "prediction"
    kind = one_of("kind", kind or usual, ("prediction", "confidence", "conformal"))
    if kind == "conformal":
        raise OptionError(f"A conformal interval takes no {option('weights')}. Remove it.")
    for_mean = kind == "confidence"
    source = _source_of_weights(model, kind, weights)
    new = model._new_rows(data)
    eta, std_error, below, above = model._predict_with_margins(new, level, not for_mean)
    mean, slope = link.inverse(eta), np.abs(link.inverse_derivative(eta))
    if for_mean:
        low, high = np.sort(link.inverse(eta + np.array([below, above])), axis=0)
        columns = {"prediction": mean, "low": low, "high": high, "std_error": slope * std_error}
        return new.table.frame(columns)
    low, high = _of_new_outcomes(
        model, mean, slope * above, new_weights(source, new.table, weights), level
    )
    return new.table.frame({"prediction": mean, "low": low, "high": high})


def _source_of_weights(model: "GLMModel", kind: str, weights: Vector) -> str:
    """As `new_weights` takes it, once it is certain that such an interval can be made."""
    has_trials = model._blueprint.outcome.kind == "successes"
    source = GIVEN if has_trials else model._sample.roles.weights
    if kind == "prediction" and model._is_binary:
        raise OptionError(
            "A new outcome is one of two classes, which no interval describes. Use predict()"
            " for its probability, predict_set() for the classes that it may have, or"
            f" {option('kind', 'confidence')}."
        )
    require_interval_options(kind, weights=weights, is_weighted=bool(source))
    if has_trials and kind == "prediction" and weights is None:
        raise OptionError(f"Give each new row's number of trials as {option('weights')}.")
    return source


def _of_new_outcomes(
    model: "GLMModel",
    mean: FloatArray,
    margin: FloatArray,
    weights: FloatArray | float,
    level: float,
) -> tuple[FloatArray, FloatArray]:
    """`margin` is the mean's own. The dispersion is raised for its error, as t is over the normal."""
    family, df, normal = model._family, model._df_resid, critical_t(level, math.inf)
    dispersion = model._solution.rss / df * (critical_t(level, df) / normal) ** 2 if df else 1.0
    variance = dispersion * family.variance(mean) / weights + np.square(margin / normal)
    if family.outcome_kind == "count" and not model._is_whole:  # amounts, fitted as if counts
        family = Tweedie(family.link)
    tail = (1 - level) / 2
    return family.quantile(tail, mean, variance), family.quantile(1 - tail, mean, variance)
