"""Dates as people write them. An order of day, month and year applies to any block of a column."""

from dataclasses import dataclass

import polars as pl

from betahat.data.text.months import MONTH_NAME, MONTHS, WEEKDAYS

_NAMED = rf"{MONTH_NAME}\.?"
_WEEKDAY = rf"^({'|'.join(WEEKDAYS)})[a-z]*\.?,? "
_CLOCK = r"(?:[t ]\s*(?<h>\d\d?):(?<min>\d\d)(?::(?<s>\d\d(?:\.\d+)?))?\s?(?<half>[ap]m)?)?"
_YEAR = r"(?<y>\d{4}|\d\d)"
_UNAMBIGUOUS = (
    r"(?<y>\d{4})[-/.](?<m>\d\d?)[-/.](?<d>\d\d?)",
    rf"(?<d>\d\d?)\.?[- /]?(?<m>{_NAMED})[- /]?{_YEAR}",
    rf"(?<m>{_NAMED})[- /](?<d>\d\d?),?[- /](?<y>\d{{4}})",
    rf"(?<y>\d{{4}})[- /](?<m>{_NAMED})[- /](?<d>\d\d?)",
    r"(?<y>\d{4})[年년] ?(?<m>\d\d?)[月월] ?(?<d>\d\d?)[日일]",
)
_BY_ORDER = {
    "dmy": rf"(?<d>\d\d?)[-/.](?<m>\d\d?)[-/.]{_YEAR}",
    "mdy": rf"(?<m>\d\d?)[-/.](?<d>\d\d?)[-/.]{_YEAR}",
    "ymd": r"(?<y>\d\d)[-/.](?<m>\d\d?)[-/.](?<d>\d\d?)",
}
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"  # 1.2.10
FIRST_YEAR = 1950  # of the century in which years of two digits lie


@dataclass(frozen=True)
class DateStyle:
    order: str

    def parse(self, text: pl.Series) -> pl.Series:
        """Times, with null for each cell that is not a date in this order."""
        distinct = text.drop_nulls().unique()
        lowered = distinct.str.to_lowercase().str.replace(_VERSION, "").str.replace(_WEEKDAY, "")
        times = pl.repeat(None, len(distinct), dtype=pl.Datetime("us"), eager=True)
        for form in (*_UNAMBIGUOUS, _BY_ORDER[self.order]):
            if lowered.str.contains(pattern := f"^{form}{_CLOCK}$").any():
                parts = lowered.str.extract_groups(pattern).struct.unnest()
                times = times.fill_null(parts.select(_time_of_parts()).to_series())
        return text.replace_strict(distinct, times, default=None, return_dtype=times.dtype)


def date_styles(text: pl.Series) -> dict[str, DateStyle]:
    """Year first is left out: few write 24/03/31, and it would make most short dates ambiguous."""
    return {order: DateStyle(order) for order in ("dmy", "mdy")}


def only_reading(text: pl.Series) -> pl.Series | None:
    """The times, if all the cells are dates with years in full, and can be read in only one way."""
    if not text.str.contains(r"\d{4}").all():
        return None
    readings = (style.parse(text) for style in date_styles(text).values())
    whole = [times for times in readings if times.null_count() == text.null_count()]
    if whole and not whole[0].equals(whole[-1]):
        whole = list(filter(are_month_starts, whole))
    return whole[0] if whole else None


def are_month_starts(times: pl.Series) -> bool:
    """Over several years, which in the other order would each have only January's first days."""
    days = times.drop_nulls()
    is_varied = days.dt.year().n_unique() > 1 and days.dt.month().n_unique() > 2
    return is_varied and (days.dt.day() == 1).all()


def _time_of_parts() -> pl.Expr:
    year, hour = pl.col("y").cast(pl.Int32, strict=False), pl.col("h").cast(pl.Int32, strict=False)
    year = pl.when(year < 100).then((year - FIRST_YEAR) % 100 + FIRST_YEAR).otherwise(year)
    month = pl.col("m").str.head(3).replace(list(MONTHS), [str(m + 1) for m in range(12)])
    half = pl.col("half")
    hour = (
        pl.when(half.is_null())
        .then(hour)
        .otherwise(hour % 12 + pl.when(half == "pm").then(12).otherwise(0))
    )
    clock = hour.fill_null(0), pl.col("min").fill_null("00"), pl.col("s").fill_null("00")
    stamp = pl.format("{}-{}-{} {}:{}:{}", year, month, pl.col("d"), *clock)
    return stamp.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
