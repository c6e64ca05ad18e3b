"""The baselines for an outcome over time: its latest known value, and that of a season before."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.data.calendar.timeline import period_numbers
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.horizon import Timing
from betahat.formula.catalog import traits_of
from betahat.formula.syntax import Name
from betahat.formula.terms import Terms, expand
from betahat.formula.time_functions import reach_of
from betahat.model.base import Model, attached
from betahat.resampling.folds import held_out_outcome
from betahat.series.no_change import NO_CHANGE, NoChangeModel
from betahat.validation.learners import Learner, with_terms

LAST_SEASON = "no change from last season"
_FEWEST_SEASONS = 3


def _terms(formula: str, design: Design) -> Terms:
    return expand(formula, design.table.names, ())


def _fit(formula: str, design: Design) -> NoChangeModel:
    return NoChangeModel(**attached(with_terms(design, _terms(formula, design))))


@dataclass(frozen=True, kw_only=True)
class NoChange(Learner):
    lag: int

    def predict(self, model: Model, design: Design, part: IntArray) -> FloatArray:
        """Past a gap, the unit's last known outcome stands; before its first, the training mean."""
        fold, selection = model._design, design.selection
        assert fold is not None
        assert design.roles.time is not None
        earlier = model._predict_held_out(fold.encoded, selection.positions[part])
        if np.isfinite(earlier).all():
            return earlier
        periods = period_numbers(design.roles.time, design.roles.unit, selection.positions)
        units = np.zeros_like(periods) if selection.units is None else selection.units.codes
        keys = units.astype(np.int64) * (periods.max() + 1) + periods
        latest = np.searchsorted(keys, keys[part] - self.lag, "right") - 1
        last_known = np.where(
            (latest >= 0) & (units[latest] == units[part]),
            held_out_outcome(fold, selection.positions[latest]),
            np.average(fold.outcome_less_offset(), weights=fold.selection.weights),
        )
        return np.where(np.isfinite(earlier), earlier, last_known)

    def fit_to_predict(self, design: Design) -> Model:
        """On the rows that have the earlier value."""
        assert self.formula is not None
        terms = _terms(self.formula, design)
        return NoChangeModel(
            **attached(assemble(terms, design.table, design.roles, design.n_jobs, False))
        )


def _earlier_outcome(design: Design, periods: int) -> str:
    """As a term: the outcome, less any offset, that many periods before."""
    response, offsets = design.terms.response, design.terms.offsets
    if not offsets and traits_of(response).reach == "ahead":
        inner = response.children[0]
        if reach_of(response) - reach_of(inner) == periods:  # so that today's row is enough
            is_plain = isinstance(inner, Name) and design.evaluator.column(inner).kind == "number"
            return inner.text if is_plain else f"as.numeric({inner.text})"
    outcome = response.text
    if design.evaluator.column(response).kind != "number":
        outcome = f"as.numeric({outcome})"
    return f"lag({outcome}{''.join(f' - ({node.text})' for node in offsets)}, {periods})"


def no_change_baselines(design: Design, timing: Timing) -> list[Learner]:
    """They know the outcome up to the period that the predictors know, and no later."""
    assert design.selection.periods is not None
    lags = {NO_CHANGE: max(timing.horizon, timing.lead, 1)}
    with contextlib.suppress(DataError):  # irregular times have no season
        season = design.evaluator.timeline().frequency.season
        seasonal_lag = season * math.ceil(lags[NO_CHANGE] / season)
        is_long = design.selection.periods.count >= _FEWEST_SEASONS * season
        if is_long and seasonal_lag > lags[NO_CHANGE]:
            lags[LAST_SEASON] = seasonal_lag
    plan = design.blueprint
    offsets = "".join(f" + offset({text})" for text in plan.offsets)
    baselines: list[Learner] = []
    for name, lag in lags.items():
        formula = f"{plan.response} ~ 0 + {_earlier_outcome(design, lag)}{offsets}"
        baselines.append(NoChange(name, NO_CHANGE, _fit, formula, lag=lag))
    return baselines
