"""All the checks of one model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

from betahat.core import upward
from betahat.core.errors import DataError, OptionError, suggest
from betahat.core.options import whole_number
from betahat.core.results import HypothesisTest, Plottable
from betahat.data.frames import Frame, make_frame
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.base import Check, Examined, usual_lags
from betahat.diagnostics.data.dropped_rows import DroppedRows
from betahat.diagnostics.data.duplicates import Duplicates
from betahat.diagnostics.data.missing_codes import MissingCodes
from betahat.diagnostics.data.outliers import Outliers
from betahat.diagnostics.data.predictors import IdAsPredictor, OutcomeLeak
from betahat.diagnostics.data.rows_apart import RowsApart
from betahat.diagnostics.dependence.dynamic_panel import DynamicPanel
from betahat.diagnostics.dependence.persistent_predictors import PersistentPredictors
from betahat.diagnostics.dependence.row_order import RowOrder
from betahat.diagnostics.dependence.serial import Autocorrelation, SerialCorrelation
from betahat.diagnostics.dependence.shared_patterns import SharedSeason, SharedShift, SharedTrend
from betahat.diagnostics.dependence.staggered_adoption import StaggeredAdoption
from betahat.diagnostics.dependence.undeclared_clusters import UndeclaredClusters
from betahat.diagnostics.dependence.undeclared_time import UndeclaredTime
from betahat.diagnostics.dependence.unit_roots import Stationarity
from betahat.diagnostics.exogeneity import Exogeneity
from betahat.diagnostics.findings import Finding, finding_columns, worst_first
from betahat.diagnostics.form.basis_size import BasisSize
from betahat.diagnostics.form.collinearity import Collinearity, Multicollinearity
from betahat.diagnostics.form.influential_rows import InfluentialRows
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.form.stability import Stability
from betahat.diagnostics.generalized.counts import ExcessZeros, Overdispersion
from betahat.diagnostics.generalized.curves import Calibration, LinkLinearity
from betahat.diagnostics.generalized.quantile_residuals import QuantileResiduals
from betahat.diagnostics.generalized.separation import Separation
from betahat.diagnostics.influence import Influence
from betahat.diagnostics.mixed.effects import CorrelatedEffects, OutlyingGroup, SingularFit
from betahat.diagnostics.mixed.missing_terms import MissingGrouping, MissingSlope
from betahat.diagnostics.mixed.residuals import MixedLinearity, MixedVariance
from betahat.diagnostics.order import harmless_last, in_light_of_earlier
from betahat.diagnostics.spread.normality import NormalErrors
from betahat.diagnostics.spread.variance import ConstantVariance
from betahat.diagnostics.spread.volatility import VolatilityClustering
from betahat.linear.checkable import CheckableModel
from betahat.linear.mixed.model import MixedModel
from betahat.series.stationarity.verdict import SeriesVerdict

if TYPE_CHECKING:
    from betahat.analysis.fixes import Fixes

Measured = TypeVar("Measured")
MAX_LAGS = 1_000
CHECKS: tuple[Check[Any], ...] = (
    MissingCodes(),
    OutcomeLeak(),
    Outliers(),
    RowsApart(),
    Duplicates(),
    IdAsPredictor(),
    DroppedRows(),
    UndeclaredTime(),
    UndeclaredClusters(),
    RowOrder(),
    Stationarity(),
    SharedTrend(),
    SharedSeason(),
    SharedShift(),
    PersistentPredictors(),
    DynamicPanel(),
    StaggeredAdoption(),
    Autocorrelation(),
    Separation(),
    InfluentialRows(),
    Linearity(),
    BasisSize(),
    LinkLinearity(),
    Calibration(),
    Stability(),
    Multicollinearity(),
    ConstantVariance(),
    VolatilityClustering(),
    NormalErrors(),
    Overdispersion(),
    ExcessZeros(),
    QuantileResiduals(),
    Exogeneity(),
)
"""In the order in which they run, and within one stage are listed."""
MIXED_CHECKS: tuple[Check[Any], ...] = (
    MissingCodes(),
    Outliers(),
    Duplicates(),
    IdAsPredictor(),
    DroppedRows(),
    MissingGrouping(),
    InfluentialRows(),
    MixedLinearity(),
    MissingSlope(),
    CorrelatedEffects(),
    Multicollinearity(),
    MixedVariance(),
    NormalErrors(),
    OutlyingGroup(),
    SingularFit(),
    Exogeneity(),
)
"""A mixed model's, whose rows are not independent."""


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Plottable):
    """Verdicts, worst first, and the tests behind them; `checks["white"]` gives one test."""

    model: CheckableModel
    _design: Design  # the rows of `influence`; of large data, a sample and the most influential
    findings: tuple[Finding, ...]
    tests: dict[str, HypothesisTest]
    influence: Influence
    _measurements: dict[type, Any]  # by the class of each check that applied

    def _measured_by(self, kind: type[Check[Measured]]) -> Measured:
        return cast(Measured, self._measurements[kind])

    @property
    def urgent(self) -> tuple[Finding, ...]:
        """The serious findings of the earliest stage that has any. Later ones may be their doing."""
        serious = [finding for finding in self.findings if finding.status == "serious"]
        return tuple(finding for finding in serious if finding.stage == serious[0].stage)

    @property
    def collinearity(self) -> Collinearity:
        """The variance inflation of each term, and of each of the data's own columns."""
        return self._measured_by(Multicollinearity)

    @property
    def serial(self) -> SerialCorrelation:
        """The residuals' autocorrelations, and their tests."""
        return self._measured_by(Autocorrelation)

    @property
    def series(self) -> tuple[SeriesVerdict, ...]:
        """For one time series, each variable's stationarity."""
        return self._measured_by(Stationarity).series if Stationarity in self._measurements else ()

    def __getitem__(self, name: str) -> HypothesisTest:
        if name not in self.tests:
            raise OptionError(f"There is no test {name!r}. {suggest(name, self.tests)}")
        return self.tests[name]

    @property
    def table(self) -> Frame:
        """One row for each finding: check, status, size, consequence and cure."""
        return make_frame(finding_columns(self.findings), self.model._frames)

    @property
    def vif(self) -> Frame:
        """One row for each term: term, gvif, df and gvif_adj, the factor on its standard errors."""
        return make_frame(self.collinearity._columns(), self.model._frames)

    @property
    def condition_number(self) -> float:
        """Of the design, with its columns centred and scaled to unit length."""
        return self.collinearity.condition_number

    def fixes(self) -> "Fixes":
        """Try the candidate fixes of each failed check. The model itself stays as it is."""
        choice = self.model._choice
        options = {
            **self.model._fit_options,
            "errors": choice.kind,
            "lags": choice.lags if choice.kind == "HAC" else None,
            "adjust": choice.adjust or None,
        }
        given = {name: value for name, value in options.items() if value is not None}
        return upward.try_fixes(self, self.model._training_rows(), self.model.kind, given)


