"""What a check is, and the fit that it examines."""

import abc
import functools
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from betahat.core.results import HypothesisTest
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.diagnostics.findings import Finding, Stage
from betahat.diagnostics.influence import Influence, extreme_rows, measure_influence
from betahat.diagnostics.refits import Refit, refit_of
from betahat.diagnostics.trials import FixPlan, Guard, Trial
from betahat.families.gaussian import LEAST_SQUARES
from betahat.inference.covariance import Covariance
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.checkable import CheckableModel
from betahat.linear.mixed.model import MixedModel
from betahat.linear.ols_model import OLSModel

Measured = TypeVar("Measured")


@dataclass(frozen=True, eq=False)
class Examined:
    """A model with its rows, and what several checks need, each worked out when first asked for."""

    model: CheckableModel
    rows: Rows
    lags: int  # for the tests of autocorrelation
    earlier: list[Finding] = field(default_factory=list)  # of the checks that have run

    @classmethod
    def of(cls, model: CheckableModel, rows: Rows, lags: int) -> "Examined":
        """Absorbed effects come out of the rows of least squares. Working weights fit one model only."""
        is_reweighted = not isinstance(model, OLSModel)
        return cls(model, rows if is_reweighted else model._estimating_design(rows), lags)

    @property
    def least_squares(self) -> OLSModel:
        """The model, for the checks that suit no other."""
        assert isinstance(self.model, OLSModel)
        return self.model

    @functools.cached_property
    def whole(self) -> Trial | None:
        """The fit, for refitting; None if the rows are read in parts."""
        design = self.rows.only_part
        return None if design is None else Trial(self.model, design)

    @functools.cached_property
    def design(self) -> Design:
        """All the rows; of large data, a sample and the most influential."""
        if self.whole is not None:
            return self.whole.design
        model = self.model._as_saved()._detached()  # with the statistics that need its rows
        return self.rows.sampled_with(functools.partial(extreme_rows, model))

    @functools.cached_property
    def influence(self) -> Influence:
        """Of the rows of `design`."""
        return self.whole.influence if self.whole else measure_influence(self.model, self.design)

    @property
    def sample(self) -> Design:
        """`design` less the rows that were added for being extreme, which stand for no others."""
        return self.rows.sampled

    @functools.cached_property
    def sample_influence(self) -> Influence:
        if self.sample is self.design:
            return self.influence
        return measure_influence(self.model, self.sample)

    @functools.cached_property
    def robust_covariance(self) -> Covariance:
        if self.model.errors == "HC3":
            return self.model._covariance
        return self.model._estimate_covariance(self.rows, ErrorChoice("HC3"))


class Check(abc.ABC, Generic[Measured]):
    """One question about a fit. A new check is a subclass, listed in `checks.CHECKS`."""

    name: ClassVar[str]
    stage: ClassVar[Stage]
    guard: ClassVar[Guard | None] = None  # against harm from the fixes of other checks
    is_for_any_family: ClassVar[bool] = False  # or else for least squares alone
    is_for_smooths: ClassVar[bool] = False  # whether penalised least squares will do
    mimics_others: ClassVar[bool] = False  # whether its fault can make later checks fail

    def suits(self, model: CheckableModel) -> bool:
        if self.is_for_smooths and model._blueprint.splines:
            return model._family == LEAST_SQUARES
        return self.is_for_any_family or isinstance(model, OLSModel | MixedModel)

    def applies(self, fit: Examined) -> bool:
        return True

    @abc.abstractmethod
    def measure(self, fit: Examined) -> Measured: ...

    @abc.abstractmethod
    def grade(self, fit: Examined, measured: Measured) -> Finding | None:
        """None where there is nothing to list."""

    def finding_on(self, fit: Examined) -> Finding | None:
        if self.suits(fit.model) and self.applies(fit):
            return self.grade(fit, self.measure(fit))
        return None

    def tests(self, measured: Measured) -> dict[str, HypothesisTest]:
        """The formal tests behind the finding, by their key in `Checks`."""
        return {}

    def fixes(self, finding: Finding, base: Trial) -> FixPlan | None:
        """The other models that are worth trying after a failure."""
        return None


def examined(trial: Trial, lags: int | None = None) -> Examined:
    """A refit, for the checks to run on."""
    return Examined.of(trial.model, trial.design, lags or usual_lags(trial.design))


def with_robust_errors(fit: Examined) -> tuple[Refit, ...]:
    return refit_of(
        "with robust errors",
        fit.whole,
        lambda base: base.with_errors(ErrorChoice.corrected("HC3")),
        formula=fit.model.formula,
        options={"errors": "HC3", "adjust": True},
    )


def usual_lags(rows: Rows) -> int:
    periods = rows.n_rows if rows.selection.periods is None else rows.selection.periods.count
    return min(max(periods // 5, 1), 10)


def tests_among(measured: object) -> dict[str, HypothesisTest]:
    """The fields of a measurement that are tests."""
    return {name: test for name, test in vars(measured).items() if isinstance(test, HypothesisTest)}
