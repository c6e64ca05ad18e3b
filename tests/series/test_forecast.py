import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh
from betahat.series.forecasting import job

RNG, MONTHS = np.random.default_rng(4), np.arange(132)
TRUTH = (100 + MONTHS) * (1 + 0.3 * np.sin(MONTHS * np.pi / 6))
SALES = TRUTH * (1 + RNG.normal(0, 0.02, 132))
X = RNG.normal(size=132)


def dated(values, freq="MS", **columns):
    dates = pd.date_range("2010-01-04", periods=len(values), freq=freq)
    return pd.DataFrame({"date": dates, "y": values, **columns})


@pytest.mark.parametrize("outcome", ["y", "log(y)", "sqrt(y)"])
def test_a_season_and_a_trend_are_forecast_in_the_original_units(outcome):
    result = bh.forecast(f"{outcome} ~ 1", dated(SALES[:120]), steps=12)
    table = result.table
    close(table.prediction, TRUTH[120:], 0.05)
    assert ((table.low < TRUTH[120:]) & (TRUTH[120:] < table.high)).all()
    assert table.time[0] == pd.Timestamp("2020-02-01")
    assert "no change" not in result.weights
    close(sum(result.weights.values()), 1)


def test_the_evidence_is_out_of_sample():
    evidence = bh.forecast("y ~ 1", dated(SALES), steps=12).evidence.set_index("method")
    origins = np.linspace(132 - 24, 132 - 3, 6).astype(int)
    for method, lag in (("no change", 1), ("last season", 12)):
        misses = [
            SALES[step] - SALES[origin - lag + (step - origin) % lag]
            for origin in origins
            for step in range(origin, min(origin + 12, 132))
        ]
        close(evidence.mae[method], np.abs(misses).mean())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pattern", [np.full(52, 4.0), np.arange(52.0), np.resize([1.0, 5, 2], 52)])
def test_an_exact_pattern_is_continued(pattern):
    close(bh.forecast("y ~ 1", {"y": pattern[:48]}, steps=4).table["high"], pattern[48:], 1e-6)


@pytest.mark.parametrize(("freq", "period", "count"), [("7D", 52.18, 260), ("D", 365.25, 1100)])
def test_a_long_season_is_found_from_the_dates(freq, period, count):
    steps = int(period / 2)
    truth = 50 + 10 * np.sin(2 * np.pi * np.arange(count + steps) / period) ** 3
    noisy = truth[:count] + np.random.default_rng(0).normal(size=count)
    result = bh.forecast("y ~ 1", dated(noisy, freq), steps=steps)
    close(result.periods[-1], period, 1e-4)
    assert np.abs(result.table.prediction - truth[count:]).mean() < 0.6


def test_a_series_that_was_never_negative_is_not_forecast_to_be():
    falling = np.linspace(100, 2, 50) + np.random.default_rng(0).random(50)
    assert bh.forecast("y ~ 1", {"y": falling}).table["low"].min() == 0
    assert bh.forecast("y ~ 1", {"y": falling - 10}).table["prediction"][-1] < -25


@pytest.mark.parametrize("call", [bh.forecast, bh.arima])
def test_known_lags_need_no_future_table(call):
    data = dated(3 * np.roll(X, 2) + np.random.default_rng(0).normal(0, 0.05, 132), x=X)
    model = call("y ~ lag(x, 2)", data, period=1)
    close(model.forecast().prediction, 3 * X[-2:], atol=0.1)
    with pytest.raises(bh.BetahatError, match="known for only 2 periods"):
        model.forecast(3)
    later = pd.DataFrame({"date": pd.date_range("2021-02-01", periods=3, freq="MS"), "x": 1.0})
    close(model.forecast(data=later).prediction, [*3 * X[-2:], 3], atol=0.1)


def test_future_regressors_come_from_a_table_or_from_the_last_rows():
    data = dated(TRUTH + 20 * X + np.random.default_rng(0).normal(size=132), x=X)
    given = bh.forecast("y ~ x", data[:126], future=data[126:][["date", "x"]]).table
    close(given.prediction, data.y[126:], 0.04)
    own = bh.forecast("y ~ x", data.assign(y=data.y[:126])).table
    pd.testing.assert_frame_equal(own, given)
    with pytest.raises(bh.BetahatError, match=r"future values of x. Pass them as future="):
        bh.forecast("y ~ x", data)


def test_terms_of_the_calendar_work_out_their_own_future():
    truth = MONTHS + 9 * np.sin(MONTHS * np.pi / 6)
    data = dated((truth + X / 2)[:120])
    for table in (data, data[["y"]]):
        ahead = bh.forecast("y ~ trend() + fourier(12, 1)", table).table
        close(ahead.prediction, truth[120:], atol=1)


def test_the_whole_procedure_can_be_evaluated():
    scores = bh.forecast("y ~ 1", dated(SALES)).evaluate(2, origins=3)
    assert (scores.ratio < 0.6).all()


