"""Rolling fits, the ADF test and ARIMA. An automatic order's time is the sum over its series."""

import time

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (adds pl.col().least_squares)
from arch.unitroot import ADF
from scipy.signal import lfilter
from statsforecast.models import ARIMA, AutoARIMA

import betahat as bh
from benchmarks.harness import Row, best_time, linear_table, race


def their_rolling(names):
    return pl.col("y").least_squares.rolling_ols(
        *names, window_size=252, min_periods=252, add_intercept=True, mode="coefficients"
    )


def rolling():
    frame, formula = linear_table(100_000, 5)
    frame = pl.from_pandas(frame)

    def ours(window=252, errors=None):
        result = bh.rolling(formula, frame, window=window, errors=errors)
        return result.estimates, result.std_errors

    peer = {"polars-ols": lambda: frame.select(their_rolling(frame.columns[:5]))}
    yield race(
        "Rolling, 100k x 5, window 252", ours, peer, remark="the peer gives no standard errors"
    )
    yield race("The same, classical errors", lambda: ours(errors="classical"), peer)
    yield Row(
        "The default, window 2,520",
        "our own window of 252",
        best_time(lambda: ours(2520)),
        best_time(ours),
    )
    days = np.busday_offset("2010-01-04", np.arange(2500))
    panel = pl.from_pandas(linear_table(7_500_000, 1)[0]).with_columns(
        asset=np.repeat(np.arange(3000), 2500), day=np.tile(days, 3000)
    )
    peer = {"polars-ols": lambda: panel.select(their_rolling(["x0"]).over("asset"))}
    yield race(
        "Rolling betas, 3,000 x 2,500",
        lambda: bh.rolling("y ~ x0", panel, window=252, time="day", by="asset").estimates,
        peer,
    )


def given_order(order, y):
    ours, theirs = lambda: bh.arima("y ~ 1", {"y": y}, order=order), lambda: ARIMA(order).fit(y)
    remark = f"log likelihood {ours().stats.loglik - theirs().model_['loglik']:+.0e}"
    work = f"ARIMA({','.join(map(str, order))}), {y.size // 1000}k"
    return race(work, ours, {"statsforecast": theirs}, remark)


def automatic(name, series, period):
    bh.arima("y ~ 1", {"y": series[0]}, period=period)
    seconds, gaps = np.zeros(2), []
    for values in series:
        start = time.perf_counter()
        ours = bh.arima("y ~ 1", {"y": values}, period=period)
        middle = time.perf_counter()
        theirs = AutoARIMA(season_length=period).fit(values).model_
        seconds += middle - start, time.perf_counter() - middle
        if (ours.order.d, ours.order.seasonal_d) == tuple(theirs["arma"][5:]):
            gaps.append(ours.stats.aicc - theirs["aicc"])
    remark = f"mean AICc {np.mean(gaps):+.2f} on the {len(gaps)} with equal differences"
    return Row(f"Automatic order, {len(series)} {name}", "statsforecast", *seconds, remark=remark)


def run():
    yield from rolling()
    rng = np.random.default_rng(0)
    walk = lfilter([1], [1, -0.4], rng.normal(size=100_000)).cumsum()
    yield race(
        "ADF with lag choice, 100k",
        lambda: bh.adf(walk).p_value,
        {"arch": lambda: ADF(walk).pvalue},
    )
    yield given_order((2, 0, 1), 5 + lfilter([1, 0.4], [1, -0.6, 0.2], rng.normal(size=5000)))
    shocks = np.random.default_rng(0).normal(size=4000)
    yield given_order((1, 0, 2), 5 + lfilter([1, 0.4, 0.2], [1, -0.6], shocks))
    real = [
        column.to_numpy()
        for name in ("macro", "treasury", "nile")
        for column in bh.example(name)[:, 1:]
    ]
    yield automatic("bundled series", [values.astype(float) for values in real], 1)
    airline = (
        np.convolve([1, -0.4], [1, *[0] * 11, -0.6]),
        np.convolve([1, -1], [1, *[0] * 11, -1]),
    )
    season = 3 * np.sin(np.arange(180) * np.pi / 6)
    seasonal = [
        lfilter(*sides, rng.normal(size=180)) + size * season
        for size in (1, 2, 4)
        for sides in (airline, ([1], [1, -0.7]))
    ]
    yield automatic("monthly seasonal series", seasonal, 12)
