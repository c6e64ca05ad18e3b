"""Calendars and spellings beyond the usual, in shuffled rows, against a lag taken by position."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.data.sources import opening

N = 120
RNG = np.random.default_rng(0)
Y, SHUFFLE = RNG.normal(size=N).round(3), RNG.permutation(N)
SLOPE = np.polyfit(Y[:-1], Y[1:], 1)[0]
MONTHS = pd.date_range("2001-01-01", periods=N, freq="MS")
QUARTERS = pd.period_range("1991Q1", periods=N, freq="Q")
DAYS = pd.bdate_range("2019-01-02", periods=N)
HOURS = pd.date_range("2021-01-28", periods=N, freq="h")


def every(frequency, start="2019-01-01"):
    return pd.date_range(start, periods=N, freq=frequency)


CALENDARS = {
    "1st and 15th": every("SMS"),
    "15th and last": every("SME"),
    "1st and 16th": every("SMS-16"),
    "ten-daily": pd.DatetimeIndex(
        [day for day in pd.date_range("2019-01-01", periods=1300) if day.day in (1, 11, 21)][:N]
    ),
    "fortnights": every("2W"),
    "six hours on the wall": every("6h", "2021-03-20").tz_localize("Europe/Berlin"),
    "twelve hours on the wall": every("12h", "2021-10-20").tz_localize("America/New_York"),
    "six elapsed hours": pd.date_range("2021-03-20", periods=N, freq="6h", tz="Europe/Berlin"),
}


def lag_slope(data, **roles):
    return bh.ols("y ~ lag(y)", data, **roles).coefficients["estimate"].to_numpy()[1]


def shuffled(**columns):
    return pd.DataFrame({"y": Y, **columns}).iloc[SHUFFLE]


@pytest.mark.parametrize("name", CALENDARS)
def test_lags_and_forecasts_follow_the_calendar(name, tmp_path):
    times = CALENDARS[name]
    assert lag_slope(shuffled(when=times)) == pytest.approx(SLOPE)
    past = pd.DataFrame({"y": Y, "when": times})[:-20]
    bh.arima("y ~ 1", past, order=(1, 0, 0), period=1).save(tmp_path / "m.bh")
    forecast = bh.load(tmp_path / "m.bh").forecast(20)
    assert list(map(pd.Timestamp, forecast["time"])) == list(times[-20:])


def test_weekends_may_move_a_pay_day_and_a_missing_one_is_a_gap():
    paid = pd.DatetimeIndex([pd.offsets.BDay().rollback(day) for day in every("SME")])
    assert lag_slope(shuffled(when=paid)) == pytest.approx(SLOPE)
    kept = np.delete(np.arange(1, N), [49, 50])
    expected = np.polyfit(Y[kept - 1], Y[kept], 1)[0]
    assert lag_slope(shuffled(when=paid).drop(50)) == pytest.approx(expected)


def joined(returns_at, factors_at):
    returns = pd.DataFrame({"date": returns_at, "r": 0.02 * Y + 1e-6 * Y[SHUFFLE]})
    factors = pd.DataFrame({"date": factors_at, "M": 0.01 * Y})
    return bh.factor_model("r ~ M", returns, factors=factors)["r"].coefficients["estimate"][1]


def test_halves_of_months_meet_whichever_days_stamp_them():
    assert joined(every("SMS"), every("SME")) == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "Europe/Berlin", "America/New_York"])
def test_unix_times_of_local_month_starts_meet_their_months(zone):
    seconds = [int(month.timestamp()) for month in MONTHS.tz_localize(zone)]
    assert joined(seconds, MONTHS) == pytest.approx(2, abs=1e-3)


def test_midnight_in_a_zone_without_summer_time_is_doubted_in_utc():
    with pytest.warns(bh.BetahatWarning, match="stamped at 15 hours"):
        joined(MONTHS.tz_localize("Asia/Tokyo").tz_convert("UTC"), MONTHS)


SPELLINGS = {
    "month.year": MONTHS.strftime("%m.%Y").astype(float),
    "hours": HOURS.strftime("%Y%m%d%H").astype(int),
    "minutes": HOURS.strftime("%Y%m%d%H%M").astype(int),
    "unix": [int(day.timestamp()) for day in DAYS],
    "milliseconds": [1000 * int(hour.timestamp()) for hour in HOURS],
    "serials": (DAYS - pd.Timestamp("1899-12-30")).days,
    "roman": [f"{q.year}:{['I', 'II', 'III', 'IV'][q.quarter - 1]}" for q in QUARTERS],
    "chinese": [f"{month.year}年{month.month}月" for month in MONTHS],
    **{form: QUARTERS.strftime(form) for form in ("%Y-T%q", "Qtr %q %Y", "%q. Quartal %Y")},
    **{form: DAYS.strftime(form) for form in ("%d/%m/%Y", "%A, %B %d, %Y", "%Y-%b-%d")},
    "weeks": every("W-MON").strftime("Week %V %G"),
    "firsts of months": MONTHS.strftime("%m/%d/%Y"),
}


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_gives_the_same_lags_in_a_frame_and_a_file(name, tmp_path):
    data = shuffled(date=SPELLINGS[name])
    data.to_csv(tmp_path / "t.csv", index=False)
    assert lag_slope(data) == pytest.approx(SLOPE)
    assert lag_slope(tmp_path / "t.csv", time="date") == pytest.approx(SLOPE)


@pytest.mark.parametrize(
    "columns",
    [
        {"year": MONTHS.year, "month": MONTHS.month},
        {"Year": MONTHS.year, "Month": MONTHS.strftime("%b")},
        {"year": MONTHS.year, "period": MONTHS.strftime("M%m")},
        {"year": QUARTERS.year, "quarter": QUARTERS.quarter},
        {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
    ],
)
def test_a_year_and_its_part_are_the_time(columns, tmp_path, monkeypatch):
    data = shuffled(**columns)
    assert lag_slope(data) == pytest.approx(SLOPE)
    assert lag_slope(data, time="+".join(columns)) == pytest.approx(SLOPE)
    model = bh.ols("y ~ lag(y)", data)
    model.save(tmp_path / "m.bh")
    expected = np.append(np.nan, np.polyval(np.polyfit(Y[:-1], Y[1:], 1), Y[:-1]))[SHUFFLE]
    with pytest.warns(bh.BetahatWarning):  # the first period has no lag
        np.testing.assert_allclose(bh.load(tmp_path / "m.bh").predict(data), expected)
    monkeypatch.setattr(opening, "LARGE_FILE", 0)
    pl.from_pandas(data).write_parquet(tmp_path / "t.parquet")
    assert lag_slope(tmp_path / "t.parquet") == pytest.approx(SLOPE)


def test_months_of_a_fiscal_year_keep_the_order_of_their_rows():
    data = pd.DataFrame({"y": Y, "year": MONTHS.year + (MONTHS.month > 6), "month": MONTHS.month})
    assert bh.adf("y", data).statistic == bh.adf(Y).statistic


@pytest.mark.parametrize("name", ["Monat", "period"])
def test_times_in_an_unknown_spelling_are_not_replaced_by_the_order_of_the_rows(name):
    labels = [label.replace("Oct", "Okt") for label in MONTHS.strftime("%b %Y")]
    with pytest.raises(bh.BetahatError, match=f"'{name}' has labels such as 'Okt 2001'"):
        bh.adf("y", pd.DataFrame({"y": Y, name: labels})[::-1])


def test_ids_with_a_year_in_them_are_no_time():
    invoices = [f"INV-2024-{count:04}" for count in SHUFFLE]
    studies = [f"{chr(65 + count % 26)}{chr(97 + count // 26)}son 1990" for count in SHUFFLE]
    data = pd.DataFrame({"y": Y, "invoice": invoices, "study": studies})
    assert bh.adf("y", data).statistic == bh.adf(Y).statistic