def panel():
    series = {
        "long": dated(SALES[:60]),
        "other": dated(-SALES[20:60]),
        "short": dated(SALES[:4]),
        "constant": dated(np.full(30, 2.0)),
        "single": dated(SALES[:1]),
        "empty": dated(np.full(30, np.nan)),
        "repeated": pd.concat([dated(SALES[:20])] * 2),
    }
    frame = pd.concat(part.assign(shop=name) for name, part in series.items())
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def by_shop(data, **options):
    with pytest.warns(bh.BetahatWarning, match="3 of the 7 series"):
        return bh.forecast("y ~ 1", data, by="shop", steps=3, **options)


def test_a_bad_series_is_reported_and_the_rest_are_forecast_as_if_alone():
    result = by_shop(panel())
    alone = bh.forecast("y ~ 1", dated(-SALES[20:60]), steps=3).table
    table = result.table
    pd.testing.assert_frame_equal(result["other"].table, alone)
    close(table[table.shop == "other"].prediction, alone.prediction, 0)
    assert dict(zip(result.problems.shop, result.problems.has_forecast, strict=True)) == {
        "constant": True,
        "empty": False,
        "repeated": False,
        "short": True,
        "single": False,
    }
    with pytest.raises(bh.BetahatError, match="repeats in"):
        result["repeated"]


def test_processes_and_dask_change_no_digit(monkeypatch):
    expected = by_shop(panel(), n_jobs=1).table
    pd.testing.assert_frame_equal(by_shop(dd.from_pandas(panel(), 3)).table, expected, rtol=0)
    monkeypatch.setattr(job, "_SERIES_WORTH_PROCESSES", 2)
    pd.testing.assert_frame_equal(by_shop(panel()).table, expected, rtol=0)


def test_a_fault_that_all_the_series_share_is_an_error():
    with pytest.raises(bh.BetahatError, match="No series could be forecast"):
        bh.forecast("y ~ 1", panel().assign(y=np.nan), by="shop")
    with pytest.raises(bh.BetahatError, match="Did you mean 'shop'"):
        bh.forecast("y ~ 1", panel(), by="shops")


@pytest.mark.filterwarnings("default::betahat.BetahatWarning")
def test_the_command_weighs_methods_unless_told_an_order(run):
    dated(SALES[:48], x=X[:48]).to_csv("sales.csv", index=False)
    status, output, _ = run("forecast", "sales.csv", "y", "--json", "--save", "m.bh", "-o", "f.csv")
    printed = [row["prediction"] for row in json.loads(output)["forecast"]]
    assert status == 0
    close(bh.read("f.csv")["prediction"], printed)
    close(bh.load("m.bh").forecast(30)["prediction"][:12], printed)
    assert run("forecast", "sales.csv", "y", "--order", "0,1,1")[1].startswith("ARIMA(0,1,1)")
    assert run("forecast", "sales.csv", "y ~ lag(x)")[1].startswith("ARIMA")
    panel().to_csv("shops.csv", index=False)
    status, _, remarks = run("forecast", "shops.csv", "y", "--by", "shop", "-o", "all.csv")
    assert (status, "3 of the 7 series" in remarks) == (0, True)
    assert bh.read("all.csv").height == 4 * 12


@pytest.mark.parametrize(
    ("outcome", "plain"), [("log(y + 1)", "log1p(y)"), ("I(100 * log(2 * y) - 3)", "log(y)")]
)
def test_constants_about_a_log_are_undone_with_it(outcome, plain):
    data = dated(5 + X[:40])
    found, expected = (bh.forecast(f"{each} ~ 1", data, steps=2).table for each in (outcome, plain))
    close(found.prediction, expected.prediction, 0.02)


def test_counts_under_a_shifted_log_get_no_negative_bound():
    counts = dated(np.random.default_rng(0).poisson(0.5, 40))
    assert bh.forecast("log(y + 0.1) ~ 1", counts, steps=2).table.low.min() == 0


@pytest.mark.parametrize(("right", "stop"), [("1", "2021-12-29"), ("weekday(date)", "2021-11-08")])
def test_a_weekly_season_keeps_its_step_across_holidays(right, stop, tmp_path):
    days = pd.bdate_range("2019-01-02", "2021-12-29")
    days = days[~days.strftime("%m-%d").isin(["01-01", "07-04", "11-11", "12-24"])]
    days = days.delete([-12, -40, -75])
    noise = np.random.default_rng(1).normal(size=days.size)
    data = pd.DataFrame({"date": days, "y": 100 + 10 * (days.day_of_week == 0) + noise})
    result = bh.forecast(f"y ~ {right}", data[data.date <= stop], steps=7)
    table = result.table
    assert pd.Timestamp("2021-11-11") not in list(table.time)
    close(table.prediction, 100 + 10 * (table.time.dt.day_of_week == 0), 0.01)
    assert table.std_error.max() < 1.4
    result.save(tmp_path / "days.bh")
    close(bh.load(tmp_path / "days.bh").forecast(7)["prediction"], table.prediction)
    assert result.evaluate(origins=1).rmse[0] < 3


def test_many_series_give_another_horizon():
    data = pd.concat([dated(X[:12], shop="a"), dated(X[12:24], shop="b")])
    result = bh.forecast("y ~ 1", data, by="shop", steps=1)
    close(result.forecast(3, level=0.8).low[3:], result["b"].forecast(3, level=0.8).low)
