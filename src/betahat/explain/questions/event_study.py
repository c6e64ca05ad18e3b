"""The effect of a treatment in each period before and after it starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import FormulaError
from betahat.core.results import HypothesisTest, Plottable, no_test
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.design.selection import SampleSummary
from betahat.explain.joint import joint_test
from betahat.explain.questions.estimates import caveats
from betahat.explain.questions.means import inferred
from betahat.families.links import Identity
from betahat.formula.events import period_of
from betahat.inference.error_choice import HETEROSCEDASTIC
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.events.adoption import event_terms, factors_with_effects, staggered_adoption

OVERALL = "Overall"
PRE_TEST = "Test of the earlier periods"
Columns = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class EventStudy(Plottable):
    """Period 0 is the first treated one. `pre_test` tests that all earlier effects are zero.

    Those are measured from the periods of `reference`.
    """

    formula: str
    method: str
    outcome: str
    reference: tuple[str, ...]
    pre_test: HypothesisTest
    level: float
    errors: str
    notes: tuple[str, ...]
    _levels: tuple[str, ...]  # the periods as text, in which a bin reads ">=5"
    _numbers: Columns  # the overall effect's, and then each period's
    _sample: SampleSummary
    _frames: FrameKind

    def _columns(self) -> Columns:
        """The columns of `table`, by name."""
        numbers = {key: values[1:] for key, values in self._numbers.items()}
        return {"period": list(map(period_of, self._levels)), **numbers}

    def _coefficient_columns(self) -> Columns:
        numbers = {
            key: values for key, values in self._numbers.items() if key not in ("df", "rows")
        }
        return {"term": [OVERALL, *(f"Period {level}" for level in self._levels)], **numbers}

    @property
    def table(self) -> Frame:
        """For each period: its rows, df, and the numbers of a coefficient table."""
        return make_frame(self._columns(), self._frames)

    @property
    def overall(self) -> Frame:
        """One row of the same numbers, for the mean effect over the treated rows."""
        return make_frame({key: values[:1] for key, values in self._numbers.items()}, self._frames)

    @property
    def coefficients(self) -> Frame:
        """A coefficient table, with the overall effect first and then each period's."""
        return make_frame(self._coefficient_columns(), self._frames)


def coefficient_contrasts(model: LinearPredictorModel, columns: Sequence[int]) -> list[Contrast]:
    gradients = (np.eye(1, len(model.terms), column)[0] for column in columns)
    return [Contrast(model._inference.estimate_of(row), row) for row in gradients]


def pre_test(model: LinearPredictorModel, leads: Sequence[Contrast]) -> HypothesisTest:
    if not leads:
        return no_test(PRE_TEST, "there is no period before the reference")
    return joint_test(model, PRE_TEST, leads)


def cautions(numbers: Columns, test: HypothesisTest, level: float) -> list[str]:
    notes = []
    if test.p_value < 1 - level:
        notes.append(
            "The treated units were already moving apart before treatment, so the later differences"
            " may not be its effect."
        )
    is_unknown = np.isnan(numbers["estimate"])
    if is_unknown.any():
        notes.append(
            "Some periods cannot be told from the unit and time effects, as when every unit is"
            " treated. Bin the ends with a window."
        )
    if (np.isnan(numbers["std_error"]) & ~is_unknown).any():
        notes.append("An estimate that rests on a single cluster has no standard error.")
    return notes


def event_study_of(model: LinearPredictorModel, data: Data, level: float) -> EventStudy:
    plan = model._blueprint
    if len(terms := event_terms(plan)) != 1 or not terms[0].first_levels[0]:
        raise FormulaError(
            "This needs one term such as event(year, first_year) in the formula, beside an intercept"
            " or absorbed effects. Add it, or use betahat.event_study."
        )
    (index,), design = terms[0].variables, model._training_rows(data).sampled
    reference, *levels = plan.variables[index].levels
    codes = design.selection.take(design.encoded.values[index])
    rows, weights = (
        np.bincount(codes, each, len(levels) + 1)[1:] for each in (None, design.relative_weights())
    )
    is_after = np.array([period_of(name) >= 0 for name in levels])
    by_period = coefficient_contrasts(model, terms[0].columns)
    gradient = np.zeros(plan.width)
    gradient[terms[0].columns] = weights * is_after / (weights @ is_after or 1.0)
    overall = model._inference.estimate_of(gradient) if is_after.any() else math.nan
    numbers = inferred(model, [Contrast(overall, gradient), *by_period], level)
    test = pre_test(model, by_period[: np.count_nonzero(~is_after)])
    notes = [*cautions(numbers, test, level), *caveats(model)]
    if model.errors in ("classical", *HETEROSCEDASTIC):
        notes.append("A unit's errors are seldom independent over time. Cluster them by unit.")
    if len(factors_with_effects(design)) < 2:
        notes.append(
            "Without effects for both the units and the times, these may hold a lasting gap between"
            " the groups, or a trend that they share."
        )
    if staggered_adoption(design) is not None:
        notes.insert(
            0,
            "Units start treatment at different times. If its effect differs among them, two-way"
            " effects mix each period's with the others', and can even show a false early trend."
            " betahat.event_study gives the imputation estimator, which does not.",
        )
    link = model._family.link
    return EventStudy(
        model.formula,
        "regression on the periods",
        plan.response if isinstance(link, Identity) else f"{plan.response} ({link.name} scale)",
        tuple(reference.split(",")),
        test,
        level,
        model._covariance.label,
        tuple(notes),
        tuple(levels),
        {"rows": np.append(rows @ is_after, rows), **numbers},
        model._sample,
        model._frames,
    )
