"""A result is the same in any zone, at either end of the period, in any order and any spelling."""

import numpy as np
import pandas as pd
import pytest
from support import close, column

import betahat as bh
from betahat.storage.archive import open_archive, write_archive

N = 72
ZONES = (None, "UTC", "Europe/Berlin", "America/Sao_Paulo", "Pacific/Auckland", "Asia/Kolkata")
PERIODS = {
    code: pd.period_range("2015-02-02", periods=N, freq=code) for code in ("Y", "Q", "M", "W", "D")
}
SPELLINGS = {
    "Y": [lambda p: p.year, lambda p: f"{p.year}-{(p.year + 1) % 100:02}", lambda p: f"FY{p.year}"],
    "Q": [
        lambda p: 10 * p.year + p.quarter,
        lambda p: p.year + p.quarter / 10,
        lambda p: p.year + (p.quarter - 1) / 4,
        lambda p: 100 * p.year + 3 * p.quarter,
        lambda p: f"{p.year}-{p.quarter}",
        lambda p: f"{p.quarter}Q{p.year % 100}",
        lambda p: f"Q{p.quarter} {p.year}",
    ],
    "M": [
        lambda p: 100 * p.year + p.month,
        lambda p: p.year + p.month / 100,
        lambda p: round(p.year + (p.month - 1) / 12, 2),
        lambda p: round(p.year + (p.start_time.day_of_year + 14) / 365, 4),
        lambda p: f"{p.year}.{p.month}",
        lambda p: p.strftime("%b-%y"),
        lambda p: p.strftime("%B %Y"),
        lambda p: f"{p.year}M{p.month:02}",
    ],
    "W": [
        lambda p: int(p.start_time.strftime("%G%V")),
        lambda p: p.start_time.strftime("%G-W%V"),
        lambda p: p.start_time.strftime("%G-%V"),
    ],
    "D": [lambda p: int(p.strftime("%Y%m%d")), lambda p: p.strftime("%Y-%m-%d")],
}


def stamped(periods, rng):
    """In a random zone, at the start, the end or the close of the last day."""
    last_day = periods.end_time.normalize()
    ends = last_day + pd.Timedelta("23:59:59")
    stamps = (periods.start_time, last_day, last_day + pd.Timedelta("16h"), ends)[rng.integers(4)]
    zone = ZONES[rng.integers(len(ZONES))]
    return stamps.tz_localize(zone, ambiguous=np.ones(N, bool), nonexistent="shift_forward")


def cases():
    for code, periods in PERIODS.items():
        yield pytest.param(code, periods, id=f"{code}-periods")
        for seed in range(4):
            times = stamped(periods, np.random.default_rng([seed, ord(code)]))
            yield pytest.param(code, times, id=f"{code}-stamps{seed}")
        for spell in SPELLINGS[code]:
            yield pytest.param(code, list(map(spell, periods)), id=f"{code}-{spell(periods[3])}")


@pytest.mark.parametrize(("code", "times"), list(cases()))
def test_results_do_not_depend_on_how_the_periods_are_written(code, times):
    rng = np.random.default_rng(0)
    x, market = rng.normal(size=(2, N))
    y = 0.5 * np.roll(x, 1) + market + rng.normal(size=N)
    data = pd.DataFrame({"date": times, "x": x, "y": y}).sample(frac=1, random_state=1)

    kept = np.setdiff1d(np.arange(1, N), [30, 31])  # a missing period takes the next lag with it
    lagged = bh.ols("y ~ lag(x)", data.drop(30))
    close(column(lagged), np.polyfit(x[kept - 1], y[kept], 1)[::-1])

    close(bh.adf("y", data, lags=1).statistic, bh.adf(y, lags=1).statistic)
    walk = bh.arima("y ~ 1", data, order=(0, 1, 0))
    close(walk.forecast(1)["prediction"], y[-1:])
    assert walk._settings.period == {"Q": 4, "M": 12, "D": 7}.get(code, 1)

    factors = pd.DataFrame({"M": market}, index=stamped(PERIODS[code], rng))[5:]
    joined = bh.factor_model("y ~ M", data, factors, check_units=False)
    close(joined.betas["M"], np.polyfit(market[5:], y[5:], 1)[:1])


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(
    ("frequency", "window", "rows"),
    [("D", "30D", 30), ("MS", "1Y", 12), ("BME", "1Y", 12), ("h", "1D", 24)],
)
def test_a_calendar_window_holds_the_same_rows_in_any_zone(zone, frequency, window, rows):
    times = pd.date_range("2021-03-26", periods=220, freq=frequency, tz=zone)
    data = pd.DataFrame({"t": times, "y": np.sin(np.arange(220.0) ** 2)})
    means = bh.rolling("y ~ 1", data, window=window, time="t").estimates["(Intercept)"]
    close(means, data.y.rolling(rows).mean(), atol=1e-12)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize(
    "frequency",
    ["h", "D", "B", "W-FRI", "13W-SAT", "MS", "ME", "BME", "BMS", "WOM-3FRI", "QE-NOV", "YE-JUN"],
)
def test_forecast_dates_go_on_as_the_calendar_does(tmp_path, zone, frequency):
    times = pd.date_range(
        "1980-03-21", periods=400 if frequency == "h" else 60, freq=frequency, tz=zone
    )
    series = pd.DataFrame({"y": np.sin(np.arange(46.0) ** 2)}, index=times[:46])
    model = bh.arima("y ~ 1", series[::-1], order=(1, 0, 0))
    model.save(tmp_path / "m.bh")
    for ahead in (
        model.forecast(times.size - 46),
        bh.load(tmp_path / "m.bh").forecast(times.size - 46),
    ):
        got = pd.DatetimeIndex(ahead["time"].to_list())
        assert list(got) == list(times[46:])
        assert str(got.tz) == str(zone)


def test_a_file_of_the_first_format_keeps_the_calendar_of_utc_and_its_intervals(tmp_path):
    months = pd.date_range("2015-01-01", periods=42, freq="MS", tz="Europe/Berlin")
    data = pd.DataFrame({"t": months, "x": np.arange(42.0), "y": np.sin(np.arange(42.0) ** 2)})
    bh.arima("y ~ x", data[:40], order=(0, 0, 0)).save(path := tmp_path / "m.bh")
    with open_archive(path) as archive:
        header, arrays = archive.header, archive.arrays()
    del header["model"]["zone"], header["model"]["posterior"]
    write_archive(path, header | {"version": 1}, arrays)

    ahead = bh.load(path).forecast(data=data)
    line, rss, *_ = np.polyfit(data.x[:40], data.y[:40], 1, full=True)
    close(ahead["prediction"], np.polyval(line, [40, 41]))
    close(ahead["high"] - ahead["prediction"], [1.959964 * np.sqrt(rss[0] / 40)] * 2, 1e-6)
    assert list(map(str, ahead["time"])) == ["2018-04-30", "2018-05-31"]
