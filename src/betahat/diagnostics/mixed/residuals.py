"""Curves and uneven spread, in the residuals that the groups' effects leave."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.results import HypothesisTest, chi2_test, no_test
from betahat.diagnostics import candidates
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.form.linearity import Bend, Linearity, with_curve
from betahat.diagnostics.mixed.groups import added_columns_test, marginal_residuals
from betahat.diagnostics.refits import ModelRefit, gravest_change, refit_of
from betahat.diagnostics.spread.variance import SD_RATIO, widest_contrast
from betahat.diagnostics.trials import FixPlan, Trial
from betahat.inference.error_choice import ErrorChoice
from betahat.series.stationarity.seasons import left_by

_MOST_VARIABLES, _MOST_REFITS = 30, 2
_SUGGESTIVE = 0.05  # the p-value of a curve that is worth a refit
_UNEVEN = 1.2  # the ratio of SDs that matters


def _share_beyond(held: FloatArray, added: FloatArray, values: FloatArray) -> float:
    """Of the values' sum of squares, the share that `added` explains after `held`."""
    before, after = left_by(held, values), left_by(np.vstack([held, added]), values)
    return float(before @ before - after @ after) / max(float(values @ values), 1e-300)


def _curve_shares(base: Trial) -> dict[str, float]:
    """A curve in a group's own trait hides in the groups' effects, so both residuals are searched."""
    design, plan, shares = base.design, base.design.blueprint, dict[str, float]()
    both = base.residuals, marginal_residuals(base)
    for variable, stored in zip(plan.variables, design.encoded.values, strict=True):
        if variable.name in plan.column_names and len(shares) < _MOST_VARIABLES:
            x = design.selection.take(stored).astype(np.float64)
            if np.unique(x).size > 2:
                powers = np.vander((x - x.mean()) / x.std(), 4, increasing=True).T.astype(float)
                shares[variable.name] = max(_share_beyond(powers[:2], powers[2:], e) for e in both)
    return shares


class MixedLinearity(Linearity):
    mimics_others = True  # groups that cover different parts of a curve have different slopes

    def measure(self, fit: Examined) -> tuple[HypothesisTest, Bend | None]:
        assert fit.whole is not None
        shares = _curve_shares(fit.whole)
        for name in sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_REFITS]:
            if special.chdtrc(2, max(shares[name], 0.0) * fit.design.n_rows) < _SUGGESTIVE:
                for refit in with_curve(fit, name)[0]:
                    assert isinstance(refit, ModelRefit)
                    test = added_columns_test(f"Curve in {name}", refit)
                    if (p_value := test.p_value * len(shares)) < EVIDENCE:
                        return test, Bend(name, shares[name], p_value)
        return no_test("Curve", "none is evident"), Bend("", 0.0, 1.0) if shares else None

    def tests(self, measured: tuple[HypothesisTest, Bend | None]) -> dict[str, HypothesisTest]:
        return {"curve": measured[0]} if measured[0].df else {}


class Unevenness(NamedTuple):
    test: HypothesisTest
    sd_ratio: float
    driver: str


class MixedVariance(Check[Unevenness]):
    name = "constant variance"
    stage = Stage.SPREAD

    def measure(self, fit: Examined) -> Unevenness:
        """Koenker's form of Breusch and Pagan's test, on the predictors and the fitted values."""
        influence, solution = fit.influence, fit.model._solution
        residuals = np.nan_to_num(influence.standardized)
        fitted = (influence.fitted - influence.fitted.mean()) / (influence.fitted.std() or 1.0)
        block = fit.design.block(slice(None), solution.shift, weighted=False)
        predictors = solution.orthonormal_map[:-1][:_MOST_VARIABLES] @ block
        columns = np.vstack([predictors, fitted])
        columns -= columns.mean(axis=1, keepdims=True)
        columns = columns[columns.std(axis=1) > 1e-9 * np.abs(predictors).max()]
        squares = np.square(residuals) - np.square(residuals).mean()
        share = _share_beyond(np.ones((1, squares.size)), columns, squares)
        df = int(np.linalg.matrix_rank(np.corrcoef(columns), 1e-9)) if len(columns) > 1 else 1
        contrast = widest_contrast(fit.design, replace(influence, weighted_residuals=residuals))
        return Unevenness(chi2_test("Breusch-Pagan", share * squares.size, df), *contrast)

    def tests(self, measured: Unevenness) -> dict[str, HypothesisTest]:
        return {"breusch_pagan": measured.test}

    def grade(self, fit: Examined, measured: Unevenness) -> Finding:
        if not measured.test.p_value < EVIDENCE or measured.sd_ratio < _UNEVEN:
            return Finding(self, "ok", "The residuals' spread is about the same throughout.")
        refits = refit_of(
            "with jackknife errors",
            fit.whole if fit.model.errors == "classical" else None,
            lambda base: base.with_errors(ErrorChoice("jackknife")),
            formula=fit.model.formula,
            options={"errors": "jackknife"},
        )
        change, example = gravest_change(refits)
        advice = f"use {option('errors', 'jackknife')}" if refits else "try weights"
        scale = (
            "A log of the outcome, or weights,"
            if candidates.can_take_log(fit.design)
            else "Weights"
        )
        return Finding(
            self,
            "serious" if change is not None and change.is_undone else "minor",
            f"The residuals' SD changes {measured.sd_ratio:.1f}-fold with {measured.driver}.",
            "The model takes it as constant. Prediction intervals are too wide for some rows and too"
            " narrow for others.",
            f"{sentence(advice) if refits else ''} {scale} may even out the spread.".strip(),
            measured.driver,
            fault="the errors' spread is uneven, which the model ignores",
            advice=advice,
            example=example,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        return FixPlan(
            SD_RATIO, itertools.chain(candidates.responses(base), candidates.weightings(base))
        )
