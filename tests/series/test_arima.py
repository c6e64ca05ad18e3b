import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tsa.statespace.sarimax import SARIMAX
from support import autoregress, close, column, wave

import betahat as bh

SHOCKS = wave(200).e.to_numpy()
AR, WALK = autoregress(SHOCKS, 0.6), np.cumsum(SHOCKS + 0.3)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e9])
def test_units_do_not_matter(unit):
    model = bh.arima("y ~ 1", {"y": (AR + 10) * unit}, order=(1, 0, 0))
    assert model.terms == ("ar1", "mean")
    close(
        [*column(model) / [1, unit], model.stats.sigma2 / unit**2], [0.6088, 10.010, 0.4889], 2e-4
    )
    close(column(model, "std_error") / [1, unit], [0.056, 0.125], 0.02)


def test_drift_is_said_and_tried():
    for drift, expected, words in ((True, 61.1257, "with drift"), (None, 60.8215, "without drift")):
        model = bh.arima("y ~ 1", {"y": WALK}, order=(0, 1, 0), drift=drift)
        close(model.forecast(1)["prediction"], expected, 2e-6)
        assert words in str(model)
    assert "drift" in bh.arima("y ~ 1", {"y": WALK}).terms


def test_differencing_uses_up_the_first_residual():
    model = bh.arima("y ~ 1", {"y": 1000 + np.cumsum(AR)}, order=(0, 1, 0))
    assert np.isnan(model.residuals[0])
    close(model.tests["ljung_box"].statistic, 132.10, 1e-4)


def test_a_gap_counts_as_missing_days_but_a_weekend_does_not():
    data = pd.DataFrame({"y": WALK, "day": pd.date_range("2020-01-01", periods=200)})
    close(
        bh.arima("y ~ 1", data.drop(range(50, 80)), order=(0, 1, 0), time="day").stats.sigma2,
        0.60283,
        1e-5,
    )
    trading = bh.arima(
        "y ~ 1",
        data.assign(day=pd.bdate_range("2020-01-06", periods=200)),
        order=(0, 1, 0),
        time="day",
    )
    close(trading.stats.sigma2, np.mean(np.diff(WALK) ** 2))
    assert str(trading.forecast(1)["time"][0])[:10] == "2020-10-12"


@pytest.mark.parametrize(
    ("order", "seasonal"),
    [((2, 0, 2), (0, 0, 0, 0)), ((1, 0, 1), (1, 0, 1, 4)), ((0, 0, 3), (0, 0, 0, 0))],
)
def test_likelihood_and_forecasts_with_missing_values_agree_with_a_kalman_filter(order, seasonal):
    rng = np.random.default_rng(0)
    x = rng.normal(size=160)
    y = 3 + x + autoregress(np.convolve(rng.normal(size=164), [1, 0.5, 0, 0, 0.4], "valid"), 0.5)
    y[[7, 8, 50, 148]] = np.nan
    model = bh.arima("y ~ x", {"y": y[:150], "x": x[:150]}, order=order, seasonal_order=seasonal)
    columns = np.column_stack([np.ones(160), x])
    peer = SARIMAX(y[:150], columns[:150], order, seasonal)
    at_ours = peer.filter([*model.estimate[-2:], *model.estimate[:-2], model.stats.sigma2])
    close(model.stats.loglik, at_ours.llf, 1e-8)
    assert model.stats.loglik >= peer.fit(disp=False).llf - 1e-4
    ahead, expected = (
        model.forecast(data={"x": x[150:]}),
        at_ours.get_forecast(10, exog=columns[150:]),
    )
    close(
        [ahead["prediction"], ahead["std_error"]], [expected.predicted_mean, expected.se_mean], 1e-6
    )


def seasonal_table():
    months = pd.date_range("2000-01-31", periods=200, freq="ME")
    return pd.DataFrame(
        {
            "month": months,
            "y": WALK / 3
            + 4 * np.sin(np.arange(200) * np.pi / 6)
            + 0.3 * np.sin(np.arange(200) ** 3.0),
        }
    )


def test_the_season_is_found_and_the_model_survives_saving(tmp_path):
    model = bh.arima("y ~ 1", seasonal_table(), time="month")
    assert (model.order.period, model.order.seasonal_d) == (12, 1)
    model.save(tmp_path / "m.bh")
    ahead = bh.load(tmp_path / "m.bh").forecast(30)
    close(ahead["high"], model.forecast(30)["high"], 0)
    assert [str(day) for day in ahead["time"][:2]] == ["2016-09-30", "2016-10-31"]


