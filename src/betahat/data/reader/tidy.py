"""The steps that follow the splitting of a file into columns, whatever its format."""

import polars as pl

from betahat.core.errors import OptionError, suggest
from betahat.data.names import is_unnamed
from betahat.data.reader.cells import missing_among_labels, tidied, type_columns, without
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.totals import marked_totals, settle_totals

_FEW = 2_000
_UNTIDY = r"^\s|\s$|^$|[^ -~]"


def _distinct(column: pl.Series) -> pl.Series:
    """Every label at least once. Where few repeat, finding which do would only cost time."""
    opening = column.head(_FEW)
    return column if opening.n_unique() > 0.9 * len(opening) else column.unique()


def _tidy_labels(contents: Contents) -> dict[str, pl.Series]:
    labels = {}
    for column in contents.frame:
        if column.dtype == pl.String:
            labels[column.name] = distinct = _distinct(column)
            if distinct.str.contains(_UNTIDY).any():
                tidy = tidied(pl.first()).str.normalize("NFC")
                labels[column.name] = distinct.to_frame().select(tidy).to_series()
                if not distinct.equals(labels[column.name]):
                    contents.frame = contents.frame.with_columns(column.to_frame().select(tidy))
    return labels


def interpret_cells(
    contents: Contents,
    options: ReadOptions,
    separator: str | None = None,
    known_missing: set[str] | None = None,
) -> Contents:
    """For formats in which people type. `known_missing` is given if the columns have their types."""
    in_use = type_columns(contents, options, separator) if known_missing is None else known_missing
    labels = _tidy_labels(contents)
    marked = marked_totals(contents.frame, labels)
    if marked and options.totals == "drop":
        contents.frame = contents.frame.filter(~pl.int_range(pl.len()).is_in(list(marked)))
        in_use |= type_columns(contents, options, separator)  # the word may have been the only text
        labels, marked = _tidy_labels(contents), {}
    settle_totals(contents, marked, options)
    missing_among_labels(contents, labels, in_use, options)
    for name, distinct in labels.items():
        few = distinct.head(_FEW)  # a fit looks at all the labels that it uses
        if few.str.to_lowercase().n_unique() < few.n_unique():
            contents.mixed_case.add(name)
    return contents


def without_missing(column: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    if column.dtype == pl.String:
        return without(column, spellings)
    if column.dtype in (pl.Enum, pl.Categorical):
        return without(column.cast(pl.String), spellings).cast(column.dtype)
    if not column.dtype.is_numeric():
        return column
    codes = pl.Series(spellings, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    is_code = column.cast(pl.Float64).is_in(codes.to_list())
    return pl.select(pl.when(~is_code).then(column)).to_series().alias(column.name)


def _in_one_case(column: pl.Series) -> pl.Series:
    """Each label in its commonest spelling."""
    counts = column.alias("label").value_counts().sort("count", "label", descending=[True, False])
    label = pl.col("label")
    usual = counts.select(label.first().over(label.str.to_lowercase())).to_series()
    return column.replace(counts["label"], usual)


def _is_row_number(column: pl.Series) -> bool:
    """An index of years or dates is worth keeping, for time=."""
    return is_unnamed(column.name) and column.dtype.is_integer() and bool((column < 1000).any())


def apply_options(contents: Contents, options: ReadOptions) -> Contents:
    """The last step, for every format."""
    for name in options.text:
        if name not in contents.frame:
            hint = suggest(name, contents.frame.columns)
            raise OptionError(f"text= names {name!r}, which is not a column. {hint}")
    columns = []
    for column in contents.frame:
        if column.name in options.text:
            column = column.cast(pl.String)
        if options.missing:
            column = without_missing(column, options.missing)
        if options.case == "merge" and column.dtype == pl.String:
            column = _in_one_case(column)
        if not _is_row_number(column):
            columns.append(column)
    contents.frame = pl.DataFrame(columns)
    if options.repeated:
        contents.repeats = {}
    return contents
