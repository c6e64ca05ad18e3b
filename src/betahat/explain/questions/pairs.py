"""All the differences among adjusted means, allowing for how many there are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import one_of
from betahat.core.results import holm
from betahat.data.column import value_text
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.explain.joint import tukey_level, tukey_p_values
from betahat.explain.questions.grid import ReferenceGrid
from betahat.explain.questions.means import Cells, CellTable, gap_notes, inferred, through
from betahat.families.links import LINKS, Identity
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call
from betahat.inference.inference import Contrast
from betahat.inference.parametric_model import ParametricModel

_MOST_PAIRS = 10_000
_MOST_EXACT_DF = 16  # distinct ones; Tukey's level changes slowly, so the rest are interpolated
_ALLOWANCES = {
    "tukey": "P-values and intervals are Tukey's, and hold for all the pairs{} together.",
    "holm": "P-values are Holm's and intervals Bonferroni's, for all the pairs{} together.",
    "bonferroni": "P-values and intervals are Bonferroni's, for all the pairs{} together.",
    "none": "Nothing allows for the number of pairs{}, so some may be clear by chance.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(CellTable):
    """Each level's adjusted mean less each later level's, or over it."""

    adjust: str
    scale: str

    @property
    def table(self) -> Frame:
        """first, second, those of `by` and `at`, df, and the numbers of a coefficient table."""
        return make_frame(self._columns(), self._frames)


def _tukey_levels(level: float, n_means: int, df: FloatArray) -> FloatArray:
    nodes = np.unique(inverse := 1 / np.minimum(df, 1e9))
    if nodes.size > _MOST_EXACT_DF:
        nodes = np.geomspace(nodes[0], nodes[-1], _MOST_EXACT_DF)
    return np.interp(inverse, nodes, [tukey_level(level, n_means, 1 / node) for node in nodes])


def _adjusted(
    adjust: str, p_values: FloatArray, df: FloatArray, n_means: int, level: float
) -> tuple[FloatArray, FloatArray | float]:
    """For one group's pairs: the p-values, and the level that each interval needs."""
    if adjust == "none":
        return p_values, level
    if adjust == "tukey":
        return tukey_p_values(p_values, n_means, df), _tukey_levels(level, n_means, df)
    bonferroni = np.minimum(p_values * p_values.size, 1.0)
    return holm(p_values) if adjust == "holm" else bonferroni, 1 - (1 - level) / p_values.size


def _ratio_name(cells: Cells) -> str:
    """What the exponential of a difference is; "" if it is nothing in particular."""
    response = parse(cells.grid.model._blueprint.response)
    is_log = isinstance(response, Call) and response.function == "log"
    if is_log and len(response.children) == 1 and isinstance(cells.link, Identity):
        centres = "quantiles" if cells.grid.model._quantiles else "geometric means"
        return f"ratio of {centres} of {response.children[0].text}"
    names = {"log": "ratio of means of", "logit": "odds ratio for"}
    return f"{names[cells.link.name]} {cells.response}" if cells.link.name in names else ""


def _chosen_scale(cells: Cells, scale: str | None) -> str:
    needs_effects = cells.grid.model._blueprint.absorbed and not isinstance(cells.link, Identity)
    if scale is None and needs_effects:
        return "ratio" if _ratio_name(cells) else "link"
    scale = one_of("scale", scale or "response", ("response", "link", "ratio"))
    if scale == "response" and needs_effects:
        raise OptionError(
            "Differences in the outcome rest on the absorbed effects, which have no errors. Remove"
            f" {option('scale')}."
        )
    if scale == "ratio" and not _ratio_name(cells):
        raise OptionError(
            f"A ratio needs a log or logit link, or an outcome in logs. Remove {option('scale')}."
        )
    return scale


def _differences(cells: Cells, scale: str, first: IntArray, second: IntArray) -> list[Contrast]:
    estimates, gradients = cells.estimates, cells.gradients
    if scale == "response":
        gradients = gradients * np.nan_to_num(cells.link.inverse_derivative(estimates))[:, None]
        estimates = cells.link.inverse(estimates)
    changes = estimates[first] - estimates[second], gradients[first] - gradients[second]
    return list(map(Contrast, *changes))


def _labels(cells: Cells, first: IntArray, second: IntArray) -> dict[str, Any]:
    by_factor = (cells.labels[name] for name in cells.grid.factors)
    names = [", ".join(map(value_text, levels)) for levels in zip(*by_factor, strict=True)]
    labels = {"first": [names[i] for i in first], "second": [names[i] for i in second]}
    for name in cells.groups:
        labels[f"{name}_" if name in labels else name] = [cells.labels[name][i] for i in first]
    return labels


def pairs(
    model: ParametricModel,
    factor: Any,
    data: Data,
    by: Any,
    at: Mapping[str, Any] | None,
    adjust: str,
    scale: str | None,
    level: float,
) -> Pairs:
    adjust = one_of("adjust", adjust, list(_ALLOWANCES))
    cells = Cells.of(ReferenceGrid.of(model, factor, data, by, at))
    scale, size = _chosen_scale(cells, scale), cells.grid.n_compared
    starts = np.arange(0, cells.estimates.size, size)
    if not 0 < (count := starts.size * size * (size - 1) // 2) <= _MOST_PAIRS:
        raise OptionError(
            f"That makes {count:,} pairs, and there must be from 1 to {_MOST_PAIRS:,}. Choose the"
            " levels to compare with at=."
        )
    first, second = ((starts[:, None] + places).ravel() for places in np.triu_indices(size, 1))
    contrasts = _differences(cells, scale, first, second)
    columns, levels = inferred(model, contrasts, level), np.full(count, level)
    for group in np.split(np.arange(count), starts.size):
        if (tested := group[~np.isnan(columns["p_value"][group])]).size:
            n_means = np.union1d(first[tested], second[tested]).size
            columns["p_value"][tested], levels[tested] = _adjusted(
                adjust, columns["p_value"][tested], columns["df"][tested], n_means, level
            )
    for needed in np.unique(levels):
        places = np.flatnonzero(levels == needed)
        wider = model._infer([contrasts[place] for place in places], needed)
        columns["ci_low"][places], columns["ci_high"][places] = wider["ci_low"], wider["ci_high"]

    measure = f"difference in {cells.response}"
    if scale == "ratio":
        measure, columns = _ratio_name(cells), through(LINKS["log"], columns)
    elif scale == "link" and not isinstance(cells.link, Identity):
        measure += ", on the scale of the link"
    order = f"Each is the first {'over' if scale == 'ratio' else 'less'} the second."
    allowance = _ALLOWANCES[adjust].format(" of one group" if starts.size > 1 else "")
    factors, labels = tuple(cells.grid.factors), _labels(cells, first, second)
    return Pairs(
        f"Pairs of {', '.join(factors)}: {measure}",
        measure,
        factors,
        tuple(labels)[2:],
        level,
        model._covariance.label,
        (f"{order} {allowance}", *cells.notes(), *gap_notes(columns, "pair")),
        labels,
        columns,
        model._frames,
        adjust,
        scale,
    )
