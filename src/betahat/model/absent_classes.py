"""Fitting a classifier to a fold that lacks some of the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.families.binomial import LOGISTIC
from betahat.families.family import Family
from betahat.families.metrics import class_lines
from betahat.model.base import Model, attached
from betahat.model.classes import Classifier


def class_weights(design: Design) -> FloatArray:
    """Of labels, booleans, or zeros and ones."""
    n_classes = max(len(design.blueprint.outcome.classes), 2)
    classes = design.observed().astype(np.int64)
    return np.bincount(classes, design.relative_weights(), n_classes).astype(np.float64)


def with_absent(lines: FloatArray, is_present: BoolArray, n_rows: int) -> FloatArray:
    """Probabilities of all the classes, from a line for each that `n_rows` training rows had.

    The absent classes share the probability of half a row, as under Jeffreys's prior.
    """
    spare = 0.0 if is_present.all() else 0.5 / (n_rows + 1)
    every = np.full((is_present.size, lines.shape[1]), spare / max(int(np.sum(~is_present)), 1))
    every[is_present] = lines * (1 - spare)
    return every if len(every) > 2 else every[1]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _PartialClassifier(Classifier):
    """It serves only to predict the rows that its fold held out."""

    _inner: Model | None  # of the classes that are present, unless there is only one
    _is_present: BoolArray

    kind = "classifier"

    @property
    def _family(self) -> Family:
        return LOGISTIC

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        if self._inner is None:
            return np.zeros(count)
        assert not isinstance(rows, slice)
        return self._inner._predict_held_out(encoded, rows)

    def _comparable(
        self, outcomes: FloatArray, predictors: FloatArray, offsets: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        lines = np.ones((1, outcomes.size))
        if self._inner is not None:
            lines = class_lines(self._inner._comparable(outcomes, predictors, offsets)[1])
        return outcomes, with_absent(lines, self._is_present, self._sample.n_used)

    def _refit(self, design: Design) -> Model:
        raise TypeError("the fit of a fold is never refitted")

    def _validate(self) -> None:
        raise ValueError("no model file holds the fit of a fold")


def fit_present_classes(fit: Callable[[Design], Model], part: Design) -> Model:
    """`fit(part)`, which is shown only the classes that `part` has."""
    is_present, plan = class_weights(part) > 0, part.blueprint
    if is_present.all():
        return fit(part)
    if is_present.sum() == 1:
        return _PartialClassifier(**attached(part), _inner=None, _is_present=is_present)
    classes = tuple(np.array(plan.outcome.classes, object)[is_present])
    positions = np.append(np.where(is_present, np.cumsum(is_present) - 1, np.nan), np.nan)
    blueprint = replace(plan, outcome=replace(plan.outcome, classes=classes))
    inner = fit(
        replace(
            part,
            encoded=replace(part.encoded, blueprint=blueprint),
            response=positions[np.nan_to_num(part.response, nan=-1).astype(np.int64)],
        )
    )
    assert inner._rows is not None
    fields: dict[str, Any] = attached(inner._rows) | {
        "_blueprint": replace(inner._blueprint, outcome=plan.outcome)
    }
    return _PartialClassifier(**fields, _inner=inner, _is_present=is_present)


def refit_on_fold(model: Model, part: Design) -> Model:
    return fit_present_classes(model._refit, part) if model._classifies else model._refit(part)