def check(model: CheckableModel, design: Rows, lags: int | None = None) -> Checks:
    if model.is_exact:
        raise DataError(
            f"{model.formula} fits every row exactly, so there are no residuals to check. "
            "Look for a predictor that is the outcome in another form, or a constant outcome."
        )
    if model.stats.df_resid < 1:
        raise DataError(
            f"{model.formula} has a coefficient for every row, so there are no residuals to check."
            " Remove a term."
        )
    most_lags = min(design.n_rows - 1, MAX_LAGS)
    lags = usual_lags(design) if lags is None else whole_number("lags", lags, 1, most_lags)
    if design.role_names.time:
        design.require_time_order()
    fit, measurements = Examined.of(model, design, lags), {}
    tests: dict[str, HypothesisTest] = {}
    for each in MIXED_CHECKS if isinstance(model, MixedModel) else CHECKS:
        if each.suits(model) and each.applies(fit):
            measurements[type(each)] = measured = each.measure(fit)
            tests |= each.tests(measured)
            if (finding := each.grade(fit, measured)) is not None:
                fit.earlier.append(in_light_of_earlier(finding, fit))
    findings = worst_first(harmless_last(fit.earlier))
    return Checks(
        model._with_rows(design), fit.design, findings, tests, fit.influence, measurements
    )
