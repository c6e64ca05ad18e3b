"""Tests between nested mixed models."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from betahat.core.errors import OptionError
from betahat.core.options import one_of
from betahat.core.results import HypothesisTest, chi2_test
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.generalized.anova import DevianceRow, DevianceTable
from betahat.linear.mixed.model import MixedModel, fit_mixed
from betahat.linear.nesting import not_nested, same_rows
from betahat.linear.ols_model import OLSModel
from betahat.linear.wald_tests import added_terms_test

Nestable = MixedModel | OLSModel
_CLASSICAL = ErrorChoice("classical")
_ROUNDING = 1e-8  # of a deviance
_FEW_DF = 100  # with fewer, a likelihood ratio finds fixed effects too often


def _parameters(model: Nestable) -> set[tuple[frozenset[str], frozenset[str]]]:
    """Each variance and covariance of the effects, as its grouping's columns and its terms."""
    groupings = [] if isinstance(model, OLSModel) else [g.grouping for g in model._random.groups]
    return {
        (frozenset(grouping.level_columns), frozenset(grouping.terms[place] for place in pair))
        for grouping in groupings
        for pair in np.argwhere(grouping.is_free)
    }


def _deviance(model: Nestable, method: str) -> float:
    if isinstance(model, MixedModel):
        if model.method != method:
            model = fit_mixed(model._training_design(), method, _CLASSICAL, model.level)
        return model.stats.deviance
    if method == "ML":
        return -2 * model.stats.loglik
    df, log_determinant = (
        model.stats.df_resid,
        2 * np.log(np.abs(model._solution.r.diagonal())).sum(),
    )
    fit = df * (1 + math.log(2 * math.pi * model.stats.mse))
    return float(fit + log_determinant - model._log_weights)


def _at_boundary(test: HypothesisTest) -> HypothesisTest:
    """A variance cannot fall below zero (Stram and Lee, 1994). For several, this is cautious."""
    (df,) = test.df
    fewer = special.chdtrc(df - 1, test.statistic) if df > 1 else test.statistic < _ROUNDING
    note = "; ".join(filter(None, [test.note, "p allows for a variance's bound of zero"]))
    return replace(test, p_value=(test.p_value + float(fewer)) / 2, note=note)


def variance_test(small: MixedModel, large: MixedModel) -> HypothesisTest:
    """Between fits of the same rows, fixed columns and method."""
    statistic = max(small.stats.deviance - large.stats.deviance, 0.0)
    df = large.stats.n_parameters - small.stats.n_parameters
    return _at_boundary(chi2_test("Likelihood-ratio test", statistic, df))


def _between(small: Nestable, large: Nestable, test: str | None) -> HypothesisTest:
    inner, outer = _parameters(small), _parameters(large)
    if isinstance(large, OLSModel) or small.absorbed or not inner <= outer:
        raise not_nested(small, large)
    same_rows(small, large)
    fixed = None if set(small.terms) == set(large.terms) else added_terms_test(small, large)
    added = outer - inner
    if fixed is None and not added:
        raise not_nested(small, large)
    names = f"{small.formula} against {large.formula}"
    if test == "wald":
        if fixed is None or added:
            raise OptionError(
                "An F test is for models that differ only in fixed terms. Remove test=."
            )
        return replace(fixed, name=f"F test of {names}")
    # Restricted likelihoods are of different data wherever the fixed columns differ.
    method = large.method if fixed is None and test is None else "ML"
    statistic = max(_deviance(small, method) - _deviance(large, method), 0.0)
    df = large._solution.rank - small._solution.rank + len(added)
    is_refitted = any(getattr(model, "method", method) != method for model in (small, large))
    note = f"{'refitted by' if is_refitted else 'by'} {method}"
    result = chi2_test(f"Likelihood-ratio test of {names}", statistic, df, note)
    if test == "LR":
        return result
    if any(len(terms) == 1 for _, terms in added):
        return _at_boundary(result)
    if fixed and not added and fixed.df[1:] < (_FEW_DF,) and fixed.p_value > result.p_value:
        note += "; p is the F test's, as chi-squared is too small with so few groups"
        return replace(result, p_value=fixed.p_value, note=note)
    return result


def of_nested(models: Sequence[Any], test: str | None) -> DevianceTable | HypothesisTest:
    """Least squares may stand for the model with no random terms."""
    if not all(isinstance(model, Nestable) for model in models):
        raise OptionError("A mixed model can be tested against another, or against betahat.ols.")
    test = test and one_of("test", test, ("LR", "wald"))
    ordered = sorted(models, key=lambda model: model._solution.rank + len(_parameters(model)))
    tests = [_between(small, large, test) for small, large in itertools.pairwise(ordered)]
    if len(tests) == 1:
        return tests[0]
    rows = tuple(
        DevianceRow(model.formula, int(one.df[0]), one.statistic, one.p_value)
        for one, model in zip(tests, ordered[1:], strict=True)
    )
    kind = "F tests" if test == "wald" else "Likelihood-ratio tests"
    remarks = ", and then ".join(dict.fromkeys(one.note for one in tests))
    title, largest = f"Nested models, starting from {ordered[0].formula}", ordered[-1]
    return DevianceTable(
        title, f"{kind}, {remarks}", rows, largest._sample.summary(), largest._frames
    )