def test_rolling_origins_equal_separate_fits():
    table = bh.arima("y ~ 1", {"y": AR}, order=(1, 0, 0)).evaluate(2, origins=2)
    errors = [
        AR[end : end + 2]
        - bh.arima("y ~ 1", {"y": AR[:end]}, order=(1, 0, 0)).forecast(2)["prediction"].to_numpy()
        for end in (100, 198)
    ]
    close(table["rmse"], np.sqrt(np.mean(np.square(errors), axis=0)), 1e-3)
    close(
        table["naive_rmse"][0], np.sqrt(np.mean(np.square([AR[100] - AR[99], AR[198] - AR[197]])))
    )


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        ([0.1] * 50, {}, "constant"),
        (AR[:7], {"order": (3, 1, 3)}, "Lower the order"),
        (np.arange(50.0), {"order": (0, 2, 1)}, "is constant"),
        (AR, {"order": (1, 0, 0), "drift": True}, "one difference"),
        (AR, {"seasonal_order": (0, 1, 1)}, "season's length"),
    ],
)
def test_an_unusable_series_is_explained(series, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.arima("y ~ 1", {"y": series}, **options)


def test_holidays_in_trading_days_are_not_gaps():
    days = pd.bdate_range("2020-01-06", periods=204).delete([10, 64, 65, 130])
    model = bh.arima("y ~ 1", {"y": WALK, "day": days}, order=(0, 1, 0), time="day")
    close(model.stats.sigma2, np.mean(np.diff(WALK) ** 2))


def test_the_mean_is_not_printed_as_an_intercept():
    shown = str(bh.arima("y ~ 1", {"y": AR + 10}, order=(1, 0, 0))).lower()
    assert "mean" in shown
    assert not any(word in shown for word in ("const", "intercept", "3.916"))


def test_without_arma_terms_the_interval_is_that_of_least_squares():
    data = wave(30)
    ahead = bh.arima("y ~ x + z", data[:20], order=(0, 0, 0)).forecast(data=data[20:], level=0.9)
    columns = np.column_stack([np.ones(30), data.x, data.z])
    slopes, rss = np.linalg.lstsq(columns[:20], data.y[:20])[:2]
    leverage = (columns[20:] @ np.linalg.inv(columns[:20].T @ columns[:20]) * columns[20:]).sum(1)
    margin = stats.t.ppf(0.95, 17) * np.sqrt(rss / 17 * (1 + leverage))
    close(ahead["high"], columns[20:] @ slopes + margin)


def test_the_interval_allows_for_an_estimated_drift():
    ahead = bh.arima("y ~ 1", {"y": WALK[:21]}, order=(0, 1, 0), drift=True).forecast(12)
    steps = np.arange(1, 13)
    spread = np.diff(WALK[:21]).std(ddof=1) * np.sqrt(steps + steps**2 / 20)
    close(ahead["high"] - ahead["prediction"], stats.t.ppf(0.975, 19) * spread)


def test_the_interval_is_that_of_the_posterior_on_a_grid():
    y, steps = autoregress(SHOCKS, 0.8)[50:90], np.arange(1, 13)
    ahead = bh.arima("y ~ 1", {"y": y}, order=(1, 0, 0)).forecast(12)
    weights, errors = [], []
    for phi in np.linspace(-0.998, 0.998, 999):
        ones, z = (np.append(np.sqrt(1 - phi**2) * v[0], v[1:] - phi * v[:-1]) for v in (y**0, y))
        mean = ones @ z / (ones @ ones)
        rss = np.square(z - mean * ones).sum()
        weights.append(np.sqrt((1 - phi**2) / (ones @ ones)) * rss ** (-39 / 2))
        noise = (1 - phi ** (2 * steps)) / (1 - phi**2) + (1 - phi**steps) ** 2 / (ones @ ones)
        miss = mean + phi**steps * (y[-1] - mean) - ahead["prediction"].to_numpy()
        errors.append(rss / 39 * noise + miss**2)
    margin = stats.t.ppf(0.975, 39) * np.sqrt(np.average(errors, 0, weights))
    close(ahead["high"] - ahead["prediction"], margin, 0.03)


@pytest.mark.parametrize(("phi", "order"), [(0.8, (1, 0, 0)), (0.8, None), (1.0, None)])
@pytest.mark.simulation
def test_intervals_cover_on_short_series(phi, order):
    rng, inside = np.random.default_rng(7), []
    for _ in range(150):
        y = autoregress(rng.normal(size=100), phi)[-52:]
        ahead = bh.arima("y ~ 1", {"y": y[:40]}, order=order).forecast(12)
        inside.append((ahead["low"].to_numpy() < y[40:]) & (y[40:] < ahead["high"].to_numpy()))
    assert 0.91 < np.mean(inside) < 0.985
