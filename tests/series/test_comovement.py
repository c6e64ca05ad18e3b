import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import coint

import betahat as bh


def walks(count, length=300, seed=0):
    steps = np.random.default_rng(seed).normal(size=(length, count))
    dates = pd.date_range("2000-01-01", periods=length, freq="MS")
    return pd.DataFrame(100 + steps.cumsum(axis=0)).add_prefix("s").assign(date=dates)


def pair(length=300, persistence=0.7, seed=1):
    data = walks(1, length, seed).rename(columns={"s0": "x"})
    noise = np.random.default_rng(seed + 100).normal(size=length)
    return data.assign(y=5 + 2 * data.x + lfilter([1], [1, -persistence], noise))


def test_the_spread_and_its_correction_agree_with_statsmodels_in_any_row_order():
    data = pair()
    shuffled = data.sample(frac=1, random_state=0)
    result = bh.cointegration("y ~ x", shuffled, lags=1)
    static = smf.ols("y ~ x", data).fit()
    assert (result.statistic, result.p_value) == pytest.approx(
        coint(data.y, data.x, maxlag=1, autolag=None)[:2]
    )
    assert result.hedge_ratio == pytest.approx(static.params["x"])
    assert result.spread == pytest.approx(static.resid[shuffled.index].to_numpy())
    assert list(result.table.date) == list(shuffled.date)
    changes = data[["y", "x"]].diff().assign(spread=static.resid)
    peer = smf.ols("y ~ spread.shift() + y.shift() + x.shift()", changes).fit()
    assert list(result.error_correction.coefficients.estimate) == pytest.approx(list(peer.params))


def test_the_half_life_is_that_of_the_process():
    result = bh.cointegration("y ~ x", pair(3_000, 0.9))
    assert result.half_life == pytest.approx(np.log(0.5) / np.log(0.9), rel=0.2)
    slope = result.coefficients.iloc[0]
    assert slope.ci_low < 2 < slope.ci_high


@pytest.mark.simulation
def test_unrelated_walks_are_seldom_cointegrated_and_then_get_no_interval():
    results = [bh.cointegration("s0 ~ s1", walks(2, 80, seed)) for seed in range(150)]
    assert np.mean([result.is_cointegrated for result in results]) < 0.09
    unrelated = next(result for result in results if not result.is_cointegrated)
    assert unrelated.coefficients.ci_low.isna().all()
    assert "No evidence" in str(unrelated)


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        ("diff(y) ~ diff(x)", "stationary already"),
        ("y ~ x + I(2 * x)", "repeats the others"),
        ("y ~ 1", "must relate"),
        ("y ~ x + (x > 100)", "must relate"),
    ],
)
def test_what_cannot_be_tested_is_refused(formula, cure):
    with pytest.raises(bh.BetahatError, match=cure):
        bh.cointegration(formula, pair())


def test_a_scan_finds_the_one_pair_though_histories_differ():
    data = walks(8).assign(**pair()[["y", "x"]], noise=np.random.default_rng(5).normal(size=300))
    data.loc[:49, "y"], data.loc[280:, "x"], data.loc[100, "s3"] = np.nan, np.nan, np.nan
    scan = bh.cointegration(". ~ .", data.iloc[::-1])
    assert [set(found) for found in scan.pairs] == [{"x", "y"}]
    assert (scan.skipped.keys(), scan.n_tests, len(scan.table)) == ({"s3", "noise"}, 72, 36)
    best, both = scan.table.iloc[0], data.dropna(subset=["x", "y"])
    assert best.nobs == 230
    assert best.hedge_ratio == pytest.approx(np.polyfit(both[best.x], both[best.y], 1)[0])


def test_a_scan_against_one_series_corrects_by_holms_method():
    table = bh.cointegration("log(.) ~ log(s0)", walks(6).assign(s0=pair().x, y=pair().y)).table
    assert table.y[0] == "log(y)"
    assert list(table.p_holm) == pytest.approx(multipletests(table.p_value, method="holm")[1])


def test_granger_finds_the_direction_and_the_delay():
    x, noise = np.random.default_rng(2).normal(size=(2, 400))
    data = {"x": x[3:], "y": 0.5 * x[:-3] + noise[3:], "echo": x[3:] + 0.3 * noise[::-1][3:]}
    forward = bh.granger("y ~ x", data)
    assert (forward.lags, forward.extra_lags) == (3, 0)
    assert forward.p_value < 1e-6
    assert bh.granger("x ~ y", data).p_value > 0.05
    assert bh.granger("y ~ echo", data).p_value < 1e-6
    assert bh.granger("y ~ echo", data, given="x").p_value > 0.05


@pytest.mark.simulation
def test_granger_holds_its_size_for_walks_with_a_drift():
    def p_value(seed):
        return bh.granger(
            "s0 ~ s1", walks(2, 100, seed)[["s0", "s1"]].add(0.2 * np.arange(100), axis=0)
        ).p_value

    assert np.mean([p_value(seed) < 0.05 for seed in range(120)]) < 0.1


def test_markets_with_different_holidays_are_compared_on_the_days_that_both_have():
    data = pair().assign(date=pd.bdate_range("2020-01-06", periods=300))
    data.loc[[20, 21, 150], "x"], data.loc[[60, 200], "y"] = np.nan, np.nan
    both, shuffled = data.dropna(), data.sample(frac=1, random_state=0)
    expected = coint(both.y, both.x, maxlag=1, autolag=None)[0]
    assert bh.cointegration("y ~ x", shuffled, lags=1).statistic == pytest.approx(expected)
    best = bh.cointegration(". ~ .", shuffled).table.iloc[0]
    assert best.nobs == 295
    assert best.hedge_ratio == pytest.approx(np.polyfit(both[best.x], both[best.y], 1)[0])
    data.loc[100:120, "x"] = np.nan
    with pytest.raises(bh.BetahatError, match="has a gap"):
        bh.cointegration("y ~ x", data)


@pytest.mark.parametrize("formula", ["y ~ lead(x)", "lag(y) ~ x"])
def test_granger_refuses_a_cause_from_a_later_period(formula):
    with pytest.raises(bh.BetahatError, match="is later than"):
        bh.granger(formula, pair())
