"""The steps that follow the splitting of a file into columns, whatever its format."""

import polars as pl

from betahat.core.errors import OptionError, suggest
from betahat.data.names import is_unnamed
from betahat.data.reader.cells import matching, missing_among_labels, tidied, type_columns, without
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.totals import marked_totals, settle_totals
from betahat.data.text import label_key

_FEW = 2_000
_ID = r"^[!-/:-~]*[0-9][!-~]*$"  # with a digit and no space: not untidy, missing or a total
_UNTIDY = r"^\s|\s$|^$|[^ -~]"


def _distinct(column: pl.Series) -> pl.Series:
    """The labels that later steps need to see. Among ids, those are the first and the odd ones."""
    opening = column.head(_FEW)
    if len(column) <= _FEW or opening.n_unique() < 0.9 * _FEW:
        return column.unique()
    cell = pl.first()
    is_odd = ~cell.str.contains(_ID)
    return pl.concat([opening, column.to_frame().lazy().filter(is_odd).collect().to_series()])


def _tidy_labels(contents: Contents) -> dict[str, pl.Series]:
    labels = {}
    for column in contents.frame:
        if column.dtype == pl.String:
            labels[column.name] = distinct = _distinct(column)
            if matching(distinct, _UNTIDY):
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
        few = set(distinct.head(_FEW).drop_nulls())  # a fit looks at all the labels that it uses
        if len(set(map(label_key, few))) < len(few):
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
    counts = column.drop_nulls().alias("label").value_counts()
    labels = counts.sort("count", "label", descending=[True, False])["label"].to_list()
    usual = {label_key(label): label for label in reversed(labels)}
    return column.replace({label: usual[label_key(label)] for label in labels})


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
