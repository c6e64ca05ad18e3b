"""The steps that follow the splitting of a file into columns, whatever its format."""

from collections.abc import Mapping

import polars as pl

from betahat.core.caller import option
from betahat.core.errors import OptionError, suggest
from betahat.core.threads import map_ordered
from betahat.data.names import is_unnamed
from betahat.data.reader.cells import (
    matching,
    missing_among_labels,
    tidied,
    type_columns,
    without_missing,
)
from betahat.data.reader.codes import doubt_codes
from betahat.data.reader.contents import Contents, text_doubt
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.totals import marked_totals, settle_totals, unlabelled_total
from betahat.data.text.case import label_key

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


def distinct_labels(frame: pl.DataFrame) -> dict[str, pl.Series]:
    columns = [column for column in frame if column.dtype == pl.String]
    found = map_ordered(_distinct, columns, None if frame.height > 10 * _FEW else 1)
    return {labels.name: labels for labels in found}


def _tidy_labels(
    contents: Contents, known: Mapping[str, pl.Series] | None = None
) -> dict[str, pl.Series]:
    labels = dict(known or distinct_labels(contents.frame))
    for column in contents.frame:
        if column.dtype == pl.String:
            distinct = labels[column.name]
            if matching(distinct, _UNTIDY):
                tidy = tidied(pl.first()).str.normalize("NFC")
                labels[column.name] = distinct.to_frame().select(tidy).to_series()
                if not distinct.equals(labels[column.name]):
                    contents.frame = contents.frame.with_columns(column.to_frame().select(tidy))
    return labels


def _spell_as_usual(contents: Contents, respelt: Mapping[str, str], options: ReadOptions) -> None:
    """In columns that stay text. Why they do is judged first, from the cells that were text."""
    for column in contents.frame.select(pl.col(pl.String)):
        if column.is_in(list(respelt)).any():
            if column.name not in options.text and (doubt := text_doubt(column, contents)):
                contents.doubts[column.name] = doubt
            contents.frame = contents.frame.with_columns(column.replace(respelt))


def _totals(frame: pl.DataFrame, marked: dict[int, str]) -> list[int]:
    """A grand total without a label is the sum of what is left without the subtotals."""
    others = frame.filter(~pl.int_range(pl.len()).is_in(list(marked)))
    is_last_one = frame.height - 1 not in marked and unlabelled_total(others)
    return [*marked, frame.height - 1] if is_last_one else list(marked)


def interpret_cells(
    contents: Contents,
    options: ReadOptions,
    separator: str | None = None,
    known_missing: set[str] | None = None,
    known_labels: Mapping[str, pl.Series] | None = None,
    respelt: Mapping[str, str] | None = None,
) -> Contents:
    """For formats in which people type. What is `known` is given if the columns have their types.

    `respelt` has the usual text of the numbers that a reader wrote so as to keep their values.
    """
    in_use = type_columns(contents, options, separator) if known_missing is None else known_missing
    labels = _tidy_labels(contents, known_labels)
    marked = marked_totals(contents.frame, labels)
    if options.totals == "drop" and (rows := _totals(contents.frame, marked)):
        contents.drop(rows)
        in_use |= type_columns(contents, options, separator)  # the word may have been the only text
        labels, marked = _tidy_labels(contents), {}
    settle_totals(contents, marked, options)
    if respelt:
        _spell_as_usual(contents, respelt, options)
    doubt_codes(contents, options, missing_among_labels(contents, labels, in_use, options))
    for name, distinct in labels.items():
        few = set(distinct.head(_FEW).drop_nulls())  # a fit looks at all the labels that it uses
        if len(set(map(label_key, few))) < len(few):
            contents.mixed_case.add(name)
    return contents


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
            raise OptionError(f"{option('text')} names {name!r}, which is not a column. {hint}")
    columns = []
    for column in contents.frame:
        if column.name in options.text:
            column = column.cast(pl.String)
        if options.missing:
            column = without_missing(column, options.missing_in(column.name))
        if options.case == "merge" and column.dtype == pl.String:
            column = _in_one_case(column)
        if not _is_row_number(column):
            columns.append(column)
    contents.frame = pl.DataFrame(columns)
    if options.repeated:
        contents.repeats = {}
    return contents
