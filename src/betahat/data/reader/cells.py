"""Columns of text as numbers, flags, dates or labels. What a column leaves open stays text."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from betahat.core.errors import abbreviate, name_rows
from betahat.core.rows import RowNames
from betahat.core.threads import map_ordered
from betahat.data.calendar.timestamps import dates_of_serials
from betahat.data.column import LARGEST_EXACT, Column
from betahat.data.names import names_a_date
from betahat.data.read_advice import with_option
from betahat.data.reader.centuries import with_century
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import STORED, ReadOptions
from betahat.data.reader.swapped import unswapped
from betahat.data.stamps import STAMP, parse_stamps
from betahat.data.text.dates import DateStyle, are_month_starts, date_styles
from betahat.data.text.interpret import SECTION
from betahat.data.text.missing import MISSING_SPELLINGS
from betahat.data.text.months import MONTHS, WEEKDAYS
from betahat.data.text.numerals import CURRENCIES, NumberStyle, number_styles, without_flags

MAY_BE_GROUPED = r"^-?[1-9]\d{0,2}(\.\d{3})?$|^0$"  # 1.234 is over a thousand in much of Europe
_FLAGS = {"true": True, "false": False}
_PROBE_CELLS, _PROBE_ROWS = 8, 200
_SHORT_ROWS = 3_000  # up to which Python goes through a column before polars has started
_IN_VALUES = re.compile(
    "|".join([*MONTHS, *WEEKDAYS, *CURRENCIES, "inf"]), re.IGNORECASE
)  # the only words
_PLAIN: dict[str, Callable[[pl.Series], pl.Series]] = {  # by what the first cell must match
    r"[-+]?\d+": lambda text: text.cast(pl.Int64, strict=False),
    r"\S+": lambda text: text.cast(pl.Float64, strict=False),
    "(?i)true|false": lambda text: text.str.to_lowercase().replace_strict(_FLAGS, default=None),
    r"[-+\d ]{10}": lambda text: text.set(text.str.len_bytes() != 10, None).str.to_date(
        "%F", strict=False
    ),
}
_MEANINGS = {
    ".": "the point as the decimal mark",
    ",": "the comma as the decimal mark",
    "dmy": "the day first",
    "mdy": "the month first",
}


def tidied(text: pl.Expr) -> pl.Expr:
    """Without the differences that no one can see."""
    return text.str.strip_chars(" \t\n\r\0\x1a\xa0\u202f\u200b\ufeff").replace("", None)


def spelt_in(text: pl.Series, spellings: Sequence[str]) -> set[str]:
    """Those of the spellings that occur."""
    if len(text) <= _SHORT_ROWS:
        return set(spellings).intersection(text.to_list())
    return set(text.filter(text.is_in(spellings)).unique())


def without(text: pl.Series, spellings: Sequence[str]) -> pl.Series:
    if not spellings or (len(text) <= _SHORT_ROWS and not spelt_in(text, spellings)):
        return text
    found = text.is_in(spellings).fill_null(False)
    return text.zip_with(~found, text.clear(len(text))) if found.any() else text


def without_missing(column: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    if column.dtype == pl.String:
        return without(column, spellings)
    if column.dtype in (pl.Enum, pl.Categorical):
        return without(column.cast(pl.String), spellings).cast(column.dtype)
    if not spellings or not column.dtype.is_numeric():
        return column
    codes = pl.Series(spellings, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    # A code that was stored in single precision is not quite the one that the caller types.
    is_code = column.cast(pl.Float64).is_in(
        [*codes, *codes.filter(codes % 1 != 0).cast(pl.Float32)]
    )
    return pl.select(pl.when(~is_code).then(column)).to_series().alias(column.name)


@dataclass
class _Readings:
    """A column's possible values, by decimal mark or order of dates; under "" if neither matters."""

    values: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def option(self) -> str:
        return "decimal" if {".", ","} & self.values.keys() else "dates"

    def of_month_starts(self) -> str:
        """The order, if there is one, in which the dates are monthly or quarterly."""
        if self.option != "dates":
            return ""
        return next((key for key, days in self.values.items() if are_month_starts(days)), "")


def _whole(convert: Callable[[pl.Series], pl.Series], text: pl.Series) -> pl.Series | None:
    """The converted column, if every cell converts."""
    if len(text) > _PROBE_ROWS and _whole(convert, text.head(_PROBE_ROWS)) is None:
        return None
    converted = convert(text)
    return converted if converted.null_count() == text.null_count() else None


