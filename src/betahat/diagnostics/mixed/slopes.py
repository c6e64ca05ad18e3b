"""The search for slopes that vary by group.

Residuals point to a few candidates, and the likelihood ratio of a refit decides.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest
from betahat.design.blueprint import INTERCEPT, Term
from betahat.design.roles import Groups
from betahat.diagnostics.findings import EVIDENCE
from betahat.diagnostics.mixed.groups import as_mixed, group_means, groups_of
from betahat.diagnostics.refits import ModelRefit, refit_of
from betahat.diagnostics.trials import Trial
from betahat.formula.random_terms import joined, split_random
from betahat.linear.mixed.anova import variance_test

_MOST_REFITS, _MANY_ROWS = 3, 50_000  # with more rows, only the likeliest is refitted
_MOST_TERMS, _WIDEST_TERM = 30, 3
_SUGGESTIVE = 0.05  # the p-value of a candidate that is worth a refit


@dataclass(frozen=True, eq=False)
class AddedTerm:
    """A refit that has `effect` vary by `grouping`, and the test that it does."""

    effect: str
    grouping: str
    refit: ModelRefit
    test: HypothesisTest


def _with_random_terms(formula: str, base: Trial) -> Trial:
    """The same rows and fixed columns, which an earlier cure may have changed."""
    encoded = base.design.encoded
    design = replace(
        base.design, encoded=replace(encoded, blueprint=replace(encoded.blueprint, formula=formula))
    )
    return Trial(base.model._refit_with(design, base.model._choice), design)


def confirmed(base: Trial, candidates: list[tuple[str, str, str]], count: int) -> list[AddedTerm]:
    """Each candidate is an effect, a grouping and a formula. They were the best of `count`."""
    found = []
    for effect, grouping, formula in candidates[
        : 1 if base.design.n_rows > _MANY_ROWS else _MOST_REFITS
    ]:
        what = "an effect for each" if effect == INTERCEPT else f"a slope of {effect} for each"
        change = functools.partial(_with_random_terms, formula)
        for refit in refit_of(f"with {what} {grouping}", base, change, formula=formula):
            test = variance_test(as_mixed(base), as_mixed(refit.trial))
            if test.p_value * min(count, 5) < EVIDENCE * 2:
                found.append(AddedTerm(effect, grouping, refit, test))
    return sorted(found, key=lambda added: (added.test.p_value, -added.test.statistic))


def _slope_evidence(base: Trial, columns: FloatArray, groups: Groups) -> float:
    """The p-value of the groups' own slopes in the residuals; NaN if the columns are theirs to fix."""
    weights, sigma = base.design.selection.weights, as_mixed(base).stats.sigma
    weights = np.ones(base.design.n_rows) if weights is None else weights
    statistic, df = 0.0, 0
    for column in columns - group_means(columns, groups, weights):
        sums = np.bincount(groups.codes, weights * column * base.residuals)
        squares = np.bincount(groups.codes, weights * np.square(column))
        varies = squares > 1e-12 * max(float(weights @ np.square(column)), 1e-6 * columns.var())
        statistic += float((np.square(sums[varies]) / squares[varies]).sum()) / sigma**2
        df += max(int(varies.sum()) - 1, 0)
    return float(special.chdtrc(df, statistic)) if df else np.nan


def _with_slope(formula: str, effect: str, grouping: str) -> str:
    fixed, random = split_random(formula)
    place = next(index for index, term in enumerate(random) if term.grouping == grouping)
    effects = effect if random[place].effects == "1" else f"{random[place].effects} + {effect}"
    return joined(
        fixed, (*random[:place], random[place]._replace(effects=effects), *random[place + 1 :])
    )


def _within_groups(base: Trial, groups: Groups) -> Iterator[Term]:
    """Each fixed term, less the groups' own traits: only time, of time:arm, can vary by subject."""
    plan, encoded, rows = (
        base.model._blueprint,
        base.design.encoded,
        base.design.selection.positions,
    )
    first_rows = np.unique(groups.codes, return_index=True)[1]

    @functools.cache
    def varies(index: int) -> bool:
        values = encoded.values[index][..., rows]
        return not np.array_equal(values, values[..., first_rows[groups.codes]])

    for term in plan.terms[:_MOST_TERMS]:
        if variables := tuple(filter(varies, term.variables)):
            parts = [plan.variables[index] for index in variables]
            if (
                math.prod(max(len(p.levels) - (p.kind == "factor"), 1) for p in parts)
                <= _WIDEST_TERM
            ):
                first_levels = tuple(int(part.kind == "factor") for part in parts)
                yield Term(":".join(part.name for part in parts), variables, first_levels, range(0))


def missing_slopes(base: Trial) -> list[AddedTerm] | None:
    """The clearest first; None if no fixed term that could vary is left."""
    model, design, ranked = as_mixed(base), base.design, []
    for effects, groups in zip(model._random.groups, groups_of(base), strict=True):
        varying = {term.name for part in effects.grouping.parts for term in part.blueprint.terms}
        for name, term in {term.name: term for term in _within_groups(base, groups)}.items():
            if name not in varying:
                columns = design.encoded.product(term, design.selection.positions).astype(float)
                if not np.isnan(p_value := _slope_evidence(base, columns, groups)):
                    ranked.append((p_value, name, groups.name))
    candidates = [
        (name, grouping, _with_slope(model.formula, name, grouping))
        for p_value, name, grouping in sorted(ranked, key=lambda entry: entry[0])
        if p_value < _SUGGESTIVE
    ]
    return confirmed(base, candidates, len(ranked)) if ranked else None
