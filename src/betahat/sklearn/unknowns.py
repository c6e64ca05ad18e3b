"""New rows with levels that training lacked, encoded as our own validation has them."""

from dataclasses import replace

import numpy as np

from betahat.data.table import Table
from betahat.design.blueprint import Variable
from betahat.design.encoding import UNSEEN_CODE, Encoded
from betahat.model.base import Model
from betahat.model.new_rows import NewRows


def with_unknowns(model: Model, table: Table) -> NewRows:
    """For a model whose variables are plain columns, as an estimator's are."""
    blueprint = model._blueprint

    def widened(variable: Variable, name: str) -> Variable:
        is_labelled = variable.kind == "factor" and name in table
        found = table.raw(name).categorical().levels if is_labelled else ()
        levels = tuple(dict.fromkeys(variable.levels + found))
        return replace(variable, levels=levels)

    variables = tuple(map(widened, blueprint.variables, blueprint.inputs))
    new = NewRows.of(replace(blueprint, variables=variables), table, model._keeps_missing)
    values = tuple(
        np.where(codes >= len(variable.levels), UNSEEN_CODE, codes) if variable.levels else codes
        for variable, codes in zip(blueprint.variables, new.encoded.values, strict=True)
    )
    return replace(new, encoded=Encoded(blueprint, values, None))
