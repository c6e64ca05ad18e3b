"""Designs that a linear model must refuse, before anything is allocated for them."""

from betahat.core.errors import DataError, FormulaError, TooFewRowsError, counted
from betahat.design.rows import Rows

MAX_COLUMNS = 5_000


def _cure(design: Rows) -> str:
    blueprint = design.blueprint
    sizes = {term.name: term.columns.stop - term.columns.start for term in blueprint.terms}
    if sizes and 2 * sizes[widest := max(sizes, key=sizes.__getitem__)] > max(blueprint.width, 8):
        return f"{widest} alone makes {sizes[widest]:,} columns; remove it, or merge its levels."
    return "Use fewer terms."


def require_width(design: Rows, most: int) -> None:
    blueprint = design.blueprint
    for variable in () if design.is_training_fold else blueprint.variables:
        if variable.kind == "factor" and len(variable.levels) < 2:
            raise DataError(
                f"{variable.name} is {variable.levels[0]!r} in all {design.n_rows:,} rows used,"
                f" with {design.sample.dropped_summary()}, so it has no effect to estimate."
                " Remove it."
            )
    if len(blueprint.products) > most:  # counting the columns of so many would itself be slow
        raise DataError(
            f"The design has {len(blueprint.products):,} terms, and the limit is {most:,} columns."
            " Use fewer terms."
        )
    if not blueprint.width:
        raise FormulaError("The formula has no terms and no intercept. Add a predictor.")
    if blueprint.width > most:
        raise DataError(
            f"The design has {blueprint.width:,} columns, and the limit is {most:,}."
            f" {_cure(design)}"
        )


def too_few_rows(design: Rows) -> DataError:
    return TooFewRowsError(
        f"Too few rows: {counted(design.n_rows, 'row')} used and {design.sample.dropped_summary()},"
        f" for {counted(design.blueprint.width, 'coefficient')}. Least squares needs more rows than"
        f" that. {_cure(design)}"
    )
