"""Two-stage least squares, and the tests of its instruments."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, abbreviate, counted
from betahat.core.options import confidence_level, strict_options
from betahat.core.results import HypothesisTest, chi2_test, no_test
from betahat.data.table import Data, Table, as_table
from betahat.formula.assembly import assemble, build_design
from betahat.formula.design import Design, Part
from betahat.formula.model import attached
from betahat.formula.outcomes import sides_of
from betahat.formula.rewriting import rewrite
from betahat.formula.roles import Roles, Vector, read_roles
from betahat.formula.stream import AnyDesign
from betahat.formula.terms import expand
from betahat.linear.estimation import estimate, solve_within_limits
from betahat.linear.fit_stats import OLSStats
from betahat.linear.linear_model import LinearModel
from betahat.linear.moments import total
from betahat.linear.ols_model import fit_ols, test_added
from betahat.linear.sandwich import ErrorChoice, choose_errors
from betahat.linear.scores import map_orthonormal, residuals_of

_EXAMPLE = "'wage ~ school + age | distance + age'"


@dataclass(frozen=True, eq=False, kw_only=True)
class SecondStage(Design):
    """The regressors as the instruments predict them. With `slopes`, the outcome loses as much
    as the fit does by that, so that its residuals are those of the real regressors."""

    endogenous: IntArray
    unexplained: FloatArray  # the first stages' residuals, in fitting order
    slopes: FloatArray

    def block(
        self, part: Part, shift: FloatArray, weighted: bool = True, out: FloatArray | None = None
    ) -> FloatArray:
        block = super().block(part, shift, False, out)
        block[self.endogenous] -= self.unexplained[:, part]
        block[-1] -= self.slopes @ self.unexplained[:, part]
        return self.weigh(block, part) if weighted else block

    def column_precision(self) -> FloatArray:
        precision = super().column_precision()
        precision[self.endogenous] = np.maximum(precision[self.endogenous], 1e-10)
        return precision

    def held_fixed(self, groups: object) -> str:
        return "the first stage"


@dataclass(frozen=True, eq=False)
class InstrumentTests:
    first_stage: dict[str, HypothesisTest]
    wu_hausman: HypothesisTest
    sargan: HypothesisTest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IVModel(LinearModel):
    """Two-stage least squares with its inference. `betahat.iv` makes one."""

    instruments: str  # as the right side of a formula
    excluded: tuple[str, ...]  # the instruments that are not regressors
    tests: InstrumentTests
    tss: float

    kind = "iv"

    @property
    def formula(self) -> str:
        return f"{self.blueprint.formula} | {self.instruments}"

    @property
    def endogenous(self) -> tuple[str, ...]:
        """The regressors that are not among the instruments."""
        return tuple(self.first_stage)

    @property
    def first_stage(self) -> dict[str, HypothesisTest]:
        """For each endogenous regressor, the F test that the excluded instruments predict it."""
        return dict(self.tests.first_stage)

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
        stats = self.stats_from(
            self.tss - self.solution.rss, self.solution.rank, self.blueprint.intercept
        )
        return replace(stats, loglik=math.nan, aic=math.nan, bic=math.nan)

    def assemble_again(self, table: Table, roles: Roles) -> Design:
        return _on_complete_rows(
            self.blueprint.formula, self.instruments, table, roles, self.n_jobs
        )

    def estimating_design(self, design: Design) -> Design:
        return _Stages(design, self.instruments).second

    def refit(self, design: Design) -> "IVModel":
        return _fit(design, self.instruments, ErrorChoice("classical"), self.level)

    def with_covariance(self, design: AnyDesign, choice: ErrorChoice) -> "IVModel":
        assert isinstance(design, Design)
        return _fit(design, self.instruments, choice, self.level)


def _instrument_design(design: Design, instruments: str) -> Design:
    offsets = "".join(f" + offset({text})" for text in design.blueprint.offsets)
    return build_design(f"{design.blueprint.response} ~ {instruments}{offsets}", design)


class _Stages:
    """Both regressions, for one design."""

    def __init__(self, design: Design, instruments: str) -> None:
        self.design, self.first = design, _instrument_design(design, instruments)
        if self.first.blueprint.intercept != design.blueprint.intercept:
            raise FormulaError(
                "The intercept must be on both sides of | or on neither. Add or remove it."
            )
        self.plain, self.space = solve_within_limits(design), solve_within_limits(self.first)
        shift, kept = self.plain.shift, self.plain.kept
        # The regressors and the outcome, in the instruments' orthonormal coordinates.
        self.coordinates = total(
            map_orthonormal(
                self.first, self.space, lambda q, _, span: q @ design.block(span, shift).T
            )
        )
        self.excluded = tuple(
            n for n in self.first.blueprint.column_names if n not in design.blueprint.column_names
        )
        own, instruments_own = design.blueprint.column_names, set(self.first.blueprint.column_names)
        suspects = np.array(
            [i for i, name in enumerate(own) if name not in instruments_own], np.int64
        )
        recipes = self.coordinates[:, suspects].T @ self.space.orthonormal_map[:-1]

        def parts(block: FloatArray, span: slice) -> FloatArray:
            values = design.block(span, shift, weighted=False)[suspects]
            return np.array([values, values - recipes @ block])

        blocks = self.first.map_blocks(parts, self.space.shift, weighted=False)
        values, unexplained = np.concatenate(list(blocks), axis=-1)
        # Under another name, such as x beside poly(x, 2), a regressor is still its own instrument.
        is_outside = np.linalg.norm(unexplained, axis=1) > 1e-10 * np.linalg.norm(values, axis=1)
        is_endogenous = is_outside & np.isin(suspects, kept)
        self.endogenous = suspects[is_endogenous]
        self.exogenous = np.setdiff1d(kept, suspects[is_outside])
        self.values, self.unexplained = values[is_endogenous], unexplained[is_endogenous]
        self.names = [own[column] for column in self.endogenous]
        self._require_enough()
        second = SecondStage(
            **vars(design),
            endogenous=suspects[is_outside],
            unexplained=unexplained[is_outside],
            slopes=np.zeros(is_outside.sum()),
        )
        solution = solve_within_limits(second)
        if not np.array_equal(solution.kept, kept):
            raise DataError(
                f"The instruments predict nothing of {abbreviate(self.names)} beyond what the other"
                " regressors do, so the fit is not identified. Use other instruments."
            )
        self.second = replace(
            second, slopes=np.nan_to_num(solution.per_column(solution.estimate))[second.endogenous]
        )

    def _require_enough(self) -> None:
        if not self.names:
            raise FormulaError(
                "Every regressor is among the instruments, so this is plain least squares. Leave"
                f" the endogenous ones out after the bar, as in {_EXAMPLE}, or use ols()."
            )
        if (count := self.space.rank - self.exogenous.size) < len(self.names):
            raise FormulaError(
                f"Too few instruments: {counted(count, 'excluded one')} for"
                f" {abbreviate(self.names)}. After the bar, list the exogenous regressors again, as"
                f" in {_EXAMPLE}, or add instruments."
            )

    def _beyond(
        self, name: str, outcome: FloatArray, columns: IntArray, choice: ErrorChoice
    ) -> HypothesisTest:
        """The test that the instruments explain no more of `outcome` than those regressors can."""
        fit = fit_ols(self.first.with_outcome(outcome), choice)
        inside = self.coordinates[:, columns]
        basis = (
            null_space((inside / np.linalg.norm(inside, axis=0)).T).T
            if columns.size
            else np.eye(len(inside))
        )
        involved = np.isin(np.array(fit.terms)[fit.solution.kept], self.excluded)
        return fit.covariance.wald(name, basis, basis @ fit.solution.effects, involved)

    def tests(self, residuals: FloatArray, rss: float, choice: ErrorChoice) -> InstrumentTests:
        first_stage = {
            name: self._beyond(f"First stage of {name}", values, self.exogenous, choice)
            for name, values in zip(self.names, self.values, strict=True)
        }
        return InstrumentTests(
            first_stage, self._wu_hausman(choice), self._sargan(residuals, rss, choice)
        )

    def _wu_hausman(self, choice: ErrorChoice) -> HypothesisTest:
        added = {f"`first stage {index}`": values for index, values in enumerate(self.unexplained)}
        if self.plain.rank + len(added) >= self.design.n_rows:
            return no_test("Wu-Hausman", "there are too few rows")
        return test_added("Wu-Hausman", self.design, added, choice)

    def _sargan(self, residuals: FloatArray, rss: float, choice: ErrorChoice) -> HypothesisTest:
        if not (spare := self.space.rank - self.plain.rank):
            return no_test("Sargan", "it needs more instruments than regressors")
        if choice.kind != "classical":
            return self._beyond("Sargan", residuals, self.plain.kept, choice)
        left = solve_within_limits(self.first.with_outcome(residuals)).rss
        return chi2_test("Sargan", residuals.size * (1 - left / rss) if rss else 0.0, spare)


def _fit(design: Design, instruments: str, choice: ErrorChoice, level: float) -> IVModel:
    stages = _Stages(design, instruments)
    fields, plain = estimate(stages.second, choice, level), stages.plain
    solution = fields["solution"]
    return IVModel(
        **attached(design),
        instruments=instruments,
        excluded=stages.excluded,
        tests=stages.tests(residuals_of(design, solution), solution.rss, choice),
        tss=plain.rss + float(np.square(plain.effects[int(design.blueprint.intercept) :]).sum()),
        **fields,
    )


def _on_complete_rows(
    formula: str, instruments: str, table: Table, roles: Roles, n_jobs: int | None
) -> Design:
    """The regressors' design, on the rows that have the instruments too."""
    own = expand(formula, table.names, roles.names.columns)
    other = expand(f"{own.response.text} ~ {instruments}", table.names, roles.names.columns)
    both = replace(own, text="", variables=tuple(dict.fromkeys((*own.variables, *other.variables))))
    return build_design(formula, assemble(both, table, roles, n_jobs, False))


def _split(formula: str) -> tuple[str, str]:
    left, right = sides_of(formula)
    if getattr(right, "operator", "") != "|" or getattr(right.children[0], "operator", "") == "|":
        raise FormulaError(
            "iv() needs the regressors, one bar, and all the instruments, among them the exogenous"
            f" regressors again: {_EXAMPLE}."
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
    level: float = 0.95,
    n_jobs: int | None = None,
) -> IVModel:
    """Fit two-stage least squares: "y ~ regressors | instruments".

    A regressor that is not listed again among the instruments is endogenous. The options are those
    of `betahat.ols`, and the tests of the instruments use the same type of errors.
    """
    level = confidence_level(level)
    regression, instruments = _split(formula)
    table = as_table(data)
    design = _on_complete_rows(
        regression, instruments, table, read_roles(table, weights, cluster, time, unit), n_jobs
    )
    return _fit(design, instruments, choose_errors(design.selection, errors, lags, adjust), level)
