"""Times that end in an offset from UTC. They keep both their instant and their local date."""

import polars as pl

OFFSET = r" ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
STAMP = rf"^\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?{OFFSET}"
_PROBE_ROWS = 50
# One for each rule of summer time in wide use, and for the offsets that are not whole hours.
_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "Europe/Moscow", "Europe/Istanbul"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Halifax", "America/St_Johns", "America/Mexico_City"),
    *("America/Sao_Paulo", "America/Santiago", "Asia/Kolkata", "Asia/Kathmandu", "Asia/Yangon"),
    *("Asia/Kabul", "Asia/Tehran", "Asia/Jerusalem", "Africa/Cairo", "Australia/Sydney"),
    *("Australia/Darwin", "Australia/Adelaide", "Pacific/Auckland"),
)


def _minutes(offset: str) -> int:
    digits = offset.replace(":", "")
    if not digits[1:].isdecimal():
        return 0
    minutes = 60 * int(digits[1:3]) + int(digits[3:] or 0)
    return -minutes if digits[0] == "-" else minutes


def parse_wall_times(text: pl.Series) -> pl.Series:
    """ISO dates and times as the local clock showed them, with null for any that is impossible."""
    local = text.str.replace(rf"(:\d\d(?:\.\d+)?){OFFSET}", "$1").str.replace("T", " ")
    for short, completed in ((r"^(.{7})$", "$1-01"), (r"^(.{10})$", "$1 00:00")):
        local = local.str.replace(short, completed)
    local = local.str.replace(r"^(.{16})$", "$1:00")
    return local.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)


def _zone_of(instants: pl.Series, wall: pl.Series, offsets: set[int]) -> str | None:
    """A zone whose clocks showed just these times."""
    if len(offsets) == 1 and (minutes := min(offsets)) % 60 == 0 and -720 <= minutes <= 840:
        return f"Etc/GMT{-minutes // 60:+d}" if minutes else "UTC"

    def fits(zone: str, step: int) -> bool:
        local = instants.gather_every(step).dt.convert_time_zone(zone).dt.replace_time_zone(None)
        return (local == wall.gather_every(step)).all()

    step = len(instants) // _PROBE_ROWS + 1
    return next((zone for zone in _ZONES if fits(zone, step) and fits(zone, 1)), None)


def parse_stamps(text: pl.Series) -> pl.Series | None:
    """None unless every cell is such a time.

    Where no one zone has the offsets, daily and coarser data keep their local times, and intraday
    data its instants.
    """
    if not text.str.contains(STAMP).all():
        return None
    wall, offsets = parse_wall_times(text), text.str.extract(OFFSET)
    if wall.null_count() > text.null_count():
        return None
    minutes = {offset: _minutes(offset) for offset in offsets.drop_nulls().unique()}
    ahead = offsets.replace_strict(minutes, return_dtype=pl.Int64) * 60_000_000
    instants = (wall - ahead.cast(pl.Duration("us"))).dt.replace_time_zone("UTC")
    if zone := _zone_of(instants, wall, set(minutes.values())):
        return instants.dt.convert_time_zone(zone)
    days = pl.DataFrame({"day": wall.dt.date(), "offset": offsets})
    return wall if days.n_unique() == text.n_unique() else instants
