"""Wald tests of terms, and between nested models, where there are no sums of squares to divide."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from betahat.core.errors import DataError, OptionError
from betahat.core.results import HypothesisTest, Result
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.blueprint import INTERCEPT
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.nesting import (
    steps_between,
    steps_of_terms,
    type_three_notes,
    unshifted_columns,
    unshifted_effects,
)
from betahat.linear.ols_model import fit_ols

# By the kind of the larger model, those that may be a restriction of it.
_NESTED_IN = {
    "gam": ("gam", "glm", "ols"),
    "robust_regression": ("robust_regression",),
    "quantile_regression": ("quantile_regression",),
}


@dataclass(frozen=True, eq=False, repr=False)
class WaldTable(Result):
    """A test to a row, for models that have no sums of squares or deviance to divide up."""

    title: str
    errors: str
    notes: tuple[str, ...]
    _columns: dict[str, list[Any]]
    _sample: str
    _frames: FrameKind

    @property
    def table(self) -> Frame:
        """Columns term, df, df_error, statistic (F) and p_value; and quantile, if there are several."""
        return make_frame(self._columns, self._frames)


def _as_f(test: HypothesisTest) -> tuple[float, float, float]:
    """Its two df and its statistic."""
    match test.df:
        case (df, df_error):
            return df, df_error, test.statistic
        case (df,):
            return df, math.inf, test.statistic / df
    return 0, math.nan, math.nan


def _table(
    title: str,
    model: ParametricModel,
    tests: Sequence[HypothesisTest],
    notes: Iterable[str] = (),
    **labels: list[Any],
) -> WaldTable:
    df, df_error, statistic = np.reshape(list(map(_as_f, tests)), (-1, 3)).T
    columns = labels | {
        "term": [test.name for test in tests],
        "df": df.astype(int).tolist(),
        "df_error": df_error.tolist(),
        "statistic": statistic.tolist(),
        "p_value": [test.p_value for test in tests],
    }
    errors, sample = model._covariance.label, model._sample.summary()
    return WaldTable(title, errors, tuple(notes), columns, sample, model._frames)


def _tests_of_terms(model: LinearPredictorModel, type: str) -> Iterator[HypothesisTest]:
    steps = {step.name: step for step in steps_of_terms(model, type)}
    for term in model._blueprint.terms:
        if own := model._test_without(np.array(term.columns)):
            yield replace(own, name=term.name)
        elif term.name != INTERCEPT and (step := steps.get(term.name)):
            gap = step.basis @ unshifted_effects(model)
            yield model._inference.wald(term.name, step.basis, gap, step.involved)


def _smooth_notes(model: ParametricModel) -> list[str]:
    if not model._blueprint.splines:
        return []
    return [
        "A smooth is tested after all other terms. Its p-value combines several tests, and its"
        " statistic is that of the clearest."
    ]


def wald_of_terms(model: Any, type: str) -> WaldTable:
    fits = [model[level] for level in model._quantiles] if len(model._quantiles) > 1 else [model]
    rows = [(fit, test) for fit in fits for test in _tests_of_terms(fit, type)]
    labels = {"quantile": [fit.quantile for fit, _ in rows]} if len(fits) > 1 else {}
    notes = [*(type_three_notes(model) if type == "III" else ()), *_smooth_notes(model)]
    title = f"Type {type} tests of terms: {model.formula}"
    return _table(title, model, [test for _, test in rows], notes, **labels)


def added_terms_test(small: LinearPredictorModel, large: LinearPredictorModel) -> HypothesisTest:
    """The test, in the large model, of the columns that the small one lacks."""
    # Least squares tells how the columns nest, whatever weights each model gives to the rows.
    inner, outer = (fit_ols(m._training_design(), ErrorChoice("classical")) for m in (small, large))
    (step,) = steps_between([inner, outer])
    added = np.flatnonzero(~np.isin(large.terms, small.terms))
    if set(small.terms) <= set(large.terms) and (own := large._test_without(added)):
        return own
    solution, contrasts = large._solution, step.basis @ unshifted_columns(outer)
    basis = np.linalg.qr(solution.in_coordinates(contrasts).T)[0].T
    involved = np.isin(solution.kept, added)
    return large._inference.wald("", basis, basis @ unshifted_effects(large), involved)


def _require_alike(models: Sequence[Any]) -> None:
    largest = models[-1]
    if any(model.kind not in _NESTED_IN.get(largest.kind, ()) for model in models):
        raise OptionError(
            f"anova() has no test of {models[0].kind} against {largest.kind}. To test terms of"
            " the larger model, use its test(), or give it to anova() alone."
        )
    if len(largest._quantiles) > 1:
        raise OptionError(
            "Nested models are tested at one quantile at a time, as in"
            f" anova(small[{largest._quantiles[0]:g}], large[{largest._quantiles[0]:g}])."
        )
    if len({(m.family, m._family.link.name, m._quantiles) for m in models}) > 1:
        raise DataError(
            "The models differ in their family, link or quantile, so neither is a restriction of"
            " the other. Fit them with the same one."
        )


def wald_of_models(models: Sequence[object]) -> WaldTable | HypothesisTest:
    """Each step is tested in the larger of its two models."""
    if not all(isinstance(model, ParametricModel) for model in models):
        raise OptionError("anova() takes models that have standard errors.")
    ordered = sorted(cast(Any, models), key=lambda model: model._solution.rank)
    _require_alike(ordered)
    largest = ordered[-1]
    tests = [
        replace(added_terms_test(small, large), name=large.formula)
        for small, large in itertools.pairwise(ordered)
    ]
    if len(tests) == 1:
        return replace(
            tests[0], name=f"Wald test of {ordered[0].formula} against {largest.formula}"
        )
    title = f"Nested models, starting from {ordered[0].formula}"
    errors = ", and then ".join(dict.fromkeys(model._covariance.label for model in ordered[1:]))
    return replace(_table(title, largest, tests), errors=errors)
