import numpy as np
import pandas as pd
import pytest
from pandas.tseries import holiday
from support import close, wave

import betahat as bh


def rows_with_a_lag(days):
    return bh.ols("y ~ lag(y)", wave(len(days)).assign(day=days)).stats.nobs


def week(mask, start, periods):
    return pd.bdate_range(start, periods=periods, freq="C", weekmask=mask)


@pytest.mark.parametrize(
    "days",
    [
        pd.bdate_range("2020-01-06", periods=520).union([pd.Timestamp("2020-06-13")]),
        week("Sun Mon Tue Wed Thu", "2020-01-05", 300).delete([17, 90, 91]),
        week("1111110", "1950-01-02", 600).union(week("1111100", "1951-12-03", 600)),
        week("1111001", "2019-01-06", 500).union(week("1111100", "2020-12-07", 100)),
        week("1111100", "2019-01-07", 100).union(pd.date_range("2019-05-27", periods=600)),
        week("1010100", "2020-01-06", 90),
        week("1111001", "2020-01-05", 12),
        pd.bdate_range("2021-02-01", periods=300, tz="Europe/London"),
    ],
    ids=["stray", "Sunday", "six then five", "moved", "five then seven", "three", "short", "zoned"],
)
def test_the_trading_week_is_learned(days):
    assert rows_with_a_lag(days) == days.size - 1


def test_a_long_closure_is_a_holiday_only_if_it_comes_every_year():
    days = pd.bdate_range("2016-06-01", "2020-12-31")
    for start in ("2017-01-27", "2018-02-15", "2019-02-04", "2020-01-24", "2018-07-02"):
        days = days.difference(pd.bdate_range(start, periods=6))
    assert rows_with_a_lag(days) == days.size - 2


@pytest.mark.parametrize("share", [0.02, 0.2, 0.4])
def test_days_that_are_missing_at_random_stay_gaps(share):
    is_kept = np.random.default_rng(0).random(700) > share
    days = pd.date_range("2020-01-01", periods=700)[is_kept]
    assert rows_with_a_lag(days) == np.sum(is_kept[1:] & is_kept[:-1])


def test_stamps_fixed_in_another_zone_may_hop_across_midnight():
    days = pd.date_range("2021-01-01 23:00", periods=400, tz="UTC").tz_convert("Europe/London")
    assert rows_with_a_lag(days) == 399


@pytest.mark.parametrize("frequency", ["B", "D"])
def test_a_holiday_listed_without_a_value_is_as_no_row(tmp_path, frequency):
    data = wave(200)[["y"]].assign(DATE=pd.date_range("2022-01-03", periods=200, freq=frequency))
    data["y"] = data.y.mask(data.index.isin([10, 35, 74, 75]) | (data.DATE.dt.day_of_week > 4))
    data.to_csv(path := tmp_path / "listed.csv", index=False, na_rep=".")
    values = data.y.dropna().to_numpy()
    close(bh.adf("y", path).statistic, bh.adf(values).statistic)
    close(bh.arima("y ~ 1", path, order=(0, 1, 0)).stats.sigma2, np.mean(np.diff(values) ** 2))
    model = bh.ols("y ~ lag(y)", path)
    slope, intercept = np.polyfit(values[:-1], values[1:], 1)
    close(model.coefficients["estimate"], [intercept, slope])
    close(model.predict(data)[10:12], [intercept + slope * data.y[9]] * 2)


def test_a_missing_month_or_a_day_yet_to_come_is_no_holiday():
    months = wave(60).assign(t=pd.date_range("2020-01-01", periods=60, freq="MS"))
    with pytest.raises(bh.BetahatError, match="gap after 2020-10"):
        bh.adf("y", months.assign(y=months.y.mask(months.i == 10)))
    days = wave(60).assign(t=pd.bdate_range("2020-01-01", periods=60))
    ahead = bh.ols("y ~ lag(y)", days).predict(days.assign(y=days.y.mask(days.i >= 58)))
    assert list(np.isnan(ahead[-2:])) == [False, True]


class Exchange(holiday.AbstractHolidayCalendar):
    rules = (
        holiday.GoodFriday,
        holiday.USMemorialDay,
        holiday.USThanksgivingDay,
        holiday.Holiday("Christmas", month=12, day=25),
    )


def test_forecasts_skip_the_holidays_that_the_data_shows():
    days = pd.bdate_range("2014-01-01", "2021-12-31").difference(Exchange().holidays())
    past, future = days[days.year < 2020], days[days.year >= 2020]
    model = bh.arima("y ~ 1", wave(past.size).assign(day=past), order=(0, 0, 0))
    assert list(model.forecast(future.size)["time"]) == list(future)


def test_future_regressors_bring_their_own_holidays():
    data = wave(64).assign(day=pd.bdate_range("2020-01-06", periods=66).delete([60, 63]))
    model = bh.arima("y ~ x", data[:60], order=(0, 0, 0))
    ahead = model.forecast(data=data[::-1])
    assert list(ahead["time"]) == list(data.day[60:])
    close(ahead["prediction"], np.polyval(np.polyfit(data.x[:60], data.y[:60], 1), data.x[60:]))


def test_intraday_times_follow_elapsed_time_across_a_clock_change():
    hours = pd.date_range("2021-10-29", periods=100, freq="h", tz="Europe/Berlin")
    assert rows_with_a_lag(hours) == 99
    assert rows_with_a_lag(hours.delete(50)) == 97
