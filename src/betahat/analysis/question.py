"""What the user said of the question, beyond the formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from betahat.core.errors import OptionError, suggest
from betahat.core.names import names_in
from betahat.data.table import Table
from betahat.explain.effects import predictors_of
from betahat.formula.time_functions import inputs_of
from betahat.inference.linear_predictor import LinearPredictorModel


@dataclass(frozen=True)
class Question:
    """`focus` holds the predictors of interest, and `randomized` those assigned by chance."""

    focus: tuple[str, ...]
    randomized: tuple[str, ...]
    labels: Mapping[str, str]

    def is_control(self, *columns: str) -> bool:
        """Whether an effect of these columns is in the model only to hold them equal."""
        return bool(self.focus) and set(self.focus).isdisjoint(columns)

    def label(self, column: str) -> str:
        return self.labels.get(column, column)


def _predictors_in(option: str, given: object, model: LinearPredictorModel) -> tuple[str, ...]:
    """A predictor may be named by its column, or as the formula writes it."""
    predictors, plan = predictors_of(model), model._blueprint
    spellings = {name: [name] for name in predictors}
    for node in (*plan.variable_nodes, *plan.inputs.values()):
        if used := [name for name in inputs_of(node) if name in predictors]:
            spellings.setdefault(node.text, used)
    for name in predictors:  # x for lag(x)
        for column in plan.inputs[name].column_names():
            if column not in predictors and name not in spellings.setdefault(column, []):
                spellings[column].append(name)
    names = names_in(option, given, list(spellings))
    return tuple(dict.fromkeys(column for name in names for column in spellings[name]))


def _labels(given: object, table: Table, model: LinearPredictorModel) -> dict[str, str]:
    if given is None:
        given = {}
    if not isinstance(given, Mapping) or not all(isinstance(text, str) for text in given.values()):
        raise OptionError("labels takes text by column, as in labels={'wt': 'weight in kg'}.")
    plan = model._blueprint
    used = [plan.response, *plan.inputs]
    # One dictionary may serve several tables, so a stray name is an error only if it looks a slip.
    if given and not any(name in table or name in used for name in given):
        first = str(next(iter(given)))
        raise OptionError(f"labels names no column of the data. {suggest(first, table.names)}")
    return {**table.variable_labels, **given}


def question_of(
    model: LinearPredictorModel,
    table: Table,
    focus: str | Sequence[str] | None,
    randomized: bool | str | Sequence[str] | None,
    labels: Mapping[str, str] | None,
) -> Question:
    """What was randomized is the focus, unless another is named; `True` stands for the focus."""
    in_focus = _predictors_in("focus", focus, model)
    if randomized is True:
        assigned = in_focus or tuple(predictors_of(model))
        if not in_focus and len(assigned) > 1:
            raise OptionError(
                "Say which predictor was assigned at random, as in"
                f" randomized={assigned[0]!r}, or name it with focus."
            )
    else:
        assigned = _predictors_in("randomized", None if randomized is False else randomized, model)
    return Question(in_focus or assigned, assigned, _labels(labels, table, model))
