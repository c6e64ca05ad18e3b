"""Several models' fitted curves over one predictor, and beyond its range."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import FormulaError, OptionError
from betahat.core.options import number_in, strict_options
from betahat.data.column import Column
from betahat.data.table import Data, Table
from betahat.design.assembly import build_design
from betahat.model.new_rows import NewRows
from betahat.validation.complexity import sweep
from betahat.validation.curves import Curve
from betahat.validation.learners import learners_of

_USUAL = ("ols", "knn", "tree", "boost")


@dataclass(frozen=True, eq=False, repr=False)
class FittedCurves(Curve):
    """The predictor on a grid that runs past the data, and a column for each model."""

    _response: str = ""
    _points: tuple[Array, FloatArray] = (np.empty(0), np.empty(0))


@strict_options
def fitted_curves(
    formula: str,
    data: Data,
    models: Any = None,
    *,
    setting: str | None = None,
    values: Sequence[float] | None = None,
    beyond: float = 0.2,
) -> FittedCurves:
    """For one predictor, the curves of several `models`, or of one at several `values` of a setting.

    They run `beyond` the data's range by that share of it, where models differ most.
    By default the models are "ols", "knn", "tree" and "boost"; with a setting, "ols" alone.

    Examples:
        >>> import betahat as bh
        >>> formula = "body_mass_g ~ flipper_length_mm"
        >>> curves = bh.fitted_curves(formula, bh.example("penguins"), ["ols", "knn"])
        >>> curves.table.columns
        ['flipper_length_mm', 'ols', 'knn']
    """
    if values is None and setting is None:
        design, learners = (
            build_design(formula, data),
            learners_of(_USUAL if models is None else models),
        )
        names = [learner.name for learner in learners]
    else:
        varied, *rivals = learners_of("ols" if models is None else models)
        if rivals:
            raise OptionError("setting= and values= vary one model. Name just one, or remove them.")
        plan = sweep(formula, data, varied, setting, values, group=None)
        design = plan.design
        learners = plan.learners
        names = [f"{plan.setting}={value:g}" for value in plan.values]
    name, *others = design.blueprint.inputs or [""]
    if others or name not in design.table or (column := design.table.in_use(name)).kind != "number":
        raise FormulaError(
            f"Fitted curves need exactly one numeric predictor, which {formula} lacks. Use"
            " partial_dependence."
        )
    x = design.selection.take(column.numbers())
    margin = number_in("beyond", beyond, 0, 10, "[]") * np.ptp(x)
    low = x.min() - margin
    grid = np.linspace(
        (
            max(low, x.min() / 10)
            if x.min() > 0 and design.blueprint.variables[0].name != name
            else low
        ),
        x.max() + margin,
        400,
    )
    columns = {name: grid}
    for label, learner in zip(names, learners, strict=True):
        model = learner.fit(design)
        new = NewRows.of(model._blueprint, Table.of_columns({name: Column(grid)}, grid.size))
        predictors = model._predict_encoded(new.encoded, new.rows, new.count)
        if model._lines:
            raise FormulaError(
                f"Fitted curves need one prediction for each row, and {label} gives several. Use"
                " partial_dependence."
            )
        columns[label] = model._inverse_link(new.spread(predictors, with_offset=True))
    points = (x, design.selection.take(design.response))
    return FittedCurves(
        f"Fitted curves of {design.blueprint.formula}",
        name,
        columns,
        design.table.frames,
        design.sample,
        "",
        design.blueprint.response,
        points,
    )
