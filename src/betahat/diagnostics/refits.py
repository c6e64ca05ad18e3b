"""The same question, asked again with one fault cured. A conclusion must survive the answer."""

import abc
import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import BetahatError
from betahat.core.results import clearest, inference_columns
from betahat.data.column import value_text
from betahat.diagnostics.trials import Trial
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel

_MOVED = 0.5  # of an estimate, which is then no longer the one that was reported
_MOST_WATCHED = 20  # slopes


def figure(value: float) -> str:
    """To three digits."""
    return value_text(float(f"{value:.3g}"))


def slopes_of(model: LinearPredictorModel) -> dict[str, Contrast]:
    solution, width = model._solution, model._blueprint.width
    estimates = solution.per_column(solution.estimate)
    return {
        name: Contrast(float(estimates[column]), np.eye(1, width, column)[0])
        for name, column in model._watched_columns().items()
    }


@dataclass(frozen=True)
class Estimate:
    estimate: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    p_value: float = math.nan

    @staticmethod
    def each(columns: Mapping[str, Any]) -> list["Estimate"]:
        """One for each row of a coefficient table."""
        keys = ("estimate", "ci_low", "ci_high", "p_value")
        return [Estimate(*map(float, row)) for row in zip(*map(columns.get, keys), strict=True)]

    def is_undone_by(self, after: "Estimate", alpha: float) -> bool:
        """Whether this one is clear, and `after` is not, or clearly says something else."""
        if not self.p_value < alpha:
            return False
        is_outside = not after.ci_low <= self.estimate <= after.ci_high
        has_moved = abs(after.estimate - self.estimate) > _MOVED * abs(self.estimate)
        return not after.p_value < alpha or (is_outside and has_moved)


@dataclass(frozen=True)
class Change:
    """What a refit does to one slope."""

    term: str
    before: Estimate
    after: Estimate
    is_undone: bool
    is_revealed: bool  # clear only after

    @property
    def size(self) -> float:
        """The move, in half-widths of the refit's interval."""
        half_width = (self.after.ci_high - self.after.ci_low) / 2
        move = abs(self.after.estimate - self.before.estimate)
        return move / half_width if half_width > 0 else 0.0

    def described(self) -> str:
        after = self.after
        if math.isnan(after.p_value):
            return f"{self.term} cannot be tested"
        return (
            f"{self.term} is {figure(after.estimate)} ({figure(after.ci_low)} to"
            f" {figure(after.ci_high)}), against {figure(self.before.estimate)}"
            f" ({figure(self.before.ci_low)} to {figure(self.before.ci_high)}) as fitted"
        )


@dataclass(frozen=True, eq=False)
class Refit(abc.ABC):
    """`condition` is a phrase such as "clustered by firm".

    Where one call gives the refit, that has `formula`, and `options` beside the model's own.
    """

    condition: str
    base: LinearPredictorModel
    formula: str = field(default="", kw_only=True)
    options: Mapping[str, object] = field(default_factory=dict, kw_only=True)
    # Added columns may repeat a term, as seasons do a sine, which is then no evidence against it.
    spares_untestable: bool = field(default=False, kw_only=True)

    @abc.abstractmethod
    def estimates(self, contrasts: Sequence[Contrast], level: float) -> list[Estimate]:
        """Of contrasts in the columns of `base`."""

    def undoes(self, before: Estimate, after: Estimate, alpha: float) -> bool:
        if self.spares_untestable and math.isnan(after.p_value):
            return False
        return before.is_undone_by(after, alpha)

    def change_in(self, term: str) -> Change:
        """Of one slope, with no judgment of whether it survives."""
        slope = [slopes_of(self.base)[term]]
        (before,) = Estimate.each(self.base._infer(slope))
        (after,) = self.estimates(slope, self.base.level)
        return Change(term, before, after, is_undone=False, is_revealed=False)

    def changes(self) -> list[Change]:
        """Of the clearest slopes, with the gravest change first."""
        slopes, level = slopes_of(self.base), self.base.level
        names, contrasts = list(slopes), list(slopes.values())
        columns = self.base._infer(contrasts)
        watched, every = clearest(columns["statistic"], _MOST_WATCHED), Estimate.each(columns)
        refitted = self.estimates([contrasts[index] for index in watched], level)
        # Among many slopes, some always lie at the edge of significance.
        alpha = 1 - level
        firm = alpha * min(3 / len(names), 1.0)
        changes = []
        for index, after in zip(watched, refitted, strict=True):
            before = every[index]
            is_undone = before.p_value < firm and self.undoes(before, after, alpha)
            is_revealed = after.p_value < firm and before.p_value >= 2 * alpha
            changes.append(Change(names[index], before, after, is_undone, is_revealed))

        def gravity(change: Change) -> tuple[bool, bool, bool, float]:
            is_clear = change.before.p_value < alpha or change.after.p_value < alpha
            return change.is_undone, change.is_revealed, is_clear, change.size

        return sorted(changes, key=gravity, reverse=True)


