"""Rows that sum up other rows, which would be a fit's wildest outliers."""

import re

import polars as pl

from betahat.core.errors import FileError
from betahat.data.margins import MARGIN, MOST_SUMMED, TOTAL, ends_in_sums, is_sum
from betahat.data.read_advice import with_option
from betahat.data.reader.cells import matching
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import ReadOptions

_OTHER_SUMMARY = r"(?i)^(average|mean|overall|total\b.*|.*\btotal):?$"


def marked_totals(frame: pl.DataFrame, labels: dict[str, pl.Series]) -> dict[int, str]:
    """The rows that are labelled as totals, and the column that says so."""
    marked: dict[int, str] = {}
    for name, distinct in labels.items():
        column = frame[name]
        found = matching(distinct, TOTAL)
        last = column[-1] if len(column) > 2 else None
        if last and re.match(_OTHER_SUMMARY, last) and (column == last).sum() == 1:
            found.append(last)
        if MARGIN in distinct and _is_margin(frame, (column == MARGIN).arg_true().to_list()):
            found.append(MARGIN)
        if found:
            marked |= dict.fromkeys(column.is_in(found).arg_true(), name)
    return dict(sorted(marked.items()))


def _numbers(frame: pl.DataFrame) -> list[pl.Series]:
    return [column for column in frame if column.dtype.is_numeric()]


def _adds_up(column: pl.Series, row: int, parts: slice) -> bool:
    total = column[row]
    return total is not None and is_sum(total, column[parts].to_numpy())


def _is_margin(frame: pl.DataFrame, rows: list[int]) -> bool:
    """All may be a category like any other, so it takes sums, or the last row to itself."""
    return rows == [frame.height - 1] or _is_sum(frame, rows)


def _is_sum(frame: pl.DataFrame, rows: list[int]) -> bool:
    """Whether the first two of these rows hold the sums of the rows above them, or below."""
    above = [slice(start + 1, row) for start, row in zip([-1, *rows], rows[:2], strict=False)]
    below = [slice(row + 1, end) for row, end in zip(rows[:2], [*rows[1:], None], strict=False)]
    return any(
        all(_adds_up(column, row, parts) for row, parts in zip(rows, side, strict=False))
        for column in _numbers(frame)
        for side in (above, below)
    )


def unlabelled_total(frame: pl.DataFrame) -> str | None:
    """A column whose last cell is its sum, in a row that has only such sums and blanks or a label."""
    if frame.height < 5:
        return None
    if None not in frame.row(-1):
        numbers = _numbers(frame)
        if frame.height > MOST_SUMMED or not numbers or not _adds_up(numbers[-1], -1, slice(-1)):
            return None
        return numbers[-1].name if ends_in_sums([c.to_numpy() for c in numbers]) else None
    filled = [column for column in frame if column[-1] is not None]
    are_sums = all(c.dtype.is_numeric() and _adds_up(c, -1, slice(-1)) for c in filled)
    return filled[0].name if filled and are_sums else None


def _is_summary(frame: pl.DataFrame, labels: pl.Series, rows: list[int]) -> bool:
    """By its sums, or by standing among years or at the end. All takes more than its place."""
    if _is_sum(frame, rows) or labels.head(50).str.contains(r"^\W*\d").any():
        return True
    return rows[0] >= frame.height - 3 and labels[rows[0]] != MARGIN


def settle_totals(contents: Contents, marked: dict[int, str], options: ReadOptions) -> None:
    """A total is an error until the caller decides. Total may also be a firm, which gets a remark."""
    frame, rows, last = contents.frame, list(marked), contents.frame.height - 1
    if options.totals:
        return
    if last not in marked and (name := unlabelled_total(frame)):
        found = f"In {contents.name_lines([last])}, column {name!r} has the sum of the others"
        is_summary = True
    elif not marked:
        return
    else:
        name = marked[rows[0]]
        found = f"Column {name!r} has {frame[name][rows[0]]!r} in {contents.name_lines(rows)}"
        is_summary = _is_summary(frame, frame[name], rows)
    advice = (
        f"To leave such rows out, use {with_option('totals', 'drop')}; if they are observations, "
        f"use {with_option('totals', 'keep')}."
    )
    if is_summary:
        raise FileError(f"{found}, which looks like a summary of other rows. {advice}")
    contents.remarks.append(f"{found}, kept as data. {advice}")
