"""Two-stage least squares."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from betahat.core.errors import FormulaError, OptionError, abbreviate
from betahat.core.names import names_in
from betahat.core.options import confidence_level, number_in, one_of, strict_options
from betahat.core.results import HypothesisTest
from betahat.core.tags import tagged
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.absorbed import terms_absorbing
from betahat.design.assembly import assemble, build_design
from betahat.design.design import Design
from betahat.design.roles import Roles, Vector, read_roles
from betahat.design.rows import Rows, SameRows
from betahat.formula.outcomes import sides_of
from betahat.formula.rewriting import rewrite
from betahat.formula.terms import expand
from betahat.inference.error_choice import ErrorChoice, choose_errors, ordered_for
from betahat.inference.inference import Inference
from betahat.inference.scores import residuals_of
from betahat.inference.weak_instruments import AcceptedValues, WeakInference, strong_f
from betahat.linear.estimation import estimate
from betahat.linear.fit_stats import OLSStats
from betahat.linear.linear_model import LinearModel
from betahat.linear.stages import EXAMPLE, InstrumentTests, Stages
from betahat.model.base import attached

# Just past the threshold, t intervals still miss too often if the regressor follows the error closely.
_AMPLE_STRENGTH, _MILD_ENDOGENEITY = 2.6, 0.5
_NEED = "Two stages need every row"


@tagged("IVModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IVModel(LinearModel):
    """Two-stage least squares with its inference. `betahat.iv` makes one."""

    instruments: str  # as the right side of a formula
    excluded: tuple[str, ...]  # the instruments that are not regressors
    tests: InstrumentTests
    _tss: float
    interval: str = "auto"
    _weak: WeakInference | None = None  # where p-values and intervals come from it

    kind = "iv"

    @property
    def formula(self) -> str:
        return f"{self._blueprint.formula} | {self.instruments}"

    @property
    def endogenous(self) -> tuple[str, ...]:
        """The regressors that are not among the instruments."""
        return tuple(self.first_stage)

    @property
    def first_stage(self) -> dict[str, HypothesisTest]:
        """For each endogenous regressor, the F test that the excluded instruments predict it."""
        return dict(self.tests.first_stage)

    @property
    def sanderson_windmeijer(self) -> dict[str, HypothesisTest]:
        """For each endogenous regressor, its first stage net of those of the others."""
        return dict(self.tests.sanderson_windmeijer)

    @property
    def effective_f(self) -> dict[str, float]:
        """The strength of each of those first stages, under the model's errors."""
        return dict(self.tests.effective_f)

    @property
    def has_weak_instruments(self) -> bool:
        """Whether some regressor's instruments are too weak for t intervals to be trusted."""
        return not self._strength >= 1

    @property
    def _strength(self) -> float:
        """The least effective F, over that from which instruments count as strong."""
        first = list(self.first_stage.values())
        strengths = list(self.effective_f.values()) or [test.statistic for test in first]
        return float(np.min(strengths)) / strong_f(max(len(self.excluded) - len(first) + 1, 1))

    @strict_options
    def anderson_rubin(
        self, values: float | Sequence[float] = 0.0, data: Data = None
    ) -> HypothesisTest:
        """The test that the endogenous coefficients have these values, valid at any strength."""
        count = len(self.endogenous)
        listed = [values] * count if np.ndim(values) == 0 else list(values)  # type: ignore[arg-type]
        if len(listed) != count:
            raise OptionError(f"Give one value for each of {abbreviate(self.endogenous)}.")
        numbers = np.array([number_in("values", value, -math.inf) for value in listed])
        return Stages(self._training_design(data), self.instruments).anderson_rubin(
            numbers, self._choice
        )

    @strict_options
    def accepted_values(
        self,
        term: str | None = None,
        data: Data = None,
        *,
        level: float | None = None,
        method: str = "CLR",
    ) -> AcceptedValues:
        """A coefficient's confidence set at any strength: its `shape`, and its `bounds`.

        `term` is by default the first endogenous regressor. `method` is "CLR", the conditional
        likelihood ratio, or "AR", Anderson and Rubin's test, whose set is empty where the
        instruments disagree.
        """
        estimable = [self.terms[column] for column in self._solution.kept]
        place = estimable.index(one_of("term", term or self.endogenous[0], estimable))
        weak = self._weak
        if weak is None:
            design = self._training_design(data)
            weak = Stages(design, self.instruments).weak_inference(
                self._solution, self._residuals_of(design), self._choice
            )
        return weak.accepted(
            self._covariance,
            self._solution.unshifted_r_inverse[place],
            float(self._solution.estimate[place]),
            self._level_or_own(level),
            is_conditional=one_of("method", method, ("CLR", "AR")) == "CLR",
        )

    def _validate(self) -> None:
        super()._validate()
        if self._weak is not None:
            self._weak.validate(self._solution.rank)

    @functools.cached_property
    def _inference(self) -> Inference:
        return replace(super()._inference, inverted_test=self._weak)

    @property
    def wu_hausman(self) -> HypothesisTest:
        """The test that least squares would have been consistent too."""
        return self.tests.wu_hausman

    @property
    def sargan(self) -> HypothesisTest:
        """The test that the instruments agree with each other."""
        return self.tests.sargan

    @functools.cached_property
    def stats(self) -> OLSStats:
        return replace(super().stats, loglik=math.nan, aic=math.nan, bic=math.nan)

    @property
    def _explained(self) -> float:
        return self._tss - self._solution.rss

    def _assemble_again(self, table: Table, roles: Roles) -> Design:
        return _on_complete_rows(
            self._blueprint.formula,
            self.instruments,
            tuple(self.absorbed),
            table,
            roles,
            self.n_jobs,
        )

    def _estimating_design(self, design: SameRows) -> SameRows:
        return cast(SameRows, Stages(design.collected(_NEED), self.instruments).second)

    def _refit(self, design: Design) -> "IVModel":
        return _fit(design, self.instruments, ErrorChoice("classical"), self.level, "wald")

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> "IVModel":
        return _fit(design.collected(_NEED), self.instruments, choice, self.level, self.interval)


