"""A trend, a season or a shift that the outcome shares with a predictor, and that relates them."""

import abc
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.calendar.timeline import time_text
from betahat.data.column import rank_values
from betahat.design.design import Design
from betahat.design.roles import GIVEN
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.columns import other_columns, used_column
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, Status, sentence
from betahat.diagnostics.refits import (
    Change,
    ModelRefit,
    gravest_change,
    refit_of,
)
from betahat.formula.calendar_terms import TREND
from betahat.formula.syntax import is_calendar, quote
from betahat.formula.time_functions import is_over_time
from betahat.series.stationarity.cointegration import periods_of
from betahat.series.stationarity.seasons import find_season, left_by
from betahat.series.stationarity.verdict import FEWEST, find_break

_MOSTLY, _WHOLLY = 0.8, 0.995  # of a predictor's variance
_NOTABLE = 0.05  # of the outcome's variance
_MUCH = 0.3  # of the residual variance
_EVIDENT = 1e-4  # a p-value
_CYCLES = {"daily": 1, "weekly": 7, "yearly": 365.25}  # in days
_FEWEST_PERIODS = 8


@dataclass(frozen=True, eq=False)
class Pattern:
    described: str  # as in "a trend"
    columns: FloatArray  # that fit it, one to a row
    term: str = ""  # that adds them to a formula, if one can
    is_evident: bool = False  # whether the outcome alone leaves no doubt of it


@dataclass(frozen=True, eq=False)
class Shared:
    pattern: Pattern
    refit: ModelRefit
    change: Change
    p_value: float  # that the fit is no different with the pattern
    share: float  # that the pattern explains of the changed term's column
    left_out: float  # the share of the residual variance that it explains


def share_explained(columns: FloatArray, values: FloatArray) -> float:
    if not values.var():
        return 1.0
    basis = np.vstack([np.ones(values.size), columns])
    return float(1 - left_by(basis, values - values.mean()).var() / values.var())


def _line(design: Design) -> FloatArray:
    assert design.roles.time is not None
    times = design.selection.take(design.roles.time.numbers())
    return np.asarray((times - times.mean()) / times.std())[None]


def _outcome_by_period(design: Design) -> tuple[IntArray, FloatArray]:
    periods, codes = rank_values(periods_of(design))
    return periods, np.bincount(codes, design.selection.take(design.response)) / np.bincount(codes)


def _has_term_in_time(design: Design) -> bool:
    """Whether the formula already has a trend, by the time's own column or one that counts it."""
    line = _line(design)
    for node in design.terms.variables:
        if TREND in node.walk():
            return True
        is_cycle = any(map(is_calendar, node.walk())) and getattr(node, "function", "") != "year"
        for name in () if is_over_time(node) or is_cycle else node.measured_names():
            column = used_column(design, name)
            if column.is_labelled or column.missing().any():
                continue
            if name.lower() in ("year", "yr") or share_explained(line, column.numbers()) > 0.9999:
                is_phase = any(getattr(part, "operator", "") == "%%" for part in node.walk())
                if not is_phase and getattr(node, "function", "") not in ("sin", "cos"):
                    return True
    return False


class SharedPattern(Check[Shared | None]):
    """Tries the slopes again with a pattern in time among the predictors."""

    stage = Stage.DEPENDENCE
    mimics_others = True
    evidence: ClassVar[float] = 0.05  # that it changes a slope, which is lost with it

    @abc.abstractmethod
    def pattern(self, design: Design) -> Pattern | None:
        """None if the outcome shows none, or the formula has it."""

    def applies(self, fit: Examined) -> bool:
        periods = fit.design.selection.periods
        has_slopes = fit.model._solution.rank > fit.model._blueprint.intercept
        is_long = periods is not None and periods.count >= _FEWEST_PERIODS
        is_moot = any(finding.is_spurious for finding in fit.earlier)
        return fit.whole is not None and is_long and has_slopes and not is_moot

    def measure(self, fit: Examined) -> Shared | None:
        design, model = fit.design, fit.model
        if (pattern := self.pattern(design)) is None:
            return None
        refits = refit_of(
            f"with {pattern.described}",
            fit.whole,
            lambda base: base.widened(pattern.columns),
            formula=f"{model.formula} + {pattern.term}" if pattern.term else "",
            spares_untestable=True,
        )
        if not refits or refits[0].trial.model._solution.rank == model._solution.rank:
            return None
        change = refits[0].changes()[0]
        column = design.block(slice(None), np.zeros(len(model.terms) + 1), weighted=False)[
            model._watched_columns()[change.term]
        ]
        matters = change.is_undone or change.size >= 0.5 or change.is_revealed
        variances = [compared.influence.residuals.var() for compared in (refits[0].trial, fit)]
        by_chance = len(pattern.columns) / design.n_rows
        return Shared(
            pattern,
            refits[0],
            change,
            _p_value_of_change(fit, pattern, column) if matters else 1.0,
            share_explained(pattern.columns, column),
            1 - variances[0] / variances[1] / (1 - by_chance),
        )

    def grade(self, fit: Examined, measured: Shared | None) -> Finding | None:
        if measured is None:
            return None
        pattern, change, response = measured.pattern, measured.change, fit.model._blueprint.response
        # A predictor that is nearly the pattern itself leaves no way to tell the two apart.
        is_confounded = measured.p_value < self.evidence or _MOSTLY < measured.share < _WHOLLY
        consequence = "The slopes are measured against a noise that is mostly pattern."
        status: Status = "serious"
        if change.is_undone and is_confounded:
            fault = f"{response} and {change.term} share {pattern.described}, which may be what relates them"
            consequence = (
                "Series that follow the same course in time go together, whether or not one has"
                " anything to do with the other."
            )
        elif change.is_revealed and measured.p_value < EVIDENCE:
            fault = f"{response} has {pattern.described}, which hides the effect of {change.term}"
        elif pattern.is_evident and measured.left_out >= _MUCH:
            fault = (
                f"{response} has {pattern.described}, which is {measured.left_out:.0%} of what the"
                " model leaves unexplained"
            )
        elif measured.p_value < self.evidence:
            status, fault = "minor", f"{response} and {change.term} share {pattern.described}"
            consequence = "The slope owes something to that."
        else:
            size = f"The outcome has {pattern.described}, but no slope is owed to it."
            return Finding(self, "ok", size)
        advice = f"add {pattern.term or pattern.described} to the formula"
        return Finding(
            self,
            status,
            f"{fault}.",
            consequence,
            sentence(advice),
            change.term,
            fault=fault,
            advice=advice,
            example=gravest_change([measured.refit])[1],
            refits=(measured.refit,),
        )


