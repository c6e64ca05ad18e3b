import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.diagnostic import het_arch
from statsmodels.tsa.stattools import coint
from support import autoregress, close, wave

import betahat as bh


def test_a_p_value_beyond_the_table_is_a_bound():
    e = wave(200).e
    calm, walk = bh.kpss(e, lags=4), bh.kpss(np.cumsum(e + 0.3), lags=4)
    close([calm.statistic, walk.statistic], [0.069343, 4.065977], atol=5e-7)
    assert "p > 0.10" in str(calm)
    assert "p < 0.01" in str(walk)


@pytest.mark.parametrize("test", [bh.adf, bh.kpss, bh.phillips_perron, bh.stationarity])
@pytest.mark.parametrize(
    ("series", "message"),
    [
        ([0.1] * 50, "constant series"),
        ([1.0, 2.0, 0.5], "has 3 values"),
        (wave().e.mask(wave().i == 9), "gap after row 8"),
        (
            pd.Series(wave().e.to_numpy(), pd.date_range("2020-01-01", periods=41).delete(5)),
            "gap after 2020-01-05",
        ),
    ],
)
def test_an_unusable_series_is_explained(test, series, message):
    with pytest.raises(bh.BetahatError, match=message):
        test(series)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda e: autoregress(e, 0.5), "stationary"),
        (np.cumsum, "not stationary: difference it once"),
        (lambda e: e.cumsum().cumsum(), "not stationary: difference it twice"),
        (lambda e: e + np.arange(500) / 50, "not stationary: take off a line"),
        (lambda e: e * np.repeat([1, 2], 250), "not stationary: its variance changes"),
        (
            lambda e: np.r_[autoregress(e[:250], 0.6), autoregress(e[250:], -0.6)],
            "not stationary: its autocovariance changes",
        ),
    ],
)
@pytest.mark.simulation
def test_verdicts(make, expected):
    verdicts = [
        bh.stationarity(1e6 + make(np.random.default_rng(seed).normal(size=500))).verdict
        for seed in range(20)
    ]
    assert verdicts.count(expected) >= 16


def test_arch_lm_agrees_with_statsmodels():
    e = wave(200).e - wave(200).e.mean()
    close(bh.stationarity(e).verdicts[0].tests["arch_lm"].statistic, het_arch(e, 5)[0])


def findings(x, y):
    checks = bh.ols("y ~ x", {"x": x, "y": y, "t": np.arange(x.size)}, time="t").check()
    return {finding.check: finding.status for finding in checks.findings}, checks


@pytest.mark.simulation
def test_spurious_regressions_and_breaks_are_found():
    counts = np.zeros(4)
    for seed in range(20):
        a, b = np.random.default_rng(seed).normal(size=(2, 300))
        spurious, checks = findings(a.cumsum(), b.cumsum())
        if (
            "engle_granger" in checks.tests
            and len(checks.series) == 2
            and checks.series[1].tests["adf"].p_value > 0.01
            and checks.series[1].mean == "unit root"
        ):
            close(
                [checks["engle_granger"].statistic, checks["engle_granger"].p_value],
                coint(b.cumsum(), a.cumsum())[:2],
                1e-7,
            )
        counts += (
            spurious["stationarity"] == "serious",
            findings(a.cumsum(), a.cumsum() + b)[0]["stationarity"] != "serious",
            findings(a, a * np.repeat([1, 2], 150) + b)[0]["stability"] == "serious",
            findings(a, a + autoregress(b, 0.5))[0]["stability"] == "ok",
        )
    assert (counts >= 17).all()


def _garch(e):
    returns, variance = np.empty(e.size), 1.0
    for t, shock in enumerate(e):
        returns[t] = shock * variance**0.5
        variance = 0.02 + 0.1 * returns[t] ** 2 + 0.88 * variance
    return returns


@pytest.mark.parametrize(
    ("make", "size", "expected"),
    [
        (
            lambda e: e + 2 * np.sin(np.arange(240) * np.pi / 6),
            240,
            "not stationary: seasonal, with a period of 12",
        ),
        (
            lambda e: e + np.tile([2, 0, -1, 0], 25),
            100,
            "not stationary: seasonal, with a period of 4",
        ),
        (
            lambda e: e + 3 * np.sin(np.arange(400) * np.pi / 26),
            400,
            "seasonal, with a period of 52",
        ),
        (
            lambda e: e.cumsum() + np.tile([3, 0, -1, 0], 75),
            300,
            "difference it once; also seasonal",
        ),
        (lambda e: autoregress(e, 0.3) + 4 * (np.arange(300) >= 180), 300, "a break in its level"),
        (_garch, 3_000, "stationary, with volatility clustering"),
    ],
)
@pytest.mark.simulation
def test_seasons_breaks_and_stormy_spells_are_told_from_a_unit_root(make, size, expected):
    draws = (np.random.default_rng(seed).normal(size=size) for seed in range(10))
    assert sum(expected in bh.stationarity(make(e)).verdict for e in draws) >= 8
