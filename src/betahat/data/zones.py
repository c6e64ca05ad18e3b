"""Time zones by name: "Europe/Berlin", a fixed offset such as "+05:30", or "" for none."""

import datetime
import re
import zoneinfo

import numpy as np

from betahat.core.arrays import Array
from betahat.data.forks import require_polars_threads

_OFFSET = re.compile(r"[+-]\d\d:\d\d")
_NO_TIME = np.timedelta64(0, "m")


def zone_name(zone: datetime.tzinfo | None) -> str:
    """zoneinfo, pytz and dateutil each keep the name in a place of their own."""
    if zone is None:
        return ""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is not None:
        return offset_name(offset)
    name = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    return name if name in zoneinfo.available_timezones() else "UTC"


def offset_name(offset: datetime.timedelta) -> str:
    return str(datetime.timezone(offset)).removeprefix("UTC") or "UTC"


def zone_info(zone: str) -> datetime.tzinfo:
    if _OFFSET.fullmatch(zone):
        return datetime.timezone(_fixed_offset(zone).astype(datetime.timedelta))
    return zoneinfo.ZoneInfo(zone)


def polars_zone(zone: str) -> str:
    """polars knows fixed offsets only by name, and so only those of whole hours."""
    if not _OFFSET.fullmatch(zone):
        return zone
    return f"Etc/GMT{-int(zone[:3]):+d}" if zone.endswith(":00") else "UTC"


def _fixed_offset(zone: str) -> np.timedelta64:
    if not _OFFSET.fullmatch(zone):
        return _NO_TIME
    minutes = np.timedelta64(60 * int(zone[1:3]) + int(zone[4:]), "m")
    return -minutes if zone[0] == "-" else minutes


def _is_fixed(zone: str) -> bool:
    return zone in ("", "UTC") or bool(_OFFSET.fullmatch(zone))


def wall_times(instants: Array, zone: str) -> Array:
    """What the clocks of `zone` show at these times of UTC."""
    if _is_fixed(zone):
        offset = _fixed_offset(zone)
        return instants + offset if offset else instants
    import polars as pl

    require_polars_threads("A time zone")
    local = pl.Series(instants.astype("datetime64[us]")).dt.convert_time_zone(zone)
    return local.dt.replace_time_zone(None).to_numpy()


def instants_of(wall: Array, zone: str) -> Array:
    """The reverse. A time that occurs twice is the first; one that the clocks skip moves on."""
    if _is_fixed(zone):
        offset = _fixed_offset(zone)
        return wall - offset if offset else wall
    import polars as pl

    require_polars_threads("A time zone")
    wall = wall.astype("datetime64[us]")
    local = pl.Series(wall).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    instants = local.to_numpy()
    day_before = wall - np.timedelta64(1, "D")
    offset_before = wall_times(day_before, zone) - day_before
    return np.where(np.isnat(instants), wall - offset_before, instants)
