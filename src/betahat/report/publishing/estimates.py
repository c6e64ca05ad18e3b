"""What a fit gives to a table: one column of estimates or several, each with its facts."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from betahat.core.errors import OptionError
from betahat.core.results import Result
from betahat.design.blueprint import Blueprint
from betahat.design.selection import SampleSummary
from betahat.inference.parametric_model import ParametricModel
from betahat.model.fit import Fit
from betahat.report.publishing.layout import Cell, decimals_for, number_cell
from betahat.report.views import import_beside

ROWS, FIXED_EFFECTS = "Rows", "Fixed effects"
STAT_LABELS = {
    "r2": "R-squared",
    "adj_r2": "Adjusted R-squared",
    "within_r2": "Within R-squared",
    "pseudo_r2": "Pseudo R-squared",
    "sigma": "Residual SD",
    "deviance": "Deviance",
    "loglik": "Log likelihood",
    "aic": "AIC",
}
_DECIMALS = {"loglik": 1, "aic": 1} | {name: 3 for name in STAT_LABELS if name.endswith("r2")}
NUMBERS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")
Record = Mapping[str, float]
Facts = Mapping[tuple[str, str], Cell]
"""By what each is, and the column that it is about, if any: ("Clusters", "firm")."""


@dataclass(frozen=True)
class Estimates:
    """`columns` are those of a coefficient table; a fit without inference has only the first two.

    Attributes:
        part: Which of the fit's columns it is, such as a class, a quantile or an asset.
        setup: What was fitted, as opposed to `fit`, which is how well.
        link: The scale of the coefficients.
        has_ratios: Whether their exponentials are odds or rate ratios.
        remarks: What a reader must know before trusting it.
    """

    columns: Mapping[str, Any]
    outcome: str
    blueprint: Blueprint | None = None
    sample: SampleSummary | None = None
    part: str = ""
    errors: str = ""
    level: float = 0.95
    setup: Facts = field(default_factory=dict)
    fit: Facts = field(default_factory=dict)
    link: str = "identity"
    has_ratios: bool = False
    remarks: Sequence[str] = ()

    @functools.cached_property
    def records(self) -> dict[str, Record]:
        """By term, those of `NUMBERS` that it has."""
        keys = [key for key in NUMBERS if key in self.columns]
        return {
            str(term): {key: float(self.columns[key][index]) for key in keys}
            for index, term in enumerate(self.columns["term"])
        }

    def at(self, rows: Any, part: str) -> "Estimates":
        """Some of its rows, as a column of their own."""
        columns = {name: np.asarray(values)[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, part=part)

    def adding(
        self, setup: Facts | None = None, fit: Facts | None = None, remarks: Sequence[str] = ()
    ) -> "Estimates":
        return replace(
            self,
            setup={**self.setup, **(setup or {})},
            fit={**self.fit, **(fit or {})},
            remarks=(*self.remarks, *remarks),
        )


def statistic(value: float) -> Cell:
    return number_cell(value, decimals_for([value]))


def stat_facts(stats: Mapping[str, Any], *names: str) -> Facts:
    """Those of the named statistics that there are."""
    return {
        (STAT_LABELS[name], ""): number_cell(value, _DECIMALS.get(name, decimals_for([value])))
        for name in names
        if np.isfinite(value := stats.get(name, np.nan))
    }


def estimates_of_fit(model: Any, *stats: str) -> Estimates:
    """What any fit with coefficients has, and those of its statistics that are named."""
    frame = model.coefficients
    blueprint, sample = model._blueprint, model._sample
    setup: dict[tuple[str, str], Cell] = {
        (FIXED_EFFECTS, name): "Yes" for name in blueprint.absorbed_names
    }
    if sample.roles.weights:
        setup["Weights", ""] = sample.roles.weights
    fit = {(ROWS, ""): number_cell(sample.n_obs), **stat_facts(vars(model.stats), *stats)}
    columns = {name: frame[name].to_numpy() for name in frame.columns}
    found = Estimates(
        columns, blueprint.response, blueprint, sample, setup=setup, fit=fit, remarks=sample.notes
    )
    if not isinstance(model, ParametricModel):
        return found
    groupings = sample.roles.cluster or (sample.roles.unit, sample.roles.time)
    clusters = zip(groupings, model._covariance.n_clusters, strict=False)
    return replace(
        found, errors=model._covariance.label, level=model.level, link=model._family.link.name
    ).adding({("Clusters", name): number_cell(count) for name, count in clusters})


@functools.singledispatch
def _columns(result: object) -> list[Estimates]:
    if not (isinstance(result, Fit) and hasattr(result, "coefficients")):
        given = (
            f"A {result.kind} has none"
            if isinstance(result, Fit)
            else f"Not a {type(result).__name__}"
        )
        raise OptionError(
            f"table takes one or more fits that have estimates, as in table(small, large). {given}."
        )
    return [estimates_of_fit(result, "loglik", "aic")]


tabulates = _columns.register


def columns_of(result: object) -> list[Estimates]:
    if isinstance(result, Result):
        import_beside("betahat.report.views", result)
    return _columns(result)
