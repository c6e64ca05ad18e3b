"""Groups of rows whose residuals move together, found among the table's other columns."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.caller import option
from betahat.data.column import Column, rank_values
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.columns import is_named_as_id, other_columns
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, in_series, sentence
from betahat.diagnostics.mixed.offer import plan_for
from betahat.diagnostics.refits import (
    ModelRefit,
    gravest_change,
    refit_of,
    widening_by,
)
from betahat.diagnostics.trials import FixPlan, Trial, Variant
from betahat.formula.syntax import quote
from betahat.linear.ols_model import OLSModel
from betahat.series.stationarity.seasons import left_by

_FEWEST_GROUPS = 10  # for clustered errors to have any power
_FEWEST_UNITS = 5
_LONGEST_SCALE = 12  # whole numbers from 0 or 1 with no more values are a score or a month
_MOST_COLUMNS = 40
_NOTABLE, _STRONG = 0.05, 0.2  # intraclass correlations
_WIDER = 1.5  # the factor on an interval's width that matters whatever the correlation
_SLIGHTLY_WIDER = 1.1
_CLIP = 4  # SDs, so that a few wild rows make no cluster
_MOST_MISSING = 0.1


@dataclass(frozen=True, eq=False)
class Clustering:
    column: str
    count: int
    correlation: float  # intraclass
    p_value: float
    is_id: bool
    is_missing: BoolArray
    codes: IntArray  # of the other rows


def _is_a_measurement(values: FloatArray, means: FloatArray, sizes: IntArray) -> bool:
    """Whether the groups' mean residuals follow the column's values, as no id's would."""
    weights = np.sqrt(sizes)
    ranks = np.linspace(-1, 1, values.size)
    scaled = (values - values.mean()) / values.std()
    curves = np.vstack([np.vander(scaled, 4).T, ranks])
    left = left_by(curves * weights, means * weights)
    between = np.square(means * weights).sum()
    df = values.size - len(curves)
    statistic = (between - left @ left) / (len(curves) - 1) / max(left @ left / df, 1e-300)
    return bool(special.fdtrc(len(curves) - 1, df, max(statistic, 0.0)) < EVIDENCE)


def _settles_a_predictor(design: Design, codes: IntArray, is_known: BoolArray) -> bool:
    """Whether some predictor is one value within each group, as a subject's treatment is."""
    for variable, stored in zip(design.blueprint.variables, design.encoded.values, strict=True):
        if variable.kind != "basis":
            values = design.selection.take(stored)[is_known]
            last = np.empty(codes.max() + 1, values.dtype)
            last[codes] = values
            if np.array_equal(last[codes], values) and np.ptp(last):
                return True
    return False


def _looks_like_units(
    design: Design, column: Column, distinct: Array, codes: IntArray, means: FloatArray
) -> bool:
    """The units of a study come in runs, or in equal numbers, or hold a predictor fixed.

    Ages and scores do none of that, and a few plain labels are a predictor that was left out.
    """
    count, sizes = distinct.size, np.bincount(codes)
    is_in_runs = np.count_nonzero(np.diff(codes)) == count - 1
    is_balanced = np.median(sizes) > 1 and np.mean(sizes == np.median(sizes)) >= 0.8
    if is_in_runs and is_balanced:
        return True
    is_number = column.kind == "number"
    is_numbered = is_number and np.ptp(distinct) < 1.1 * count and distinct[0] in (0, 1)
    if (is_numbered or not is_number) and _settles_a_predictor(design, codes, ~column.missing()):
        return True
    if count < _FEWEST_GROUPS or not is_number:
        return count >= _FEWEST_GROUPS
    is_even = is_numbered and count > _LONGEST_SCALE and sizes.std() < 0.6 * sizes.mean()
    return bool(is_in_runs or is_balanced or is_even) and not _is_a_measurement(
        distinct.astype(np.float64), means, sizes
    )


def clustering_by(
    design: Design, name: str, column: Column, residuals: FloatArray
) -> Clustering | None:
    """By a one-way analysis of variance."""
    is_missing, is_id = column.missing(), is_named_as_id(name)
    is_fractional = column.kind == "number" and (column.values[:100] % 1 > 0).any()
    if is_missing.mean() > _MOST_MISSING or is_fractional:
        return None
    distinct, codes = rank_values(column.ids[~is_missing])
    count, sizes = distinct.size, np.bincount(codes)
    if count < _FEWEST_UNITS or count > 0.8 * codes.size:
        return None
    centred = residuals[~is_missing] - residuals[~is_missing].mean()
    means = np.bincount(codes, centred) / sizes
    between = sizes @ np.square(means) / (count - 1)
    within = max(np.square(centred - means[codes]).sum() / (codes.size - count), 1e-12 * between)
    if not between > 0:
        return None
    typical_size = (codes.size - sizes @ sizes / codes.size) / (count - 1)
    p_value = float(special.fdtrc(count - 1, codes.size - count, between / within))
    if p_value >= EVIDENCE or not (
        is_id or _looks_like_units(design, column, distinct, codes, means)
    ):
        return None
    correlation = (between - within) / (between + (typical_size - 1) * within)
    if not is_id:  # a few odd small groups beside some large ones tie few rows together
        products = np.square(sizes * means).sum() - centred @ centred
        among_pairs = products / (sizes @ (sizes - 1)) / centred.var()
        correlation = min(correlation, max(2 * among_pairs, 0.0))
    return Clustering(name, count, float(correlation), p_value, is_id, is_missing, codes)