def _p_value_of_change(fit: Examined, pattern: Pattern, column: FloatArray) -> float:
    """Mundlak's test: whether the column's patterned part has a slope other than the rest's."""
    patterned = column - left_by(np.vstack([np.ones(column.size), pattern.columns]), column)
    for refit in refit_of("", fit.whole, lambda base: base.widened(patterned[None])):
        return float(np.nan_to_num(refit.trial.model._coefficient_columns()["p_value"][-1], nan=1))
    return 1.0


def _trend(design: Design) -> Pattern | None:
    line, time = _line(design), design.roles.names.time
    share = share_explained(line, design.selection.take(design.response))
    if share < min(_NOTABLE, 10 / design.n_rows) or _has_term_in_time(design):
        return None
    is_usable = time != GIVEN and not design.table.in_use(time).is_labelled
    return Pattern("a trend", line, quote(time) if is_usable else "")


class SharedTrend(SharedPattern):
    name = "shared trend"
    is_for_any_family = True

    def pattern(self, design: Design) -> Pattern | None:
        return _trend(design)


def _column_of_phases(design: Design, phases: IntArray) -> str:
    """As a factor, the table's own column for the season, such as a weekday; "" if it has none."""
    for name, column in other_columns(design).items():
        distinct, codes = rank_values(column.values)
        if distinct.size == phases.max() + 1 == np.unique(codes * distinct.size + phases).size:
            return f"factor({quote(name)})"
    return ""


class SharedSeason(SharedPattern):
    name = "shared season"
    is_for_any_family = True

    def pattern(self, design: Design) -> Pattern | None:
        periods, outcome = _outcome_by_period(design)
        season = find_season(outcome, periods)
        if season is None or season.p_value >= 0.05:
            return None
        time, term = design.roles.names.time, ""
        assert design.roles.time is not None
        steps = design.selection.take(design.roles.time.numbers()) - periods_of(design)
        is_counter = time != GIVEN and design.roles.time.kind == "number" and not np.ptp(steps)
        if season.has_phases and is_counter:
            term = f"factor({quote(time)} %% {season.period:g})"
        described = f"a season of {season.period:g} periods"
        if design.roles.time.kind == "date":
            days = (
                season.period
                * np.ptp(design.selection.take(design.roles.time.numbers()))
                / periods[-1]
            )
            for name, length in _CYCLES.items():
                if abs(days / length - 1) < 0.03:
                    described = f"a {name} season"
        if season.has_phases and not term:
            term = _column_of_phases(design, periods_of(design) % int(season.period))
        columns = season.columns(periods_of(design))
        if (trend := _trend(design)) is None:
            return Pattern(described, columns, term, season.p_value < _EVIDENT)
        # Either alone would leave the other to relate the series.
        return Pattern(
            f"a trend and {described}",
            np.vstack([trend.columns, columns]),
            f"{trend.term} + {term}" if trend.term and term else "",
            season.p_value < _EVIDENT,
        )


class SharedShift(SharedPattern):
    name = "shared shift"
    evidence = EVIDENCE  # its date was chosen to fit the outcome
    is_for_any_family = True

    def pattern(self, design: Design) -> Pattern | None:
        periods, outcome = _outcome_by_period(design)
        if (
            outcome.size < FEWEST
            or _has_term_in_time(design)
            or (found := find_break(outcome)) is None
        ):
            return None
        is_later = periods_of(design) >= periods[found[0]]
        step = is_later[None].astype(np.float64)
        for variable, stored in zip(design.blueprint.variables, design.encoded.values, strict=True):
            values = design.selection.take(stored).astype(np.float64)
            is_dummy = variable.kind != "basis" and np.unique(values).size == 2
            if is_dummy and share_explained(step, values) > 0.5:  # the shift is what is asked about
                return None
        assert design.roles.time is not None
        first = design.selection.positions[np.argmax(periods_of(design) == periods[found[0]])]
        return Pattern(f"a shift in level at {time_text(design.roles.time, first)}", step)