def _fit(
    design: Design, instruments: str, choice: ErrorChoice, level: float, interval: str
) -> IVModel:
    stages = Stages(design, instruments)
    fields, plain = estimate(stages.second, choice, level), stages.plain
    solution = fields["_solution"]
    residuals = residuals_of(stages.design, solution)
    tests = stages.tests(residuals, solution.rss, choice)
    model = IVModel(
        **attached(design),
        instruments=instruments,
        excluded=stages.excluded,
        tests=tests,
        _tss=plain.rss + float(np.square(plain.effects[int(design.blueprint.intercept) :]).sum()),
        interval=interval,
        **fields,
    )
    if interval == "wald" or model.is_exact:
        return model
    if interval == "auto" and not model.has_weak_instruments:
        is_ample = model._strength >= _AMPLE_STRENGTH
        if is_ample or stages.endogeneity(residuals) <= _MILD_ENDOGENEITY:
            return model
    return replace(model, _weak=stages.weak_inference(solution, residuals, choice))


def _on_complete_rows(
    formula: str,
    instruments: str,
    absorb: Sequence[str],
    table: Table,
    roles: Roles,
    n_jobs: int | None,
) -> Design:
    """The regressors' design, on the rows that have the instruments too."""
    regressors = terms_absorbing(formula, table, roles.names.columns, absorb)
    other = expand(f"{regressors.response.text} ~ {instruments}", table.names, roles.names.columns)
    both = replace(
        regressors,
        text="",
        variables=tuple(dict.fromkeys((*regressors.variables, *other.variables))),
    )
    return build_design(formula, assemble(both, table, roles, n_jobs, False), absorb=absorb)


def _split(formula: str) -> tuple[str, str]:
    left, right = sides_of(formula)
    if getattr(right, "operator", "") != "|" or getattr(right.children[0], "operator", "") == "|":
        raise FormulaError(
            "iv() needs the regressors, one bar, and all the instruments, among them the exogenous"
            f" regressors again: {EXAMPLE}."
        )
    regressors, instruments = right.children
    # As in R, a dot among the instruments stands for the regressors.
    text = rewrite(f"y ~ {instruments.text}", {".": f"({regressors.text})"})
    return f"{left.text} ~ {regressors.text}", sides_of(text)[1].text


@strict_options
def iv(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    absorb: str | Sequence[str] | None = None,
    interval: str = "auto",
    level: float = 0.95,
    n_jobs: int | None = None,
) -> IVModel:
    """Fit two-stage least squares: "y ~ regressors | instruments".

    A regressor that is not listed again among the instruments is endogenous. The options are those
    of `betahat.ols`, and the tests of the instruments use the same type of errors. Where the
    instruments are weak, p-values and intervals come from a test that stays valid, and an interval
    may be unbounded; interval="CLR" always uses that test, and "wald" never does.

    Examples:
        >>> import betahat as bh
        >>> model = bh.iv("infl ~ unemp | lag(unemp)", bh.example("macro"), time="date")
        >>> model.coefficients["estimate"].round(2).to_list(), model.has_weak_instruments
        ([3.1, 0.15], False)
    """
    level = confidence_level(level)
    interval = one_of("interval", interval, ("auto", "wald", "CLR"))
    regression, instruments = _split(formula)
    table = as_table(data)
    both = f"{regression} + {instruments}"  # a lag in either needs a time
    roles = read_roles(table, weights, cluster, time, unit, horizon, both)
    design = _on_complete_rows(
        regression, instruments, names_in("absorb", absorb), table, roles, n_jobs
    )
    choice = choose_errors(design.selection, errors, lags, adjust)
    return _fit(ordered_for(choice, design), instruments, choice, level, interval)