def _within_groups(fit: Examined, found: Clustering) -> tuple[ModelRefit, ...]:
    """Mundlak's device: with the groups' means among the predictors, slopes compare like with like."""
    if fit.model.absorbed or found.is_missing.any() or fit.model._solution.rank > _MOST_COLUMNS:
        return ()
    shift = fit.model._solution.shift
    columns, sizes = (
        fit.design.block(slice(None), shift, weighted=False)[:-1],
        np.bincount(found.codes),
    )
    means = np.array(
        [(np.bincount(found.codes, column) / sizes)[found.codes] for column in columns]
    )
    total, between = columns.var(axis=1), means.var(axis=1)
    varies_both_ways = (between > 1e-6 * total) & (between < 0.99 * total)
    if not varies_both_ways.any() or varies_both_ways.sum() > found.count / 4:
        return ()
    refits = refit_of(
        f"within each {found.column}",
        fit.whole,
        lambda base: base.widened(means[varies_both_ways]).regrouped(cluster=found.column),
        spares_untestable=True,
    )
    for refit in refits:
        p_values = refit.trial.model._coefficient_columns()["p_value"][len(columns) :]
        if (p_values * p_values.size < 0.05).any() and refit.changes()[0].is_undone:
            return refits
    return ()


def _as_a_factor(fit: Examined, found: Clustering) -> tuple[ModelRefit, ...]:
    formula = f"{fit.model.formula} + factor({quote(found.column)})"
    return refit_of(
        f"with an effect for each {found.column}",
        fit.whole,
        lambda base: base.vary(Variant("", formula)),
        formula=formula,
    )


def _clustered(fit: Examined, found: Clustering) -> tuple[ModelRefit, ...]:
    def refit(base: Trial) -> Trial:
        known = base.without(found.is_missing) if found.is_missing.any() else base
        return known.regrouped(cluster=found.column)

    return refit_of(
        f"with errors clustered by {found.column}",
        fit.whole,
        refit,
        formula=fit.model.formula,
        options={"cluster": found.column},
    )


class UndeclaredClusters(Check[list[Clustering]]):
    name = "undeclared clusters"
    is_for_any_family = True
    stage = Stage.DEPENDENCE
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        return fit.whole is not None and not fit.design.selection.is_dependent

    def measure(self, fit: Examined) -> list[Clustering]:
        """Those that chance does not explain: ids first, and then the strongest."""
        if not (columns := other_columns(fit.design)):
            return []
        residuals = fit.influence.weighted_residuals
        residuals = np.clip(residuals / residuals.std(), -_CLIP, _CLIP)
        found = filter(
            None, (clustering_by(fit.design, *named, residuals) for named in columns.items())
        )
        clear = [
            grouping for grouping in found if grouping.p_value * min(len(columns), 10) < EVIDENCE
        ]
        if any(finding.is_failed and finding.stage is self.stage for finding in fit.earlier):
            clear = [
                grouping for grouping in clear if grouping.is_id
            ]  # the months of a series are no clusters
        return sorted(
            clear,
            key=lambda grouping: (
                not grouping.is_id,
                -round(grouping.correlation, 2),
                grouping.count,
            ),
        )

    def grade(self, fit: Examined, measured: list[Clustering]) -> Finding | None:
        if not measured:
            return None
        found = measured[0]
        is_factor = found.count < _FEWEST_GROUPS and not _settles_a_predictor(
            fit.design, found.codes, ~found.is_missing
        )
        refits = _as_a_factor(fit, found) if is_factor else _clustered(fit, found)
        if not refits:
            return None
        change, example = gravest_change(refits)
        is_notable, widening = found.correlation >= _NOTABLE, widening_by(refits[0])
        has_changed = change is not None and (change.is_undone or change.is_revealed)
        is_serious = (
            (widening >= _WIDER and (found.is_id or found.correlation >= _NOTABLE / 2))
            or (is_notable and has_changed)
            or (found.correlation >= _STRONG and (found.is_id or widening >= _SLIGHTLY_WIDER))
        )
        if not (is_serious or is_notable):
            return None
        size = (
            f"Rows repeat within {found.column}, in {found.count:,} groups, and the residuals of a"
            f" group move together (correlation {found.correlation:.2f})."
        )
        if others := [
            grouping.column for grouping in measured[1:4] if grouping.correlation >= _NOTABLE
        ]:
            size += f" They also do within {in_series(others)}."
        consequence = "The standard errors take the rows as independent, so they are wrong."
        advice = f"fit again with {option('cluster', found.column)}"
        if is_factor:
            advice = f"add factor({quote(found.column)}) to the formula"
        elif is_serious and (within := _within_groups(fit, found)):
            refits, example = (*refits, *within), f"{example} {gravest_change(within)[1]}"
            consequence += (
                f" A slope also differs within each {found.column} from that across them."
            )
            advice += f", and with {option('absorb', found.column)} to compare each with itself"
        cure = sentence(advice)
        if isinstance(fit.model, OLSModel) and not fit.model.absorbed:
            cure += f" To model the groups, add (1 | {quote(found.column)}) and use mixed."
        return Finding(
            self,
            "serious" if is_serious else "minor",
            size,
            consequence,
            cure,
            found.column,
            fault=f"rows repeat within {found.column}, but were taken as independent",
            advice=advice,
            example=example,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan | None:
        return plan_for(base, finding.subject) if isinstance(base.model, OLSModel) else None
