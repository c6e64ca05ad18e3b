"""Dates that a spreadsheet has read in the wrong order.

Given 02/01/2021 and 13/01/2021, one that expects the month first stores the 1st of February, and
leaves the other cell as text.
"""

import polars as pl

from betahat.data.read_advice import with_option
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import STORED, ReadOptions
from betahat.data.text.dates import DateStyle

_STORED_DATE = r"^(\d{4})-(\d\d)-(\d\d)"
_TYPED_DATE = r"^\d\d?[-/.]\d\d?[-/.]\d\d"


def unswapped(
    dates: pl.Series, text: pl.Series, contents: Contents, options: ReadOptions
) -> pl.Series | None:
    """None, and a doubt, if just the days up to the 12th are stored as dates."""
    is_stored = text.str.contains(_STORED_DATE)
    if options.dates == STORED or is_stored.all() or not is_stored.any():
        return dates
    day, name = dates.dt.day(), dates.name
    differing = (is_stored & (day != dates.dt.month())).arg_true()
    is_typed = text.str.contains(_TYPED_DATE)
    if differing.is_empty() or not ((is_stored & (day <= 12)) | (is_typed & (day > 12))).all():
        return dates
    exchanged = DateStyle("dmy").parse(text.str.replace(_STORED_DATE, "$1-$3-$2"))
    mended = exchanged.cast(dates.dtype).zip_with(is_stored, dates).alias(name)
    row, example = differing[0], text.filter(is_typed)[0]
    found = (
        f"In column {name!r}, the days up to the 12th are stored as dates, and later ones as text"
        f" such as {example!r}, as when a spreadsheet has swapped day and month."
    )
    keeping = f"If {dates[row]} is right, use {with_option('dates', STORED)}."
    if options.dates:
        contents.add_note(name, f"{found} They are swapped back. {keeping}")
        return mended
    order = "mdy" if DateStyle("dmy").parse(pl.Series([example])).has_nulls() else "dmy"
    contents.doubts[name] = (
        f"{found} If {contents.name_lines([row])} means {mended[row]}, use "
        f"{with_option('dates', order)}. {keeping}"
    )
    return None
