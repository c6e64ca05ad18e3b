"""A forecaster works out the future of the terms that the time alone settles."""

import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh

T = np.arange(1, 67)
MONTHS = pd.date_range("2015-01-01", periods=T.size, freq="MS")
TIMES = {
    "dates": {"when": MONTHS},
    "labels": {"when": MONTHS.strftime("%YM%m")},
    "numbers": {"when": 2 * T},
    "none": {},
}


def series(time):
    x, noise = np.random.default_rng(0).normal(size=(2, T.size))
    made = {"line": T, "sine": np.sin(np.pi * T / 6), "cosine": np.cos(np.pi * T / 6)}
    made["q"] = "Q" + MONTHS.quarter.astype(str)
    return pd.DataFrame(TIMES[time] | made | {"x": x, "y": T / 10 + made["sine"] + x + noise})


def forecast(formula, data, future=None):
    time = "when" if "when" in data else None
    model = bh.arima(formula, data[:60], time=time, order=(1, 0, 0), seasonal_order=(0, 0, 0))
    return model.forecast(6, future)[["prediction", "low"]]


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("other", ["", " + x"])
def test_a_trend_and_waves_need_no_future_values(time, other):
    data = series(time)
    found = forecast(
        f"y ~ trend() + fourier(12, 1){other}", data, data[60:][["x"]] if other else None
    )
    close(found, forecast(f"y ~ line + sine + cosine{other}", data, data[60:]), 1e-6)


@pytest.mark.parametrize("time", ["dates", "labels"])
@pytest.mark.parametrize("term", ["quarter()", "quarter(when)"])
def test_nor_do_parts_of_the_calendar(time, term):
    data = series(time)
    close(forecast(f"y ~ {term}", data), forecast("y ~ q", data, data[60:]), 1e-6)
