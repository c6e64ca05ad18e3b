"""The limits of floating point: values too large or small to square, and the digits of each column."""

import numpy as np

from betahat.core.arrays import EPSILON, FloatArray
from betahat.core.errors import DataError
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint
from betahat.formula.terms import Terms

SQUARES_RANGE = (1e-250, 1e250)


def unsquarable(name: str, is_small: bool) -> DataError:
    return DataError(
        f"The values of {name} are too {'small' if is_small else 'large'} to be "
        "squared in floating point. Rescale them, or the weights, to within 1e-100 to 1e100."
    )


def require_squarable(name: str, values: FloatArray) -> None:
    least, most = np.sqrt(SQUARES_RANGE)
    size = max(values.max(initial=0), -values.min(initial=0))
    if size > most or 0 < size < least:
        raise unsquarable(name, is_small=size < least)


def stored_precision(terms: Terms, blueprint: Blueprint, table: Table) -> FloatArray:
    """The relative rounding error that each design column brings from the table."""
    precision = np.full(blueprint.width, EPSILON)
    for term in blueprint.terms[: len(terms.terms)]:
        names = (name for i in term.variables for name in terms.variables[i].column_names())
        if any(table.raw(name).values.dtype == np.float32 for name in names):
            precision[term.columns] = np.finfo(np.float32).eps / 16
    return precision
