"""Which predictions are worth a picture, the leading one first."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from betahat.analysis.answers.answer import Answer
from betahat.analysis.answers.curves import CurveAnswer
from betahat.analysis.answers.interactions import InteractionAnswer

if TYPE_CHECKING:
    from betahat.analysis.analyze import Analysis

_MOST_GROUPS, _MOST_LEVELS = 8, 40


class View(NamedTuple):
    """The arguments of `predictions`."""

    column: str
    by: str | None = None


def _n_levels(analysis: "Analysis", name: str) -> int:
    """0 for a number."""
    design = analysis.checks._design
    column = design.input(name).take(design.selection.positions)
    is_discrete = column.is_labelled or name in design.blueprint.label_inputs
    return np.unique(column.values).size if is_discrete else 0


def _view(analysis: "Analysis", answer: Answer) -> View | None:
    column, *others = answer.columns
    if others and _n_levels(analysis, others[0]) > _MOST_GROUPS:
        column, others = (others[0], [column]) if _n_levels(analysis, column) else (column, [])
    if _n_levels(analysis, column) > _MOST_LEVELS:
        return None
    if others and _n_levels(analysis, others[0]) <= _MOST_GROUPS:
        return View(column, others[0])
    return View(column)


def views_of(analysis: "Analysis") -> Iterator[View]:
    """That of the answer which the verdict leads with; then those of which one number hides something."""
    told = sorted(analysis._decision.told, key=lambda telling: not telling.is_clear)
    wanted = [
        candidate
        for candidate in analysis._answers
        if not analysis._question.is_control(*candidate.columns)
    ]
    leading = [telling.answer for telling in told] + sorted(
        wanted, key=lambda candidate: np.nan_to_num(candidate.p_value, nan=2.0)
    )
    # Where a clear column also interacts, the groups are what the formula asks about.
    pairs = [telling.answer for telling in told if len(telling.answer.columns) == 2]
    if pairs and leading[0].columns[0] in pairs[0].columns:
        leading.insert(0, pairs[0])
    first = next(filter(None, (_view(analysis, answer) for answer in leading)), None)
    if first is None:
        return
    yield first
    seen = {first, View(first.column)}
    for answer in wanted:
        is_shaped = isinstance(answer, CurveAnswer | InteractionAnswer)
        if is_shaped and (view := _view(analysis, answer)) and view not in seen:
            seen.update([view, View(view.column)])
            yield view
