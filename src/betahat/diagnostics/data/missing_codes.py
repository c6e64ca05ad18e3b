"""The check for a value such as -999, which stands for a missing one and was fitted as a number."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Array, BoolArray
from betahat.core.errors import abbreviate
from betahat.data.column import value_text
from betahat.data.spikes import Spike, find_spike
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.refits import gravest_change, refit_of


def _measured_columns(design: Design) -> list[str]:
    """Those that are fitted as amounts. To a factor, a code is one more level."""
    variables = design.blueprint.variables
    levelled = {variable.name for variable in variables if variable.kind == "factor"}
    nodes = (node for node in design.terms.nodes if node.text not in levelled)
    names = dict.fromkeys(name for node in nodes for name in node.column_names())
    return [name for name in names if design.table.raw(name).kind == "number"]


def _is_allowed_for(rows: BoolArray, design: Design) -> bool:
    """Whether a dummy or a level marks just these rows, as it does for "never" or "not asked"."""

    def marks(values: Array) -> bool:
        return values.ndim == 1 and np.array_equal(values == values[rows.argmax()], rows)

    for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
        used = design.selection.take(values)
        if marks(used) and (variable.kind == "factor" or np.unique(used).size == 2):
            return True
    return False


def _code_with_decimals(values: Array) -> Spike | None:
    """Such as 999999.4, which a format's rounding leaves of a row of nines."""
    top = values.max()
    if not (top >= 9_999 and top % 1):
        return None
    spike = find_spike(np.where(values == top, np.trunc(top), values))
    return (
        replace(spike, values=(float(top),)) if spike and spike.values == (np.trunc(top),) else None
    )


def _spikes(design: Design) -> dict[str, Spike]:
    spikes = {}
    for name in _measured_columns(design):
        values = design.selection.take(design.table.raw(name).values)
        spike = find_spike(values) or _code_with_decimals(values)
        if spike and spike.rest and not _is_allowed_for(_has_code(design, {name: spike}), design):
            spikes[name] = spike
    return spikes


def _has_code(design: Design, spikes: dict[str, Spike]) -> BoolArray:
    marks = []
    for name, spike in spikes.items():
        values = design.selection.take(design.table.raw(name).values)
        marks.append((values < spike.rest[0]) | (values > spike.rest[1]))
    return np.asarray(np.any(marks, axis=0))


class MissingCodes(Check[dict[str, Spike]]):
    name = "missing-value codes"
    is_for_any_family = True
    stage = Stage.DATA
    mimics_others = True

    def measure(self, fit: Examined) -> dict[str, Spike]:
        return _spikes(fit.sample)

    def grade(self, fit: Examined, measured: dict[str, Spike]) -> Finding | None:
        if not measured:
            return None
        (name, spike), *others = measured.items()
        fault = f"{name} has {spike.described()}"
        size = f"{fault}."
        if others:
            size += f" Likewise: {abbreviate([other for other, _ in others])}."
        codes = " and ".join(map(value_text, spike.values))
        advice = f"replace {codes} by missing values, and fit again"
        refits = refit_of(
            f"without the rows that have {codes}",
            fit.whole,
            lambda base: base.without(_has_code(base.design, measured)),
        )
        return Finding(
            self,
            "serious",
            size,
            "If that is a code for a missing value, it was fitted as a real one, and the estimates"
            " are wrong.",
            sentence(advice),
            name,
            fault=fault,
            advice=advice,
            example=gravest_change(refits)[1],
            refits=refits,
            voided=() if refits else tuple(range(fit.model._blueprint.width)),
        )
