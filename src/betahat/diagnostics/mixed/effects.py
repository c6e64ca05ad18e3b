"""Whether the groups' effects are as the model takes them: unrelated to the predictors, and normal."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.results import HypothesisTest, two_sided_p
from betahat.design.roles import Groups
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, in_series, sentence
from betahat.diagnostics.mixed.groups import added_columns_test, as_mixed, group_means, groups_of
from betahat.diagnostics.refits import ModelRefit, gravest_change, refit_of
from betahat.diagnostics.trials import Trial
from betahat.formula.random_terms import split_random
from betahat.linear.mixed.singular import singular_sentence

_MOST_COLUMNS = 40
_FEWEST_FOR_A_SHAPE = 6  # levels


@dataclass(frozen=True, eq=False)
class WithinGroups:
    """The refit in which slopes compare rows of one group, and the test that they then differ."""

    grouping: str
    refit: ModelRefit
    test: HypothesisTest


def _within(base: Trial, groups: Groups) -> WithinGroups | None:
    """Mundlak's (1978) form of Hausman's test: the groups' means join the predictors."""
    design, solution = base.design, base.model._solution
    columns = design.block(slice(None), solution.shift, weighted=False)[solution.kept]
    means = group_means(columns, groups, design.relative_weights())
    total, between = columns.var(axis=1), means.var(axis=1)
    means = means[(between > 1e-6 * total) & (between < (1 - 1e-6) * total)]
    if not 0 < len(means) <= (groups.count - 2) / 2:
        return None
    roles = {"absorb": groups.name} | (
        {"cluster": groups.name} if groups.name in design.table else {}
    )
    for refit in refit_of(
        f"within each {groups.name}",
        base,
        lambda trial: trial.widened(means),
        formula=split_random(base.model.formula)[0],
        options=roles,
        spares_untestable=True,
    ):
        if (test := added_columns_test(f"Mundlak, by {groups.name}", refit)).df:
            return WithinGroups(groups.name, refit, test)
    return None


class CorrelatedEffects(Check[list[WithinGroups]]):
    name = "effects and predictors"
    stage = Stage.FORM

    def applies(self, fit: Examined) -> bool:
        return fit.model._solution.rank <= _MOST_COLUMNS

    def measure(self, fit: Examined) -> list[WithinGroups]:
        assert fit.whole is not None
        found = filter(None, (_within(fit.whole, groups) for groups in groups_of(fit.whole)))
        return sorted(found, key=lambda within: np.nan_to_num(within.test.p_value, nan=1.0))

    def tests(self, measured: list[WithinGroups]) -> dict[str, HypothesisTest]:
        return {"mundlak": measured[0].test} if measured else {}

    def grade(self, fit: Examined, measured: list[WithinGroups]) -> Finding | None:
        if not measured:
            return None
        name, refits = measured[0].grouping, (measured[0].refit,)
        if not measured[0].test.p_value * len(measured) < EVIDENCE:
            return Finding(self, "ok", "Slopes within the groups agree with those across them.")
        changes = refits[0].changes()
        is_serious = any(change.is_undone or change.size >= 0.5 for change in changes)
        fault = f"the effects of {name} go with a predictor, so its slope mixes two relations"
        advice = f"compare each {name} with itself: drop the random terms, and use {option('absorb', name)}"
        return Finding(
            self,
            "serious" if is_serious else "minor",
            f"A slope within each {name} differs from that across them.",
            "The model takes the groups' effects to be unrelated to the predictors. As they are not,"
            " the estimate is neither slope.",
            f"{sentence(advice)} Or add each group's mean of the predictor as a column.",
            changes[0].term,
            fault=fault,
            advice=advice,
            example=gravest_change(refits)[1],
            refits=refits,
        )


class SingularFit(Check[list[str]]):
    name = "singular fit"
    stage = Stage.SPREAD

    def measure(self, fit: Examined) -> list[str]:
        assert fit.whole is not None
        groups = as_mixed(fit.whole)._random.groups
        return [singular_sentence(group) for group in groups if group.is_singular]

    def grade(self, fit: Examined, measured: list[str]) -> Finding | None:
        if not measured:
            return None
        advice = "keep the terms that the study's design calls for, and report the fit as singular"
        return Finding(
            self,
            "minor",
            f"The fit is singular: {in_series(measured)}.",
            "The data cannot show that much variation among the groups, which is not to say that"
            " there is none. The coefficients' intervals allow for some.",
            sentence(advice),
            fault="the fit is singular",
            advice=advice,
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """The predicted effects of one grouping's first column, each over its own SD."""

    groups: Groups
    labels: tuple[str, ...]
    standardized: FloatArray

    @property
    def farthest(self) -> tuple[int, float, float]:
        """A level, its distance in SDs of the others, and Bonferroni's p-value of that."""
        place, count = int(np.abs(self.standardized).argmax()), self.standardized.size
        others = np.delete(self.standardized, place)
        size = abs(self.standardized[place] - others.mean()) / max(others.std(ddof=1), 1e-12)
        size *= np.sqrt(1 - 1 / count)
        return place, float(size), min(count * float(two_sided_p(size, count - 2)), 1.0)


class OutlyingGroup(Check[list[Levels]]):
    name = "group effects"
    stage = Stage.SPREAD

    def measure(self, fit: Examined) -> list[Levels]:
        """Those with the farthest level first."""
        assert fit.whole is not None
        random, found = as_mixed(fit.whole)._random, []
        for index, (group, groups) in enumerate(
            zip(random.groups, groups_of(fit.whole), strict=True)
        ):
            if group.covariance[0, 0] and groups.count >= _FEWEST_FOR_A_SHAPE:
                rows = random.each_level(index, np.eye(len(group.covariance))[0])
                spread = np.maximum(group.covariance[0, 0] - random.known_variance(rows), 1e-300)
                scores = group.predicted[:, 0] / np.sqrt(spread)
                found.append(Levels(groups, group.grouping.factor.levels, scores))
        return sorted(found, key=lambda levels: levels.farthest[2])

    def grade(self, fit: Examined, measured: list[Levels]) -> Finding | None:
        if not measured:
            return None
        levels = measured[0]
        place, size, p_value = levels.farthest
        if not p_value * len(measured) < EVIDENCE:
            return Finding(self, "ok", "No group's effect lies farther out than chance gives.")
        level = f"{levels.groups.name} {levels.labels[place]}"
        refits = refit_of(
            f"without {level}", fit.whole, lambda base: base.without(levels.groups.codes == place)
        )
        change, example = gravest_change(refits)
        is_serious = change is not None and (change.is_undone or change.size >= 1)
        fault = f"the effect of {level} lies {size:,.1f} SDs from the others"
        advice = f"check whether {level} belongs with the others, and report the fit without it too"
        return Finding(
            self,
            "serious" if is_serious else "minor",
            sentence(fault),
            "One such group inflates the variance, and so every interval for a new group.",
            sentence(advice),
            fault=fault,
            advice=advice,
            example=example,
            refits=refits,
        )
