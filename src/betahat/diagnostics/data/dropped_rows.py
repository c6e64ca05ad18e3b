"""What the rows that were dropped for a missing value have in common."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray
from betahat.core.errors import counted
from betahat.core.results import two_sided_p
from betahat.data.column import Column
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.refits import (
    Refit,
    figure,
    refit_of,
)
from betahat.diagnostics.trials import Variant
from betahat.formula.rewriting import rewrite

_FEWEST, _NOTABLE, _MANY = 5, 0.05, 0.25  # dropped rows, and shares of all the rows
_DIFFERENT, _FAR = 0.3, 0.5  # in SDs
_MOST_LEVELS = 50


@dataclass(frozen=True)
class Difference:
    """Between the dropped rows and the used ones, in one column or one of its levels."""

    column: str
    size: float  # in SDs
    p_value: float
    described: str


@dataclass(frozen=True)
class Dropped:
    count: int
    gaps: dict[str, int]  # by column, the most first
    differences: tuple[Difference, ...]  # those that chance does not explain, the largest first


def _differences(name: str, column: Column, is_dropped: BoolArray) -> Iterator[Difference]:
    is_known = ~column.missing()
    values, dropped = column.numbers()[is_known], is_dropped[is_known]
    sizes = int(dropped.sum()), int((~dropped).sum())
    if min(sizes) < _FEWEST or len(column.levels) > _MOST_LEVELS or not np.isfinite(values).all():
        return
    levels = list(enumerate(column.levels)) if column.is_labelled else [(-1, "")]
    for code, level in levels:
        measure = (values == code) * 1.0 if column.is_labelled else values
        if not (spread := measure.std()):
            continue
        out, kept = measure[dropped].mean(), measure[~dropped].mean()
        if column.is_labelled:
            if out < kept:  # some other level then has more, and says it better
                continue
            described = f"{name} is {level} in {out:.0%} of them, against {kept:.0%} of the rest"
        elif column.kind == "date":
            described = f"their {name} is {'later' if out > kept else 'earlier'}"
        else:
            described = f"{name} averages {figure(out)} in them, against {figure(kept)} in the rest"
        error = math.sqrt(max(measure[dropped].var(), spread**2) / sizes[0] + spread**2 / sizes[1])
        p_value = float(two_sided_p((out - kept) / error, min(sizes) - 1))
        yield Difference(name, abs(out - kept) / spread, p_value * len(levels), described)


def _imputed(fit: Examined, gaps: dict[str, int]) -> tuple[Refit, ...]:
    """Where only numeric predictors have gaps, the fit on all the rows with those filled in."""
    plan = fit.model._blueprint
    changes = {
        variable.name: f"impute({variable.name})"
        for variable, node in zip(plan.variables, plan.variable_nodes, strict=True)
        if variable.kind == "number" and gaps.keys() & set(node.column_names())
    }
    if not changes:
        return ()
    formula = rewrite(plan.formula, changes)
    refits = refit_of(
        "with the gaps filled in",
        fit.whole,
        lambda base: base.vary(Variant("", formula)),
        formula=formula,
        by_position=True,
    )
    return tuple(refit for refit in refits if refit.trial.design.blueprint.width == plan.width)


class DroppedRows(Check[Dropped | None]):
    name = "dropped rows"
    is_for_any_family = True
    stage = Stage.DATA

    def applies(self, fit: Examined) -> bool:
        return fit.whole is not None and fit.model._sample.n_dropped >= _FEWEST

    def measure(self, fit: Examined) -> Dropped | None:
        design, table = fit.design, fit.design.table
        columns = {name: table.in_use(name) for name in design.terms.column_names}
        missing = {name: column.missing() for name, column in columns.items()}
        is_dropped = np.any(list(missing.values()), axis=0)  # and not for a lag, or a zero weight
        is_dropped[design.selection.positions] = False
        if is_dropped.sum() < max(_FEWEST, _NOTABLE * table.n_rows):
            return None
        gaps = {name: int((is_missing & is_dropped).sum()) for name, is_missing in missing.items()}
        found = [
            difference
            for name, column in columns.items()
            for difference in _differences(name, column, is_dropped)
            if difference.p_value * len(columns) < EVIDENCE and difference.size >= _DIFFERENT
        ]
        return Dropped(
            int(is_dropped.sum()),
            {name: gaps[name] for name in sorted(gaps, key=lambda name: -gaps[name]) if gaps[name]},
            tuple(sorted(found, key=lambda difference: -difference.size)),
        )

    def grade(self, fit: Examined, measured: Dropped | None) -> Finding | None:
        if measured is None:
            return None
        share, gappiest = measured.count / fit.design.table.n_rows, next(iter(measured.gaps))
        mostly = "mostly " if measured.gaps[gappiest] < measured.count else ""
        count = f"{counted(measured.count, 'row')} ({share:.0%})"
        dropped = f"{count} were dropped, {mostly}for lack of {gappiest}"
        if not measured.differences:
            return Finding(
                self, "ok", f"{dropped}. In what is known of them, they are like the rest."
            )
        outcomes = fit.design.terms.response.column_names()
        in_outcome = [
            difference for difference in measured.differences if difference.column in outcomes
        ]
        shown = list(dict.fromkeys([*in_outcome, *measured.differences]))[:2]
        is_serious = share >= _MANY and any(difference.size >= _FAR for difference in in_outcome)
        advice = f"find out why {gappiest} is missing, and say which rows the results are for"
        return Finding(
            self,
            "serious" if is_serious else "minor",
            f"{dropped}. They are not like the rest: {'; '.join(contrast.described for contrast in shown)}.",
            "The results describe the rows that were used. If the outcome itself decides which"
            " rows are lost, they are biased too.",
            sentence(advice),
            gappiest,
            fault=f"{dropped}, and {shown[0].described}",
            advice=advice,
            refits=_imputed(fit, measured.gaps) if is_serious else (),
        )
