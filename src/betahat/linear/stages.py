"""The two regressions of two-stage least squares, and the tests of its instruments."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, abbreviate, counted
from betahat.core.results import HypothesisTest, chi2_test, no_test
from betahat.core.tags import tagged
from betahat.design.assembly import build_design
from betahat.design.design import Design, Part
from betahat.design.roles import Groups
from betahat.design.transforms import Block, Transform
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.sandwich import estimate_covariance
from betahat.inference.scores import map_orthonormal, residuals_of
from betahat.inference.weak_instruments import WeakInference
from betahat.linear.estimation import solve_within_limits
from betahat.linear.ols_model import fit_ols, test_added
from betahat.lstsq.absorbing import absorbing
from betahat.lstsq.moments import total
from betahat.lstsq.solve import Solution

EXAMPLE = "'wage ~ school + age | distance + age'"


@dataclass(frozen=True, eq=False)
class Instrumented(Transform):
    """The regressors as the instruments predict them. With `slopes`, the outcome loses as much
    as the fit does by that, so that its residuals are those of the real regressors."""

    instruments: str
    endogenous: IntArray
    unexplained: FloatArray  # the first stages' residuals, in fitting order
    slopes: FloatArray

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        block = inner.unweighted_block(part, shift, out)
        block.values[self.endogenous] -= self.unexplained[:, part]
        block.values[-1] -= self.slopes @ self.unexplained[:, part]
        return block

    def carried_to(self, inner: Design, changed: Design) -> Design:
        """Another outcome is taken as it is, since the slopes were not fitted to it."""
        if changed.selection is not inner.selection:
            return Stages(changed, self.instruments).second
        if changed.response is not inner.response:
            return changed.transformed(replace(self, slopes=0 * self.slopes))
        return changed.transformed(self)

    def column_precision(self, inner: Design) -> FloatArray:
        precision = inner.column_precision()
        precision[self.endogenous] = np.maximum(precision[self.endogenous], 1e-10)
        return precision

    def held_fixed(self, inner: Design, groups: Groups | None, by_jackknife: bool) -> str:
        return "the first stage"


@tagged("InstrumentTests")
@dataclass(frozen=True, eq=False)
class InstrumentTests:
    first_stage: dict[str, HypothesisTest]
    wu_hausman: HypothesisTest
    sargan: HypothesisTest
    sanderson_windmeijer: dict[str, HypothesisTest]
    effective_f: dict[str, float]


def _instrument_design(design: Design, instruments: str) -> Design:
    offsets = "".join(f" + offset({text})" for text in design.blueprint.offsets)
    formula = f"{design.blueprint.response} ~ {instruments}{offsets}"
    first = build_design(formula, design.untransformed, absorb=design.blueprint.absorbed_names)
    return absorbing(first.with_weights(design.selection.weights))


class Stages:
    """Both regressions, for one design."""

    def __init__(self, design: Design, instruments: str) -> None:
        design = absorbing(design)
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
        regressor_names, first_stage_names = (
            design.blueprint.column_names,
            set(self.first.blueprint.column_names),
        )
        suspects = np.array(
            [i for i, name in enumerate(regressor_names) if name not in first_stage_names], np.int64
        )
        recipes = self.coordinates[:, suspects].T @ self.space.orthonormal_map[:-1]

        def parts(block: FloatArray, span: slice) -> FloatArray:
            values = design.block(span, shift, weighted=False)[suspects]
            return np.array([values, values - recipes @ block])

        blocks = self.first.map_blocks(parts, self.space.shift, weighted=False)
        values, unexplained = np.concatenate(list(blocks), axis=-1)
        # Under another name, such as x beside poly(x, 2), a regressor is still its own instrument.
        rounding = (
            np.maximum(1e-10, design.column_precision()[suspects]) if design.transforms else 1e-10
        )
        is_outside = np.linalg.norm(unexplained, axis=1) > rounding * np.linalg.norm(values, axis=1)
        is_endogenous = is_outside & np.isin(suspects, kept)
        self.endogenous = suspects[is_endogenous]
        self.exogenous = np.setdiff1d(kept, suspects[is_outside])
        self.values, self.unexplained = values[is_endogenous], unexplained[is_endogenous]
        self.names = [regressor_names[column] for column in self.endogenous]
        self._require_enough()
        second = Instrumented(
            instruments, suspects[is_outside], unexplained[is_outside], np.zeros(is_outside.sum())
        )
        solution = solve_within_limits(design.transformed(second))
        if not np.array_equal(solution.kept, kept):
            raise DataError(
                f"The instruments predict nothing of {abbreviate(self.names)} beyond what the other"
                " regressors do, so the fit is not identified. Use other instruments."
            )
        slopes = np.nan_to_num(solution.per_column(solution.estimate))[second.endogenous]
        self.second = design.transformed(replace(second, slopes=slopes))

    def _require_enough(self) -> None:
        if not self.names:
            raise FormulaError(
                "Every regressor is among the instruments, so this is plain least squares. Leave"
                f" the endogenous ones out after the bar, as in {EXAMPLE}, or use ols()."
            )
        if (count := self.space.rank - self.exogenous.size) < len(self.names):
            raise FormulaError(
                f"Too few instruments: {counted(count, 'excluded one')} for"
                f" {abbreviate(self.names)}. After the bar, list the exogenous regressors again, as"
                f" in {EXAMPLE}, or add instruments."
            )

    def _beyond(
        self, name: str, outcome: FloatArray, columns: IntArray, choice: ErrorChoice
    ) -> tuple[HypothesisTest, float]:
        """The test that the instruments explain no more of `outcome` than those regressors can.

        With it comes Montiel Olea and Pflueger's effective F, which weighs no direction up.
        """
        fit = fit_ols(self.first.with_outcome(outcome), choice)
        inside = self.coordinates[:, columns]
        basis = (
            null_space((inside / np.linalg.norm(inside, axis=0)).T).T
            if columns.size
            else np.eye(len(inside))
        )
        involved = np.isin(np.array(fit.terms)[fit._solution.kept], self.excluded)
        gap, noise = basis @ fit._solution.effects, float(fit._covariance.variance(basis).sum())
        effective_f = float(gap @ gap) / noise if noise else math.inf
        return fit._covariance.wald(name, basis, gap, involved), effective_f

    def _conditional(self, index: int, choice: ErrorChoice) -> tuple[HypothesisTest, float]:
        """One regressor's first stage, net of what the instruments already do for the others."""
        rivals = np.delete(self.endogenous, index)
        others = np.append(rivals, self.exogenous)
        inside = self.coordinates[:, others]
        lengths = np.linalg.norm(inside, axis=0)
        slopes = np.linalg.lstsq(inside / lengths, self.coordinates[:, self.endogenous[index]])[0]
        slopes = (slopes / lengths)[: rivals.size]
        outcome = self.values[index] - slopes @ np.delete(self.values, index, axis=0)
        return self._beyond(
            f"Sanderson-Windmeijer for {self.names[index]}", outcome, others, choice
        )

    def tests(self, residuals: FloatArray, rss: float, choice: ErrorChoice) -> InstrumentTests:
        alone = {
            name: self._beyond(f"First stage of {name}", values, self.exogenous, choice)
            for name, values in zip(self.names, self.values, strict=True)
        }
        together = alone
        if len(alone) > 1:
            together = {name: self._conditional(i, choice) for i, name in enumerate(self.names)}
        return InstrumentTests(
            {name: test for name, (test, _) in alone.items()},
            self._wu_hausman(choice),
            self._sargan(residuals, rss, choice),
            {name: test for name, (test, _) in together.items()},
            {name: effective_f for name, (_, effective_f) in together.items()},
        )

    def anderson_rubin(self, values: FloatArray, choice: ErrorChoice) -> HypothesisTest:
        outcome = self.design.outcome_less_offset() - values @ self.values
        return self._beyond("Anderson-Rubin", outcome, self.exogenous, choice)[0]

    def endogeneity(self, residuals: FloatArray) -> float:
        """The greatest correlation of a first stage's residuals with those of the fit."""
        both = np.vstack([residuals, self.unexplained]) * np.sqrt(self.design.relative_weights())
        return float(np.abs(np.corrcoef(both)[0, 1:]).max())

    def weak_inference(
        self, solution: Solution, residuals: FloatArray, choice: ErrorChoice
    ) -> WeakInference:
        refit = self.first.with_outcome(residuals)
        on_instruments = solve_within_limits(refit)
        left = np.vstack([residuals_of(refit, on_instruments), self.unexplained])
        weights = self.design.selection.weights
        squares = np.square(left).sum(axis=1) if weights is None else np.square(left) @ weights
        sizes = np.sqrt(np.where(squares > 0, squares, 1.0))
        # The instruments leave these, so the second stage explains none of them either.
        no_fit = replace(
            solution, shifted=0 * solution.shifted, shift=np.append(solution.shift[:-1], 0)
        )

        def meat(errors: FloatArray) -> FloatArray:
            rss = float(errors @ (errors if weights is None else errors * weights))
            rows = self.second.with_outcome(errors)
            return estimate_covariance(rows, replace(no_fit, rss=rss), choice).meat

        units = left / sizes[:, None]
        single_meats = [meat(errors) for errors in units]
        meats = np.empty((len(single_meats), len(single_meats), solution.rank, solution.rank))
        for i, j in itertools.combinations_with_replacement(range(len(single_meats)), 2):
            both = (
                single_meats[i]
                if i == j
                else (meat(units[i] + units[j]) - single_meats[i] - single_meats[j]) / 2
            )
            meats[i, j] = meats[j, i] = both * sizes[i] * sizes[j]
        df_resid = self.n_free - self.space.rank
        if choice.kind == "classical":
            meats *= (self.n_free - solution.rank) / df_resid
        return WeakInference(
            solution.unshifted_r_inverse[np.searchsorted(solution.kept, self.endogenous)],
            max(solution.rss - on_instruments.rss, 0.0) if self.n_spare else 0.0,
            meats,
            self.n_spare,
            df_resid,
        )

    @property
    def n_free(self) -> int:
        """The rows, less any absorbed effects."""
        return self.design.n_rows - self.design.absorbed_df()

    @property
    def n_spare(self) -> int:
        return self.space.rank - self.plain.rank

    def _wu_hausman(self, choice: ErrorChoice) -> HypothesisTest:
        added = {f"`first stage {index}`": values for index, values in enumerate(self.unexplained)}
        if self.plain.rank + len(added) >= self.n_free:
            return no_test("Wu-Hausman", "there are too few rows")
        return test_added("Wu-Hausman", self.design, added, choice)

    def _sargan(self, residuals: FloatArray, rss: float, choice: ErrorChoice) -> HypothesisTest:
        if not (spare := self.n_spare):
            return no_test("Sargan", "it needs more instruments than regressors")
        if choice.kind != "classical":
            return self._beyond("Sargan", residuals, self.plain.kept, choice)[0]
        left = solve_within_limits(self.first.with_outcome(residuals)).rss
        return chi2_test("Sargan", residuals.size * (1 - left / rss) if rss else 0.0, spare)
