"""Analysis of deviance: tests of a generalised linear model's terms, and between nested ones."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest, Result
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.design.blueprint import INTERCEPT
from betahat.linear.categorical import nesting as for_classes
from betahat.linear.categorical.model import CategoricalModel
from betahat.linear.generalized.model import GLMModel
from betahat.linear.nesting import Step, beyond, steps_between, steps_of_terms, type_three_notes

AnyGLM = GLMModel | CategoricalModel


class DevianceRow(NamedTuple):
    term: str
    df: int
    statistic: float
    p_value: float


@dataclass(frozen=True, repr=False)
class DevianceTable(Result):
    """A test to a row. `tests` says of which kind."""

    title: str
    tests: str
    rows: tuple[DevianceRow, ...]
    _sample: str
    _frames: FrameKind
    notes: tuple[str, ...] = ()

    def _columns(self) -> dict[str, list[Any]]:
        """The columns of `table`, by name."""
        return {name: [getattr(row, name) for row in self.rows] for name in DevianceRow._fields}

    @property
    def table(self) -> Frame:
        """Columns term, df, statistic and p_value."""
        return make_frame(self._columns(), self._frames)


def _wald(model: AnyGLM, step: Step) -> HypothesisTest:
    inference, basis = model._inference, step.basis
    return inference.wald(
        inference.test_name, basis, basis @ model._solution.effects, step.involved
    )


def _likelihood_ratios(model: AnyGLM, steps: Sequence[Step]) -> list[HypothesisTest]:
    restrictions, whole = model._restrictions(model._given_rows()), np.eye(model._solution.rank)
    rises: dict[bytes, float] = {}

    def rise(space: FloatArray) -> float:
        if (key := space.tobytes()) not in rises:
            basis = beyond(space, whole)
            rises[key] = restrictions.rise(basis, basis @ model._solution.effects)
        return rises[key]

    return [
        model._likelihood_ratio("", max(rise(step.inner) - rise(step.outer), 0.0), len(step.basis))
        for step in steps
    ]


def _table(
    title: str, model: AnyGLM, steps: Sequence[Step], tests: Sequence[HypothesisTest], kind: str
) -> DevianceTable:
    rows = tuple(
        DevianceRow(step.name, len(step.basis), test.statistic, test.p_value)
        for step, test in zip(steps, tests, strict=True)
    )
    is_f = any(len(test.df) == 2 for test in tests)
    described = f"{'Likelihood-ratio' if kind == 'LR' else 'Wald'} tests, as {'F' if is_f else 'chi-squared'}"
    if kind == "wald":
        described += f", with {model._covariance.label} errors"
    elif remarks := model._likelihood_remarks:
        described += f"; {remarks}"
    return DevianceTable(title, described, rows, model._sample.summary(), model._frames)


def of_terms(model: AnyGLM, type: str, test: str | None) -> DevianceTable:
    if isinstance(model, CategoricalModel):
        steps = for_classes.steps_of_terms(model, type)
    else:
        steps = [step for step in steps_of_terms(model, type) if step.name != INTERCEPT]
    kind = model._chosen_test("test", test, "wald" if model.absorbed else "LR")
    tests = _likelihood_ratios(model, steps) if kind == "LR" else [_wald(model, s) for s in steps]
    title = f"Type {type} analysis of deviance: {model.formula}"
    notes = type_three_notes(model) if type == "III" else ()
    return replace(_table(title, model, steps, tests, kind), notes=notes)


def _deviance_between(small: AnyGLM, large: AnyGLM) -> float:
    """Each fit may have estimated a theta of its own, to which its deviance belongs."""
    if getattr(large, "theta", None) != getattr(small, "theta", None):
        return 2 * (large.stats.loglik - small.stats.loglik)
    return small.stats.deviance - large.stats.deviance


def of_models(models: Sequence[AnyGLM], test: str | None) -> DevianceTable | HypothesisTest:
    if len({(model.family, model.link, model._given_parameter) for model in models}) > 1:
        raise DataError(
            "The models differ in their family or link, so neither is a restriction of the other."
            " Compare them by their AIC, or out of sample."
        )
    ordered = sorted(models, key=lambda model: model._solution.rank)
    largest = ordered[-1]
    between = for_classes.steps_between if isinstance(largest, CategoricalModel) else steps_between
    steps = between(cast(Any, ordered))  # they are of one family
    if (kind := largest._chosen_test("test", test, "LR")) == "wald":
        tests = [_wald(largest, step) for step in steps]
    elif any(model.method == "firth" for model in models):  # each has a penalty of its own
        tests = _likelihood_ratios(largest, steps)
    else:
        tests = [
            largest._likelihood_ratio("", max(_deviance_between(*pair), 0.0), len(step.basis))
            for pair, step in zip(itertools.pairwise(ordered), steps, strict=True)
        ]
    if len(models) == 2:
        name = f"{tests[0].name} of {ordered[0].formula} against {largest.formula}"
        return replace(tests[0], name=name)
    return _table(f"Nested models, starting from {ordered[0].formula}", largest, steps, tests, kind)
