import numpy as np
import pandas as pd
import pytest
from support import close, column, wave

import betahat as bh

MONTHS = pd.date_range("2015-01-01", periods=60, freq="MS")
DATA = wave(60)[["x", "y"]]


@pytest.mark.parametrize(
    "dated",
    [
        DATA.assign(when=MONTHS),
        DATA.set_axis(MONTHS),
        DATA.set_axis(MONTHS.to_period("M").rename("month")),
        DATA.set_axis(MONTHS.strftime("%Y-%m-%d").rename("when")),
        DATA.set_axis(MONTHS).assign(revised=MONTHS[::-1]),
        DATA.assign(when=MONTHS, same=MONTHS.strftime("%Y%m").astype(int), saved=MONTHS[0]),
        DATA.assign(year=np.arange(1950, 2010)),
    ],
    ids=["column", "index", "periods", "text index", "index first", "twice", "years"],
)
def test_newest_first_rows_follow_the_tables_time(dated):
    data, values = dated[::-1], DATA.y.to_numpy()
    close(bh.arima("y ~ 1", data, order=(0, 1, 0)).forecast(1)["prediction"], values[-1:])
    for test in (bh.adf, bh.phillips_perron):
        close(test("y", data).statistic, test(values).statistic)
    close(bh.stationarity(data)["y"].values, values)
    close(column(bh.ols("y ~ lag(x)", data)), np.polyfit(DATA.x[:-1], values[1:], 1)[::-1])
    close(bh.acf("y", data.sample(frac=1, random_state=0)).acf, bh.acf(values).acf)


def test_a_series_follows_its_index():
    for index in (MONTHS, MONTHS.to_period("M"), pd.Index(range(1950, 2010), name="year")):
        close(bh.adf(DATA.y.set_axis(index)[::-1]).statistic, bh.adf(DATA.y.to_numpy()).statistic)


def test_a_fit_without_lags_needs_no_order():
    close(
        column(bh.ols("y ~ x", DATA.assign(when=MONTHS)), "std_error"),
        column(bh.ols("y ~ x", DATA, errors="classical"), "std_error"),
    )


def test_index_levels_fill_the_roles():
    data = DATA.assign(firm=np.repeat(list("abcd"), 15), month=np.tile(MONTHS[:15], 4))
    expected = bh.ols("y ~ lag(x)", data, time="month", unit="firm")
    model = bh.ols("y ~ lag(x)", indexed := data.set_index(["firm", "month"])[::-1], unit="firm")
    close(column(model, "std_error"), column(expected, "std_error"))
    close(model.predict(indexed)[::-1], expected.predict(data))


def test_the_command_finds_the_time(run):
    DATA.assign(when=MONTHS)[::-1].to_csv("newest.csv", index=False)
    assert run("forecast", "newest.csv", "y", "--order", "0,1,0", "-o", "ahead.csv")[0] == 0
    first = pd.read_csv("ahead.csv").iloc[0]
    assert first.time == "2020-01-01"
    close(first.prediction, DATA.y.iloc[-1])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"ordered": MONTHS, "shipped": MONTHS[::-1]}, "several date columns"),
        ({"year": MONTHS.year[::-1]}, "run back in time"),
        ({"date": MONTHS[::-1].strftime("05/%m/%Y")}, "date"),
        ({"when": MONTHS[:30].repeat(2)}, "repeats.*Keep one row per time"),
    ],
)
def test_a_time_in_doubt_is_refused(columns, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.arima("y ~ 1", DATA.assign(**columns))


def test_measurements_and_ids_are_not_taken_for_a_time():
    rng = np.random.default_rng(0)
    data = DATA.assign(
        time=rng.permutation(120)[:60],
        price=rng.uniform(1900, 2000, 60).round(2),
        code=rng.permutation(60) + 20191,
    )
    close(bh.adf("y", data).statistic, bh.adf(DATA.y.to_numpy()).statistic)


@pytest.mark.parametrize("first", [0, 1990, 20191, 201_901, 1_700_000_000])
def test_plain_counts_stay_numbers(first):
    model = bh.arima("y ~ 1", DATA.assign(n=first + np.arange(60)), order=(0, 0, 0), time="n")
    assert list(model.forecast(2)["time"]) == [first + 60, first + 61]


@pytest.mark.parametrize(
    "times",
    [
        [100 * year + week for year in (2019, 2020, 2021) for week in range(1, 53)],
        [
            100 * year + week
            for year in (2013, 2014, 2015)
            for week in range(1, 53 + (year == 2014))
        ],
        [10 * year + half for year in range(2000, 2020) for half in (1, 2)],
        list(pd.date_range("1995-01-01", periods=120, freq="MS").strftime("%b-%y")),
        [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2012)],
        pd.date_range("2019-11-01", periods=90).strftime("%Y%j").astype(int),
        pd.bdate_range("1985-11-01", periods=90).strftime("%y%m%d").astype(int),
        [
            np.datetime64(f"{year}-01-01") + 7 * week
            for year in range(2010, 2020)
            for week in range(52)
        ],
    ],
    ids=[
        "52 weeks",
        "epidemic weeks",
        "halves",
        "century",
        "seasons",
        "days of the year",
        "short",
        "Stata",
    ],
)
def test_no_row_is_lost_at_the_end_of_a_year(times):
    data = wave(len(times)).assign(when=times)
    model = bh.ols("y ~ lag(x)", data[::-1], time="when")
    slope, intercept = np.polyfit(data.x[:-1], data.y[1:], 1)
    close(column(model), [intercept, slope])
    # Two rows could not show how they are spelt.
    close(model.predict(data[-2:])[1], intercept + slope * data.x.iloc[-2])


def test_times_too_close_to_count_are_explained():
    data = DATA.assign(when=pd.date_range("2021-01-01", periods=60, freq="100ns"))
    with pytest.raises(bh.BetahatError, match="microsecond"):
        bh.ols("y ~ lag(x)", data)


def test_days_of_a_month_are_not_read_as_years():
    data = DATA.assign(when=pd.date_range("2021-01-01", periods=60).strftime("%b-%d"))
    with pytest.raises(bh.BetahatError, match="order is unknown"):
        bh.ols("y ~ lag(x)", data, time="when")


def test_factors_are_found_under_an_unnamed_date_column(tmp_path):
    days = pd.bdate_range("2022-01-03", periods=60)
    factors = pd.DataFrame({"M": DATA.x.to_numpy()}, index=days.strftime("%Y%m%d"))
    factors.to_csv(path := tmp_path / "factors.csv")
    model = bh.factor_model("y ~ .", DATA[["y"]].set_axis(days), path, check_units=False)
    close(model.betas["M"], np.polyfit(DATA.x, DATA.y, 1)[:1])


def test_hours_with_and_without_a_zone_are_not_joined():
    hours = pd.date_range("2022-01-03", periods=60, freq="h")
    returns = DATA[["y"]].set_axis(hours.tz_localize("Asia/Tokyo"))
    with pytest.raises(bh.BetahatError, match="have a zone"):
        bh.factor_model("y ~ x", returns, DATA[["x"]].set_axis(hours), check_units=False)


def test_midnights_of_another_zone_are_joined_with_a_doubt():
    returns = DATA[["y"]].set_axis(MONTHS.tz_localize("Europe/Berlin").tz_convert("UTC"))
    with pytest.warns(bh.BetahatWarning, match="another zone"):
        bh.factor_model("y ~ x", returns, DATA[["x"]].set_axis(MONTHS), check_units=False)
