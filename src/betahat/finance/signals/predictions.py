"""A validation's out-of-sample predictions, as signals beside the data that they were made from."""

from dataclasses import dataclass

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.data.column import Column
from betahat.data.table import Table
from betahat.design.roles import GIVEN, weight_node
from betahat.validation.comparison import Comparison
from betahat.validation.cross_validation import CrossValidation


@dataclass(frozen=True, eq=False)
class Predictions:
    table: Table
    outcome: str
    time: str
    unit: str
    horizon: int | None
    known_at: dict[str, int]  # by column of predictions: the last period that its model reads


def predictions_of(result: object, wanted: list[str], weights: str | None) -> Predictions:
    """With the columns of its data that are `wanted`, or that `weights` reads."""
    if isinstance(result, Comparison):
        learned = (entry for entry in result._entries if not entry.learner.is_baseline)
        results = {entry.learner.name: entry.result for entry in learned}
    elif isinstance(result, CrossValidation):
        results = {"prediction": result}
    else:
        raise OptionError("A fit has seen the returns that it predicts. Pass its cross_validate.")
    design, roles = result._design, result._design.roles
    if roles.time is None or roles.unit is None:  # with a time, every scheme walks forward
        raise OptionError(
            "Predictions are a signal only if they were made for a panel, from earlier periods"
            f" alone. Validate with {option('time')} and {option('unit')}."
        )
    if isinstance(result, Comparison) and result._whole.n_rows > design.n_rows:
        raise OptionError(
            "This comparison ran on a sample of the rows, whose portfolios would not be the"
            " panel's. Pass the result of cross_validate for the model that you chose."
        )
    if not results or any(each._trial.has_lines for each in results.values()):
        raise OptionError(
            "A signal is one number for each row. Validate a model that predicts one."
        )
    time = "time" if roles.names.time == GIVEN else roles.names.time
    unit = "unit" if roles.names.unit == GIVEN else roles.names.unit
    source, outcome = design.table, design.terms.response
    if weights is not None:
        wanted = [*wanted, *weight_node(weights, source.names).column_names()]
    names = (name for name in (*outcome.column_names(), *wanted, time) if name in source)
    columns = {time: roles.time, unit: roles.unit} | {name: source.raw(name) for name in names}
    columns |= {name: Column(each.predictions) for name, each in results.items()}
    table = Table.of_columns(columns, source.n_rows)
    table.frames = source.frames
    known_at = {name: each._design.timing.latest_input for name, each in results.items()}
    return Predictions(table, outcome.text, time, unit, roles.names.horizon or None, known_at)