@dataclass(frozen=True, eq=False)
class ModelRefit(Refit):
    """A fit with the same columns, matched by name, and perhaps more or fewer."""

    trial: Trial
    by_position: bool = False  # the columns are the same but for their names

    def estimates(self, contrasts: Sequence[Contrast], level: float) -> list[Estimate]:
        model = self.trial.model
        names = self.base.terms if self.by_position else model.terms
        position = {term: column for column, term in enumerate(names)}
        places = np.array([position.get(term, -1) for term in self.base.terms])
        moved = []
        for contrast in contrasts:
            gradient = np.zeros(len(model.terms))
            gradient[places[places >= 0]] = contrast.gradient[places >= 0]
            change = model._inference.estimate_of(gradient) - self.base._inference.estimate_of(
                contrast.gradient
            )
            is_lost = contrast.gradient[places < 0].any()
            moved.append(Contrast(math.nan if is_lost else contrast.estimate + change, gradient))
        return Estimate.each(model._infer(moved, level))


@dataclass(frozen=True, eq=False)
class EstimatorRefit(Refit):
    """Another estimator's coefficients for the same columns; NaN where it has none."""

    coefficients: FloatArray
    covariance: FloatArray
    df: float

    def estimates(self, contrasts: Sequence[Contrast], level: float) -> list[Estimate]:
        is_known = ~np.isnan(self.coefficients)
        gradients = np.array([contrast.gradient for contrast in contrasts])
        known, covariance = gradients[:, is_known], self.covariance[np.ix_(is_known, is_known)]
        constants = [
            contrast.estimate - self.base._inference.estimate_of(contrast.gradient)
            for contrast in contrasts
        ]
        estimates = known @ self.coefficients[is_known] + constants
        estimates[gradients[:, ~is_known].any(axis=1)] = np.nan
        errors = np.sqrt(np.maximum(np.vecdot(known @ covariance, known), 0.0))
        return Estimate.each(inference_columns(None, estimates, errors, self.df, level))


def refit_of(
    condition: str, base: Trial | None, change: Callable[[Trial], Trial], **options: Any
) -> tuple[ModelRefit, ...]:
    """The refit, or none if the rows are not at hand or cannot bear the change."""
    if base is not None:
        with contextlib.suppress(BetahatError):
            return (ModelRefit(condition, base.model, change(base), **options),)
    return ()


def gravest_change(refits: Sequence[Refit], condition: str = "") -> tuple[Change | None, str]:
    """Under the first refit, and a sentence that states it, with `condition` for the refit's own."""
    if not refits or not (changes := refits[0].changes()):
        return None, ""
    return changes[0], f"Fitted {condition or refits[0].condition}, {changes[0].described()}."


def widening_by(refit: Refit) -> float:
    """The largest factor by which an interval of a slope grows, or shrinks."""
    factors = [
        (change.after.ci_high - change.after.ci_low)
        / (change.before.ci_high - change.before.ci_low)
        for change in refit.changes()
        if change.before.ci_high > change.before.ci_low
    ]
    return float(np.fmax.reduce([1.0, *factors, *(1 / factor for factor in factors if factor)]))
