"""All the checks of one model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, OptionError, suggest
from betahat.core.options import whole_number
from betahat.core.results import HypothesisTest, Plottable
from betahat.data.frames import Frame, make_frame
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics import findings
from betahat.diagnostics.collinearity import Collinearity, check_collinearity
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.influence import Influence, measure_influence, sample_with_extremes
from betahat.diagnostics.linearity import check_linearity
from betahat.diagnostics.missing_codes import judge_missing_codes
from betahat.diagnostics.over_time import check_over_time
from betahat.diagnostics.serial import SerialCorrelation, check_serial
from betahat.diagnostics.variance import check_spread
from betahat.inference.covariance import Covariance
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.normality import check_shape
from betahat.inference.sandwich import estimate_covariance
from betahat.linear.ols_model import OLSModel
from betahat.series.stationarity.verdict import SeriesVerdict

if TYPE_CHECKING:
    from betahat.analysis.fixes import Fixes

MAX_LAGS = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Plottable):
    """Verdicts, worst first, and the tests behind them; `checks["white"]` gives one test."""

    model: OLSModel
    design: Design  # the rows of `influence`; of large data, a sample and the most influential
    findings: tuple[Finding, ...]
    tests: dict[str, HypothesisTest]
    collinearity: Collinearity
    serial: SerialCorrelation
    influence: Influence
    suspects: dict[str, FloatArray]  # the numeric variables that findings blame, for their plots
    series: tuple[SeriesVerdict, ...]  # with a time, each variable's stationarity

    def __getitem__(self, name: str) -> HypothesisTest:
        if name not in self.tests:
            raise OptionError(f"There is no test {name!r}. {suggest(name, self.tests)}")
        return self.tests[name]

    @property
    def table(self) -> Frame:
        """One row for each finding: check, status, size, consequence and cure."""
        keys = ("check", "status", "size", "consequence", "cure")
        return make_frame(
            {key: [getattr(f, key) for f in self.findings] for key in keys}, self.model._frames
        )

    @property
    def vif(self) -> Frame:
        """One row for each term: term, gvif, df and gvif_adj, the factor on its standard errors."""
        keys, terms = ("term", "gvif", "df", "gvif_adj"), self.collinearity.terms
        return make_frame(
            {key: [getattr(term, key) for term in terms] for key in keys}, self.model._frames
        )

    @property
    def condition_number(self) -> float:
        """Of the design, with its columns centred and scaled to unit length."""
        return self.collinearity.condition_number

    def fixes(self) -> "Fixes":
        """Try the candidate fixes of each failed check. The model itself stays as it is."""
        choice = self.model._choice
        options = {
            "errors": choice.kind,
            "lags": choice.lags if choice.kind == "HAC" else None,
            "adjust": choice.adjust or None,
        }
        given = {name: value for name, value in options.items() if value is not None}
        return upward.try_fixes(self, self.model._training_rows(), "ols", given)


def check(model: OLSModel, design: Rows, lags: int | None = None) -> Checks:
    if model.is_exact:
        raise DataError(
            f"{model.formula} fits every row exactly, so there are no residuals to check. "
            "Look for a predictor that is the outcome in another form, or a constant outcome."
        )
    most_lags = min(design.n_rows - 1, MAX_LAGS)
    periods = design.n_rows if design.selection.periods is None else design.selection.periods.count
    lags = (
        min(max(periods // 5, 1), 10) if lags is None else whole_number("lags", lags, 1, most_lags)
    )
    sample, sums = (
        (design, None) if isinstance(design, Design) else sample_with_extremes(model, design)
    )
    if not isinstance(design, Design) and design.roles.time:
        design.require_time_order()
    influence = measure_influence(model, sample)
    # Rows that were added for being extreme must not stand for the rest.
    fair = (
        design.sampled,
        influence if sample is design else measure_influence(model, design.sampled),
    )
    reset, bend = check_linearity(model, design, *fair)
    collinearity = check_collinearity(model)
    spread = check_spread(model, design, *fair)
    serial = check_serial(model, design, lags)
    shape = check_shape(fair[1].weighted_residuals, sums)
    robust = (
        model._covariance
        if model.errors == "HC3"
        else estimate_covariance(design, model._solution, ErrorChoice("HC3"))
    )
    over_time = check_over_time(model, sample, influence.weighted_residuals)
    verdicts = [
        *judge_missing_codes(design.sampled),
        findings.judge_linearity(bend),
        findings.judge_collinearity(model, collinearity),
        findings.judge_spread(model, spread, _robust_ratio(model, robust)),
        findings.judge_serial(model, sample, serial),
        findings.judge_shape(model, shape),
        findings.judge_influence(model, influence, robust),
        *over_time.findings,
        findings.EXOGENEITY,
    ]
    tests = {"reset": reset} | {
        name: test
        for group in (spread, serial, shape)
        for name, test in vars(group).items()
        if isinstance(test, HypothesisTest)
    }
    tests |= over_time.tests
    suspects = {
        variable.name: sample.selection.take(values).astype(np.float64)
        for variable, values in zip(design.blueprint.variables, sample.encoded.values, strict=True)
        if variable.kind == "number"
        and any(variable.name == verdict.subject for verdict in verdicts)
    }
    return Checks(
        model._with_rows(design),
        sample,
        findings.worst_first(verdicts),
        tests,
        collinearity,
        serial,
        influence,
        suspects,
        tuple(over_time.series),
    )


def _robust_ratio(model: OLSModel, robust: Covariance) -> float:
    solution = model._solution
    ratios = (
        robust.std_error(solution.directions)[int(model._blueprint.intercept) :] / model.stats.sigma
    )
    ratios = ratios[ratios > 0]
    return float(ratios[np.abs(np.log(ratios)).argmax()]) if ratios.size else 1.0
