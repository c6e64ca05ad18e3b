"""Whether each smooth has knots enough for its curve, by a fit with three times as many."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

from betahat.core.errors import BetahatError
from betahat.core.results import HypothesisTest, f_test, no_test
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.trials import FixPlan, Gauge, Trial, Variant
from betahat.formula.basis_functions import MAX_BASIS
from betahat.formula.rewriting import rewrite
from betahat.linear.checkable import CheckableModel
from betahat.smooths.model import GAMModel

_TEST = "Gain from more knots"
_GROWTH = 3
_MINOR_SHARE, _SERIOUS_SHARE = 0.005, 0.03  # of the deviance, as for a curve in least squares
_CRAMPED = 0.75  # of the most edf that the old basis allows, which the new fit must pass


@dataclass(frozen=True)
class Enlarged:
    """The smooth that gains most edf in the larger basis, and what the whole fit gains."""

    test: HypothesisTest
    variable: str = ""
    edf: tuple[float, float] = (math.nan, math.nan)
    is_cramped: bool = False
    share: float = 0.0


def _larger(model: CheckableModel, growth: int) -> dict[str, str]:
    plan = model._blueprint
    return {
        plan.variables[index].name: (
            f"s({plan.variable_nodes[index].children[0].text},"
            f" k = {min(growth * spline.knots.size, MAX_BASIS)})"
        )
        for index, spline in plan.splines.items()
    }


def _enlarged(base: Trial) -> Trial:
    return base.vary(
        Variant("more knots", rewrite(base.model.formula, _larger(base.model, _GROWTH)))
    )


def _deviance_per_df(trial: Trial) -> float:
    model = trial.model
    assert isinstance(model, GAMModel)
    return model.stats.deviance / (model.stats.nobs - model.edf)


def _compared(old: GAMModel, new: GAMModel) -> Enlarged:
    before, after = (fit._smooth_columns()["edf"] for fit in (old, new))
    if before.size != after.size or new.is_exact:
        return Enlarged(no_test(_TEST, "the larger fit is exact, or has other terms"))
    worst, df = int(np.argmax(after - before)), new.stats.nobs - new.edf
    added, gain = max(new.edf - old.edf, 1.0), old.stats.deviance - new.stats.deviance
    dispersion = 1.0 if new._is_binary else new._solution.rss / df
    # Each edf that REML adds takes up about twice the dispersion, even in noise.
    return Enlarged(
        f_test(_TEST, gain / (2 * added * dispersion), (added, df), "approximate"),
        old._blueprint.variables[old._smooths[worst].variable].name,
        (float(before[worst]), float(after[worst])),
        bool(after[worst] > _CRAMPED * old._smooths[worst].columns.size),
        (gain - added * dispersion) / old.stats.deviance,
    )


class BasisSize(Check[Enlarged]):
    name = "basis size"
    stage = Stage.FORM

    def suits(self, model: CheckableModel) -> bool:
        return bool(model._blueprint.splines)

    def measure(self, fit: Examined) -> Enlarged:
        with contextlib.suppress(BetahatError):
            old, new = fit.model, _enlarged(fit.whole or Trial(fit.model, fit.sample)).model
            assert isinstance(old, GAMModel)
            assert isinstance(new, GAMModel)
            if old._sample.n_used == new._sample.n_used:
                return _compared(old, new)
        return Enlarged(no_test(_TEST, "the rows cannot bear a larger basis"))

    def tests(self, measured: Enlarged) -> dict[str, HypothesisTest]:
        return {"basis_size": measured.test}

    def grade(self, fit: Examined, measured: Enlarged) -> Finding:
        if not measured.variable:
            return Finding(self, "untested", sentence(measured.test.note))
        is_evident = measured.is_cramped and measured.test.p_value < EVIDENCE
        if not is_evident or measured.share < _MINOR_SHARE:
            return Finding(self, "ok", "Each smooth has knots enough: more would change little.")
        name, (before, after) = measured.variable, measured.edf
        advice = f"write {_larger(fit.model, _GROWTH)[name]}"
        plan = fit.model._blueprint
        terms = (t for t in plan.terms if name in (plan.variables[i].name for i in t.variables))
        return Finding(
            self,
            "serious" if measured.share >= _SERIOUS_SHARE else "minor",
            f"With more knots, {name} takes {after:.1f} effective df in place of {before:.1f}, and"
            f" the deviance falls by {measured.share:.1%}.",
            "The curve misses detail that its knots cannot follow, and its band does not show that.",
            sentence(advice),
            name,
            fault=f"{name} has too few knots for its curve",
            advice=advice,
            voided=tuple(column for term in terms for column in term.columns),
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        least, name = _deviance_per_df(_enlarged(base)), finding.subject
        gauge = Gauge(
            "excess deviance", lambda trial: 1 - least / _deviance_per_df(trial), is_share=True
        )
        smooths = dict.fromkeys(_larger(base.model, growth)[name] for growth in (2, _GROWTH))
        variants = [Variant(new, rewrite(base.model.formula, {name: new})) for new in smooths]
        return FixPlan(gauge, variants)
