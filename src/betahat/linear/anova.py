"""Analysis of variance within a model, and F tests between nested ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import one_of, strict_options
from betahat.core.results import HypothesisTest, Result, f_test, no_test
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.inference.parametric_model import ParametricModel
from betahat.inference.scores import residuals_of
from betahat.linear.estimation import solve_within_limits
from betahat.linear.generalized.anova import AnyGLM, DevianceTable, of_models, of_terms
from betahat.linear.nesting import (
    Step,
    described,
    not_nested,
    same_rows,
    steps_between,
    steps_of_terms,
    type_three_notes,
    unshifted_effects,
)
from betahat.linear.ols_model import OLSModel
from betahat.linear.wald_tests import WaldTable, wald_of_models, wald_of_terms

_TYPES = {"1": "I", "2": "II", "3": "III"}


@dataclass(frozen=True)
class AnovaRow:
    term: str
    df: int
    sum_sq: float
    statistic: float = math.nan
    p_value: float = math.nan


@dataclass(frozen=True, repr=False)
class Anova(Result):
    """F tests, one to a row, with the residuals last."""

    title: str
    errors: str
    rows: tuple[AnovaRow, ...]
    _sample: str
    _frames: FrameKind
    notes: tuple[str, ...] = ()

    def _columns(self) -> dict[str, list[object]]:
        """The columns of `table`, by name."""
        return {
            "term": [row.term for row in self.rows],
            "df": [row.df for row in self.rows],
            "sum_sq": [row.sum_sq for row in self.rows],
            "mean_sq": [row.sum_sq / row.df for row in self.rows],
            "statistic": [row.statistic for row in self.rows],
            "p_value": [row.p_value for row in self.rows],
        }

    @property
    def table(self) -> Frame:
        """Columns term, df, sum_sq, mean_sq, statistic and p_value."""
        return make_frame(self._columns(), self._frames)


@strict_options
def anova(
    *models: ParametricModel, type: int | str | None = None, test: str | None = None
) -> Anova | DevianceTable | WaldTable | HypothesisTest:
    """Tests of terms, each with the standard errors of the largest model.

    One model gives a table of its terms: each after the earlier ones (`type=1`, the default),
    after all others that do not contain it (`type=2`), or after all others, with each factor's
    effects summing to zero (`type=3`). Two nested models give one test, and more give a table of
    the steps between them.

    Least squares has F tests. For `betahat.glm`, `test` is "LR", the likelihood ratio, which is the
    default under classical errors, or "wald", the default under any others. Other models with
    standard errors have Wald tests. Nested mixed models have a likelihood ratio, and
    are refitted by ML where their fixed terms differ.

    Examples:
        >>> import betahat as bh
        >>> model = bh.ols("body_mass_g ~ species * sex", bh.example("penguins"))
        >>> bh.anova(model, type=3).table["statistic"][1:4].round(1).to_list()
        [746.9, 311.8, 8.8]
    """
    if len(models) > 1 and type is not None:
        raise OptionError("type= belongs to the table of one model. Remove it to compare models.")
    type = one_of("type", str(1 if type is None else type), [*_TYPES, *_TYPES.values()])
    type = _TYPES.get(type, type)
    if len(models) > 1 and any(getattr(model, "kind", "") == "mixed" for model in models):
        from betahat.linear.mixed.anova import of_nested  # which least squares need not load

        return of_nested(models, test)
    if any(map(_has_only_wald_tests, models)):
        if test is not None:
            one_of("test", test, ["wald"])
        return wald_of_terms(models[0], type) if len(models) == 1 else wald_of_models(models)
    generalised = [model for model in models if isinstance(model, AnyGLM)]
    if models and len(generalised) == len(models):
        if len(models) == 1:
            return of_terms(generalised[0], type, test)
        return of_models(generalised, test)
    linear = [model for model in models if isinstance(model, OLSModel)]
    if not models or len(linear) < len(models):
        raise OptionError(
            "anova() takes one model with standard errors, or several that are of one kind."
        )
    if test is not None:
        raise OptionError("Least squares has only F tests. Remove test=.")
    return _of_least_squares(linear, type)


def _has_only_wald_tests(model: object) -> bool:
    """It has neither sums of squares nor a deviance to divide up."""
    if not isinstance(model, ParametricModel):
        return False
    return bool(model._blueprint.splines) or not isinstance(model, OLSModel | AnyGLM)


def _of_least_squares(models: list[OLSModel], type: str) -> Anova | HypothesisTest:
    *smaller, largest = ordered = sorted(models, key=lambda model: model._solution.rank)
    if not smaller:
        rows = [_test(largest, step)[1] for step in steps_of_terms(largest, type)]
        title = f"Type {type} analysis of variance: {largest.formula}"
        notes = type_three_notes(largest) if type == "III" else ()
        return replace(_table(title, largest, rows), notes=notes)
    if len({frozenset(model.absorbed) for model in models}) > 1:
        return _of_effects(models)
    results = [_test(largest, step) for step in steps_between(ordered)]
    if len(models) == 2:
        name = f"F test of {smaller[0].formula} against {largest.formula}"
        return replace(results[0][0], name=name)
    title = f"Nested models, starting from {smaller[0].formula}"
    return _table(title, largest, [row for _, row in results])


def _table(title: str, model: OLSModel, rows: list[AnovaRow]) -> Anova:
    residuals = AnovaRow("Residuals", model.stats.df_resid, model.stats.rss)
    return Anova(
        title, model._covariance.label, (*rows, residuals), model._sample.summary(), model._frames
    )


def _test(model: OLSModel, step: Step) -> tuple[HypothesisTest, AnovaRow]:
    name, basis, involved = step.name, step.basis, step.involved
    gap = basis @ unshifted_effects(model)
    test = (
        no_test(name, "the fit is exact")
        if model.is_exact
        else model._covariance.wald(name, basis, gap, involved)
    )
    return test, AnovaRow(name, len(basis), float(gap @ gap), test.statistic, test.p_value)


def _of_effects(models: list[OLSModel]) -> HypothesisTest:
    """The F test between two models that absorb different effects."""
    if len(models) > 2:
        raise OptionError("Models that absorb different effects are compared two at a time.")
    small, large = sorted(models, key=lambda model: model.stats.rank)
    if large.errors != "classical":
        raise OptionError(
            "Absorbed effects have no robust errors to be tested with. Give both models the same"
            f" {option('absorb')}, or use with_errors('classical') for the classical F test."
        )
    inner, outer = same_rows(small, large)
    # The models are nested if the large one reproduces a random fit of the small one.
    noise = np.random.default_rng(0).normal(size=inner.n_rows)
    refit = small._estimating_design(inner.with_outcome(noise))
    fitted = refit.observed() - residuals_of(refit, solve_within_limits(refit))
    missed = solve_within_limits(large._estimating_design(outer.with_outcome(fitted))).rss
    df = large.stats.rank - small.stats.rank
    if not df or missed > 1e-10 * np.square(outer.weigh(fitted, slice(None))).sum():
        raise not_nested(small, large)
    name = f"F test of {described(small)} against {described(large)}"
    if large.is_exact:
        return no_test(name, "the fit is exact")
    statistic = max(small.stats.rss - large.stats.rss, 0.0) / df / large.stats.mse
    return f_test(name, statistic, (df, large.stats.df_resid))