def matching(text: pl.Series, pattern: str) -> list[str]:
    """The cells in which the pattern is found."""
    if len(text) > _SHORT_ROWS // 4:
        return text.filter(text.str.contains(pattern)).to_list()
    return list(filter(re.compile(pattern).search, (c for c in text.to_list() if c is not None)))


def _all_match(text: pl.Series, pattern: str) -> bool:
    """Most columns fail on their first cells, which Python tells far sooner."""
    opening = filter(None, text.head(_PROBE_CELLS).to_list())
    return all(re.search(pattern, cell) for cell in opening) and text.str.contains(pattern).all()


def are_long_with_gaps(integers: pl.Series) -> bool:
    """Such a column becomes floats on the way to NumPy, which are too short for it."""
    return integers.has_nulls() and not integers.is_between(-LARGEST_EXACT, LARGEST_EXACT).all()


def _would_merge(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether the cells are ids, of which different ones would become the same float."""
    if numbers.dtype == pl.Int64:
        return are_long_with_gaps(numbers)
    opening = text.head(_PROBE_CELLS).to_list()
    if not all(re.match(rf"\d{{16}}|{SECTION}", cell) for cell in opening if cell):
        return False
    return _all_match(text, r"^\d{16,}$") or (
        _all_match(text, SECTION)
        and text.str.ends_with("0").any()
        and text.n_unique() > numbers.n_unique()
    )


def _narrowed(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Datetime:
        return days if ((days := values.dt.date()).cast(values.dtype) == values).all() else values
    is_whole = ((values == values.floor()) & (values.abs() < LARGEST_EXACT)).all()
    return values.cast(pl.Int64) if is_whole else values


def _in_styles(text: pl.Series, styles: Mapping[str, NumberStyle | DateStyle]) -> _Readings:
    parsed = {key: _whole(style.parse, text) for key, style in styles.items()}
    values = {key: _narrowed(column) for key, column in parsed.items() if column is not None}
    first, *others = values.values() or [text]
    return _Readings({"": first} if others and first.equals(others[0]) else values)


def _readings(text: pl.Series, options: ReadOptions, separator: str | None) -> _Readings:
    if text.null_count() == len(text):
        return _Readings({"": text.cast(pl.Float64)})
    first = text[0] or text.drop_nulls()[0]
    if re.match(STAMP, first):
        stamps = parse_stamps(text)
        return _Readings({} if stamps is None else {"": stamps})
    for pattern, convert in _PLAIN.items():
        if not re.fullmatch(pattern, first) or (plain := _whole(convert, text)) is None:
            continue
        if plain.dtype.is_numeric() and _would_merge(text, plain):
            return _Readings()
        if plain.dtype != pl.Float64 or not (separator or _all_match(text, MAY_BE_GROUPED)):
            return _Readings({"": plain})
        if options.decimal == ",":
            break
        if options.decimal or separator == "," or not _all_match(text, MAY_BE_GROUPED):
            return _Readings({".": plain})
        break
    if any(not _IN_VALUES.match(word) for word in re.findall(r"[A-Za-z]{3,}", first)):
        return _Readings()
    if re.match(r"[^\W\d]{1,2}[-_]?\d", first):  # an id
        return _Readings()
    opening = text.drop_nulls().head(_PROBE_ROWS)
    if not _all_match(opening, r"\d|[Ii]nf") or _all_match(opening, r"^\(|-$"):
        return _Readings()
    styles = number_styles(text.drop_nulls())
    if options.decimal:
        styles = {"": styles[options.decimal]}
    if (numbers := _in_styles(text, styles)).values:
        return numbers
    if options.dates and options.dates != STORED:
        return _in_styles(text, {"": DateStyle(options.dates)})
    return _in_styles(text, date_styles(text))


def _settled(
    text: pl.Series,
    readings: _Readings,
    shown: dict[str, str],
    separator: str | None,
    row_names: RowNames,
) -> tuple[pl.Series | None, str]:
    """The values and a note. `shown` names, for each convention, a column that must be in it."""
    if list(readings.values) == [","] and "." in shown and separator == ",":
        return (
            readings.values[","],
            (
                f"The commas in column {text.name!r} are read as decimal marks, though"
                f" {shown['.']!r} has points. If its cells are lists, use"
                f" {with_option('text', text.name)}."
            ),
        )
    if len(readings.values) < 2:
        return next(iter(readings.values.values()), None), ""
    supported = [key for key in readings.values if key in shown]
    is_plain = readings.option == "decimal" and text.str.contains(MAY_BE_GROUPED).all()
    if is_plain and (supported == ["."] or (not supported and separator != ";")):
        return readings.values["."], ""
    if len(supported) == 1:
        key = supported[0]
        reason = f"{shown[key]!r} has {_MEANINGS[key]}"
    elif key := readings.of_month_starts():
        reason = "every date is then the first of a month"
    else:
        return None, ""
    (other,) = readings.values.keys() - {key}
    row = (readings.values[key] != readings.values[other]).arg_true()[0]
    return (
        readings.values[key],
        (
            f"In column {text.name!r}, {text[row]!r} in {name_rows([row], row_names)} is read as "
            f"{readings.values[key][row]}, because {reason}. "
            f"If that is wrong, use {with_option(readings.option, other)}."
        ),
    )


def _values_text(column: pl.Series, options: ReadOptions) -> pl.Series:
    """The cells that would be values, were the column one of numbers or dates."""
    text = without_flags(column) if options.flags else column
    return without(text, (*MISSING_SPELLINGS, *options.missing_in(column.name)))


def _checked_dates(
    dates: pl.Series, text: pl.Series, contents: Contents, options: ReadOptions
) -> pl.Series | None:
    """None if they are in doubt. Dates that all start with their year can be in none."""
    if text.str.contains(r"^\d{4}").all():
        return dates
    in_order = unswapped(dates, text, contents, options)
    return None if in_order is None else with_century(in_order, text, contents, options)


def _serials_as_dates(numbers: pl.Series, contents: Contents) -> pl.Series:
    name = numbers.name
    if not names_a_date(name) or not (times := dates_of_serials(Column(numbers.to_numpy()), name)):
        return numbers
    dates = _narrowed(pl.Series(name, times.values))
    contents.add_note(
        name,
        f"Column {name!r} is read as a spreadsheet's serial dates, so that"
        f" {numbers.drop_nulls()[0]} is {dates.drop_nulls()[0]}. To keep the numbers, use"
        f" {with_option('dates', STORED)}.",
    )
    return dates


def type_columns(
    contents: Contents, options: ReadOptions, separator: str | None = None
) -> set[str]:
    """Convert the text columns, and give the spellings that the file uses for missing.

    Without a `separator` the format has its own numbers, so a point is a decimal point unless
    every cell of its column could have one for thousands.
    """
    cells = [c for c in contents.frame if c.dtype == pl.String and c.name not in options.text]
    n_jobs = None if contents.frame.height > 10 * _SHORT_ROWS else 1
    texts = list(map_ordered(lambda column: _values_text(column, options), cells, n_jobs))
    readings = list(map_ordered(lambda text: _readings(text, options, separator), texts, n_jobs))
    parsed = [name for name, kind in contents.frame.schema.items() if kind == pl.Float64]
    shown = {".": parsed[0]} if parsed and separator else {}
    shown |= {
        key: text.name
        for text, found in zip(texts, readings, strict=True)
        for key in found.values
        if len(found.values) == 1
    }
    typed, in_use = [], set[str]()
    for written, text, found in zip(cells, texts, readings, strict=True):
        column, note = _settled(text, found, shown, separator, contents.row_names)
        if note:
            contents.add_note(text.name, note)
        if column is not None and column.dtype.is_temporal():
            column = _checked_dates(column, text, contents, options)
        if column is None:
            continue
        if column.dtype.is_numeric() and options.dates != STORED:
            column = _serials_as_dates(column, contents)
        has_nan = column.dtype == pl.Float64 and math.isnan(column.sum())
        typed.append(column.fill_nan(None) if has_nan else column)
        if written.null_count() < text.null_count() < len(text):
            in_use |= spelt_in(written, (*MISSING_SPELLINGS, *(options.missing or ())))
    contents.frame = contents.frame.with_columns(typed)
    return in_use


def missing_among_labels(
    contents: Contents, labels: dict[str, pl.Series], in_use: set[str], options: ReadOptions
) -> set[str]:
    """A file that writes NA among its numbers means the same by it among its labels.

    Gives the spellings that were taken so.
    """
    taken = set[str]()
    for name, distinct in labels.items():
        found = spelt_in(distinct, MISSING_SPELLINGS)
        if options.keeps_every_label or not found:
            continue
        rest = without(distinct, MISSING_SPELLINGS).drop_nulls()
        are_values = rest.str.contains(r"^\W*\d[\d\W]*$").all()  # that a doubt has left as text
        if absent := list(found if are_values else found & in_use):
            contents.frame = contents.frame.with_columns(without(contents.frame[name], absent))
            taken.update(absent)
        if options.missing is None and (kept := sorted(found.difference(absent))):
            contents.notes[name] = (
                f"In column {name!r}, {abbreviate(kept)} is kept as a label, because no numeric "
                "column uses it for missing. To read it as missing, use "
                f"{with_option('missing', kept)}."
            )
    return taken
