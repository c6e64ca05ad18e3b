"""Dates and numbered periods as predictors, in a zone and in data that comes in parts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.data.sources import scan


def test_days_in_a_zone_are_equally_long(tmp_path):
    days = pd.date_range("2021-01-01", periods=120)
    y = np.arange(120) + np.random.default_rng(0).normal(size=120)
    line = np.polyfit((days - pd.Timestamp("1970-01-01")).days, y, 1)
    data = pd.DataFrame({"y": y, "day": days.tz_localize("Europe/Berlin")})
    model = bh.ols("y ~ day", data)
    np.testing.assert_allclose(model.coefficients["estimate"], line[::-1], rtol=1e-9)
    model.save(tmp_path / "m.bh")
    predicted = bh.load(tmp_path / "m.bh").predict(data[:1])
    np.testing.assert_allclose(predicted, np.polyval(line, 18_628))  # 1 January 2021


def test_a_streamed_fit_doubts_numbered_quarters(monkeypatch):
    monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", 100)
    monkeypatch.setattr(scan, "_BLOCK_ROWS", (500, 500))
    quarters = np.repeat([10 * year + q for year in range(2015, 2019) for q in (1, 2, 3, 4)], 400)
    y = np.random.default_rng(0).normal(size=quarters.size)
    with pytest.warns(bh.BetahatWarning, match=r"years\(quarter, 4\)"):
        bh.ols("y ~ quarter", pl.LazyFrame({"y": y, "quarter": quarters}))
