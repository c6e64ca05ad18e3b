"""Rows that lie so far from the fit that they are likelier to be mistakes than chance."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import BetahatError, name_rows
from betahat.core.results import HypothesisTest, two_sided_p
from betahat.data.column import shown_values, value_text
from betahat.design.design import Design
from betahat.diagnostics import resistant
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.columns import naming_columns
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, Status, in_series, sentence
from betahat.diagnostics.influence import residual_sd
from betahat.diagnostics.refits import (
    ModelRefit,
    figure,
    gravest_change,
    refit_of,
)
from betahat.diagnostics.trials import FixPlan, Trial
from betahat.formula.syntax import Name

_MOST_ROWS = 10
_MOST_VALUES = 6  # that are shown of a row
_NEIGHBOURS = 30  # in fitted value, whose spread a row must also stand out from
_FAR = 5.0  # studentised
_DETACHED, _APART = 1.5, 2.0  # times the next largest residual


def values_in(design: Design, position: int) -> str:
    """Such as "weight 166, height 57 and sex F", for a row by its place in fitting order."""
    row = design.selection.positions[[position]]
    names = list(dict.fromkeys([*naming_columns(design), *design.terms.column_names]))
    shown = []
    for name in names[:_MOST_VALUES]:
        if not (column := design.table.in_use(name).take(row)).missing()[0]:
            value = shown_values(column)[0]
            if column.kind == "number" and value % 1:
                value = round(value) if abs(value) >= 1_000 else float(f"{value:.4g}")
            shown.append(f"{name} {value_text(value)}")
    return in_series(shown)


def without_rows(fit: Examined, positions: IntArray) -> tuple[ModelRefit, ...]:
    is_left_out = np.zeros(fit.design.n_rows, bool)
    is_left_out[positions] = True
    rows = name_rows(fit.influence.rows[positions], fit.influence.row_names)
    return refit_of(f"without {rows}", fit.whole, lambda base: base.without(is_left_out))


@dataclass(frozen=True, eq=False)
class FarRows:
    test: HypothesisTest  # of the largest studentised residual, by Bonferroni's bound
    positions: IntArray  # the farthest first; none if chance explains them
    least: float = math.nan  # the nearest of them, in SDs of the other residuals


def _bonferroni(size: Any, df: Any, count: int) -> Any:
    return np.minimum(count * two_sided_p(size, df), 1.0)


def _far_rows(studentized: FloatArray, standardized: FloatArray, df: int, n_rows: int) -> FarRows:
    """A few outliers hide each other, so each is also measured against the rows that are nearer."""
    sizes = np.abs(np.nan_to_num(standardized))
    largest = float(np.nan_to_num(np.abs(studentized), posinf=1e12).max())
    test = HypothesisTest(
        "Bonferroni outlier", largest, float(_bonferroni(largest, df - 1, n_rows))
    )
    most = max(min(_MOST_ROWS, df // 10), 1)
    top = np.argpartition(-sizes, most)[: most + 1]
    top = top[np.argsort(-sizes[top], kind="stable")]
    dfs = df - np.arange(1, most + 1)
    spreads = np.sqrt(np.maximum(df - np.cumsum(np.square(sizes[top[:-1]])), 1e-24) / dfs)
    gaps = sizes[top[:-1]] / np.maximum(sizes[top[1:]], 1e-12)
    is_far = _bonferroni(sizes[top[:-1]] / spreads, dfs, n_rows) < EVIDENCE
    is_far[1:] &= gaps[1:] >= _APART
    if not is_far.any():
        return FarRows(test, top[:0])
    last = int(np.flatnonzero(is_far)[-1])
    return FarRows(test, top[: last + 1], float(sizes[top[last]] / spreads[last]))


def _is_ordinary_among_neighbours(fit: Examined, rest: Trial, found: FarRows) -> bool:
    """Where the spread grows with the mean, the largest residuals are no mistakes."""
    distances = np.abs(rest.influence.fitted - fit.influence.fitted[found.positions[-1]])
    count = min(_NEIGHBOURS, max(distances.size // 3, 1))
    near = np.nan_to_num(rest.influence.standardized[np.argpartition(distances, count)[:count]])
    return bool(found.least < 4 * np.sqrt(np.mean(np.square(near))))


def _is_ordinary_in_logs(fit: Examined, found: FarRows) -> bool:
    """The tail of a skewed outcome is a matter of its scale."""
    design, outcome = fit.design, fit.design.outcome_less_offset()
    if not isinstance(design.terms.response, Name) or outcome.min() < 0:
        return False
    shift = np.median(outcome[outcome > 0]) / 4 if outcome.min() == 0 else 0.0
    logged = design.with_outcome(np.log(outcome + shift))
    with contextlib.suppress(BetahatError):
        studentized = Trial(fit.model._refit(logged), logged).influence.studentized
        size = np.nan_to_num(np.abs(studentized[found.positions])).max()
        return bool(_bonferroni(size, fit.model.stats.df_resid - 1, design.n_rows) >= EVIDENCE / 10)
    return False


def _looks_mistaken(fit: Examined, found: FarRows, rest: Trial, apart: float, moves: bool) -> bool:
    """`apart` is in multiples of the next residual, and `moves` says whether a slope does."""
    if rest.model.is_exact:
        return True
    if found.least < _FAR or apart < _APART:
        return False
    matters = moves or apart >= 2 * _APART or residual_sd(rest.model) < 0.9 * residual_sd(fit.model)
    return (
        matters
        and not _is_ordinary_among_neighbours(fit, rest, found)
        and not _is_ordinary_in_logs(fit, found)
    )


class Outliers(Check[FarRows]):
    name = "outliers"
    is_for_smooths = True
    stage = Stage.DATA
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        return fit.model.stats.df_resid >= 3

    def measure(self, fit: Examined) -> FarRows:
        influence, df = fit.influence, fit.model.stats.df_resid
        return _far_rows(influence.studentized, influence.standardized, df, fit.rows.n_rows)

    def tests(self, measured: FarRows) -> dict[str, HypothesisTest]:
        return {"outlier": measured.test}

    def grade(self, fit: Examined, measured: FarRows) -> Finding | None:
        positions, influence = measured.positions, fit.influence
        if not positions.size:
            return Finding(
                self,
                "ok",
                f"The largest studentised residual is {measured.test.statistic:.1f}, which chance"
                f" can give among {fit.rows.n_rows:,} rows.",
            )
        if any(
            finding.status == "serious" and finding._source.mimics_others for finding in fit.earlier
        ):
            return None  # they are that fault's doing, and it says more
        rows = name_rows(influence.rows[positions], influence.row_names)
        values, refits = values_in(fit.design, positions[0]), without_rows(fit, positions)
        worst = f"{influence.studentized[positions[0]]:,.1f}"
        if positions.size == 1:
            fault = f"{rows} lies far from the fit, with {values} (studentised residual {worst})"
        else:
            fault = f"{rows} lie far from the fit; the farthest has {values} (studentised residual {worst})"
        pronoun = "it" if positions.size == 1 else "them"
        change, refitted = gravest_change(refits, f"without {pronoun}")
        if not refits:
            following = np.sort(np.nan_to_num(np.abs(influence.standardized)))[-positions.size - 1]
        else:
            following = np.nan_to_num(np.abs(refits[0].trial.influence.standardized)).max()
        apart = measured.least / max(float(following), 1.0)
        moves = change is not None and (change.is_undone or change.size >= 0.5)
        if apart < _DETACHED and not moves:
            size = f"{sentence(fault)} That is the end of a long tail, and moves no estimate much."
            return Finding(self, "ok", size)
        if refits and _looks_mistaken(fit, measured, refits[0].trial, apart, moves):
            advice = (
                f"check {rows} against the source, and correct {pronoun} or leave {pronoun} out"
            )
            spreads = [figure(residual_sd(model)) for model in (fit.model, refits[0].trial.model)]
            consequence = (
                "A mistake in the data is likelier than chance."
                f" Without {pronoun}, the residuals' SD falls from {spreads[0]} to {spreads[1]}."
            )
            status: Status = "serious"
        else:
            advice = f"check {rows} against the source"
            consequence = "That may be a mistake, or only the end of a long tail."
            status = "minor"
        return Finding(
            self,
            status,
            sentence(fault),
            consequence,
            sentence(advice),
            fault=fault,
            advice=advice,
            example=refitted,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan | None:
        return resistant.plan_against(finding, base)
