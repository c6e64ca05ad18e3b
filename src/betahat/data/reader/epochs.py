"""Dates that Stata, SPSS and SAS store as counts, in the formats that pyreadstat leaves so."""

import datetime
import re

import polars as pl

_ORIGIN = datetime.datetime(1960, 1, 1)  # Stata's and SAS's
_SPSS_ORIGIN = datetime.datetime(1582, 10, 14)
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}
_STATA = re.compile(r"%-?(?:t([cCdwmqh])|d)")
_SPSS_DATE = re.compile(r"(MOYR|QYR|WKYR|[AEJS]?DATE)\d*$")
_SAS_DATE = re.compile(
    r"(MONYY|YYMON|YYQR?|YYMM(DD)?|MMYY|DDMMYY|MMDDYY|DATE|WORDDAT|WEEKDAT|JULIAN|YEAR|[BE]8601DA)"
    r"[A-Z]?\d*\.?$"
)


def _after(origin: datetime.datetime, counts: pl.Expr, milliseconds: int) -> pl.Expr:
    return origin + pl.duration(milliseconds=(counts * milliseconds).round().cast(pl.Int64))


def _stata(counts: pl.Expr, unit: str) -> pl.Expr:
    if unit in "cC":
        return _after(_ORIGIN, counts, 1)
    counts = counts.floor().cast(pl.Int64)
    if unit == "d":
        return _after(_ORIGIN, counts, 86_400_000).dt.date()
    if unit == "w":  # each year has 52, of which the first starts on 1 January
        return pl.date(_ORIGIN.year + counts // 52, 1, 1) + pl.duration(days=7 * (counts % 52))
    months = counts * _MONTHS_IN[unit]
    return pl.date(_ORIGIN.year + months // 12, months % 12 + 1, 1)


def as_dates(column: pl.Series, written: str, suffix: str) -> pl.Series:
    """By the format in which the column is `written`. A period is its first day."""
    if not column.dtype.is_numeric():
        return column
    counts = pl.first().cast(pl.Float64).fill_nan(None)
    if suffix == ".dta" and (found := _STATA.match(written)):
        dates = _stata(counts, found[1] or "d")
    elif suffix in (".sav", ".zsav", ".por") and _SPSS_DATE.match(written):
        dates = _after(_SPSS_ORIGIN, counts, 1_000).dt.date()
    elif suffix in (".sas7bdat", ".xpt") and _SAS_DATE.match(written):
        dates = _after(_ORIGIN, counts, 86_400_000).dt.date()
    else:
        return column
    return column.to_frame().select(dates.alias(column.name)).to_series()
