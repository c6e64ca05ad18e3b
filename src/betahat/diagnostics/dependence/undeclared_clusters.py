"""Groups of rows whose residuals move together, found among the table's other columns."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.caller import option
from betahat.data.column import Column, rank_values
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.columns import is_named_as_id, other_columns
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.refits import (
    ModelRefit,
    Refit,
    gravest_change,
    refit_of,
)
from betahat.diagnostics.trials import Trial
from betahat.series.stationarity.seasons import left_by

_FEWEST_GROUPS = 10  # with fewer, a column is a predictor that was left out
_FEWEST_IDS = 4  # for a column whose name says that it is one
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


def _clustering(name: str, column: Column, residuals: FloatArray) -> Clustering | None:
    """By a one-way analysis of variance."""
    is_missing, is_id = column.missing(), is_named_as_id(name)
    is_number = column.kind == "number"
    if is_missing.mean() > _MOST_MISSING or (is_number and (column.values[:100] % 1 > 0).any()):
        return None
    distinct, codes = rank_values(column.ids[~is_missing])
    count, sizes = distinct.size, np.bincount(codes)
    if count < (_FEWEST_IDS if is_id else _FEWEST_GROUPS) or count > 0.8 * codes.size:
        return None
    centred = residuals[~is_missing] - residuals[~is_missing].mean()
    means = np.bincount(codes, centred) / sizes
    between = sizes @ np.square(means) / (count - 1)
    within = max(np.square(centred - means[codes]).sum() / (codes.size - count), 1e-300)
    typical_size = (codes.size - sizes @ sizes / codes.size) / (count - 1)
    p_value = float(special.fdtrc(count - 1, codes.size - count, between / within))
    if p_value >= EVIDENCE:
        return None
    if is_number and not is_id:
        # The units of a study come in runs, or in equal numbers; ages and scores do neither.
        is_in_runs = np.count_nonzero(np.diff(codes)) == count - 1
        is_balanced = np.mean(sizes == np.median(sizes)) >= 0.8 and np.median(sizes) > 1
        is_numbered = (
            np.ptp(distinct) < 1.1 * count
            and distinct[0] in (0, 1)
            and sizes.std() < 0.6 * sizes.mean()
        )
        is_smooth = _is_a_measurement(distinct.astype(np.float64), means, sizes)
        if not (
            (is_in_runs and is_balanced)
            or ((is_in_runs or is_balanced or is_numbered) and not is_smooth)
        ):
            return None
    correlation = (between - within) / (between + (typical_size - 1) * within)
    return Clustering(name, count, float(correlation), p_value, is_id, is_missing)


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


def _widening(refit: Refit) -> float:
    """The largest factor by which an interval of a slope grows, or shrinks."""
    factors = [
        (own.after.ci_high - own.after.ci_low) / (own.before.ci_high - own.before.ci_low)
        for own in refit.changes()
        if own.before.ci_high > own.before.ci_low
    ]
    return float(np.fmax.reduce([1.0, *factors, *(1 / factor for factor in factors if factor)]))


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
        found = filter(None, (_clustering(*named, residuals) for named in columns.items()))
        clear = [own for own in found if own.p_value * min(len(columns), 10) < EVIDENCE]
        return sorted(clear, key=lambda own: (not own.is_id, -round(own.correlation, 2), own.count))

    def grade(self, fit: Examined, measured: list[Clustering]) -> Finding | None:
        if not measured or not (refits := _clustered(fit, found := measured[0])):
            return None
        change, refitted = gravest_change(refits)
        is_notable = found.correlation >= _NOTABLE
        widening = _widening(refits[0])
        has_changed = change is not None and (change.is_undone or change.is_revealed)
        is_serious = (
            widening >= _WIDER
            or (is_notable and has_changed)
            or (found.correlation >= _STRONG and (found.is_id or widening >= _SLIGHTLY_WIDER))
        )
        if not (is_serious or is_notable):
            return None
        size = (
            f"Rows repeat within {found.column}, in {found.count:,} groups, and the residuals of a"
            f" group move together (correlation {found.correlation:.2f})."
        )
        if others := [own.column for own in measured[1:4] if own.correlation >= _NOTABLE]:
            size += f" They also do within {' and '.join(others)}."
        advice = f"fit again with {option('cluster', found.column)}"
        return Finding(
            self,
            "serious" if is_serious else "minor",
            size,
            f"The standard errors take the rows as independent, so they are wrong. {refitted}",
            sentence(advice),
            found.column,
            fault=f"rows repeat within {found.column}, but were taken as independent",
            advice=advice,
            refits=refits,
        )
