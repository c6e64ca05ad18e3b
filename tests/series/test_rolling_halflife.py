"""Rolling fits whose weights decay, against weighted least squares written out."""

import numpy as np
import pandas as pd
import pytest
from support import close, column

import betahat as bh


def drifting(count=900):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2000") + pd.to_timedelta(np.cumsum(rng.integers(1, 4, count)), "D")
    x = 1000 + rng.normal(size=count)
    y = np.linspace(0, 2, count) * (x - 1000) + rng.normal(size=count)
    data = pd.DataFrame({"day": days, "x": x, "y": y, "w": rng.uniform(1, 3, count)})
    return data.assign(y=data.y.mask(data.index % 17 == 5))


def by_hand(data, ages):
    """The slope, its classical error, sigma and the effective number of rows."""
    used = data.y.notna().to_numpy()
    decay, rows = 0.5 ** np.asarray(ages)[used], data[used]
    x, w = np.column_stack([np.ones(len(rows)), rows.x - 1000]), rows.w.to_numpy()
    bread = np.linalg.inv(x.T * (decay * w) @ x)
    estimate = bread @ (x.T * (decay * w)) @ rows.y
    size = decay.sum() ** 2 / (decay @ decay)
    variance = (decay * w) @ (rows.y - x @ estimate) ** 2 / decay.sum() * size / (size - 2)
    sandwich = bread @ (x.T * (decay**2 * w) @ x) @ bread
    return estimate[1], np.sqrt(variance * sandwich[1, 1]), np.sqrt(variance), size


@pytest.mark.parametrize(("halflife", "window"), [(2.5, None), (40, None), (40, 60), ("30D", None)])
@pytest.mark.parametrize("term", ["x", "demean(x)"])
def test_each_window_is_the_weighted_fit_of_its_rows(halflife, window, term):
    data = drifting(900 if term == "x" else 200)
    options = {"halflife": halflife, "window": window, "time": "day", "errors": "classical"}
    table = bh.rolling(f"y ~ {term}", data, weights="w", **options).table
    for end in range(70, len(data), 43):
        rows = data[end + 1 - window if window else 0 : end + 1]
        ages = (
            (data.day[end] - rows.day).dt.days / 30
            if halflife == "30D"
            else (end - rows.index) / halflife
        )
        found = table.loc[end, [term, f"std_error {term}", "sigma", "nobs"]]
        close(found, by_hand(rows, ages), 1e-7)


def test_whites_errors_are_those_of_the_weighted_fit():
    data = drifting(100)
    plain = bh.ols("y ~ x", data, weights=0.5 ** (np.arange(99, -1, -1) / 10), errors="HC3")
    fits = bh.rolling("y ~ x", data, halflife=10, errors="HC3")
    close(fits.std_errors.iloc[-1], column(plain, "std_error"), 1e-7)
    assert fits.estimates.x.first_valid_index() == 9


@pytest.mark.parametrize("halflife", [4, "10D"])
def test_neither_other_groups_nor_later_rows_change_a_window(halflife):
    data = drifting()
    panel = pd.concat([data.assign(g="a", y=data.y * 1e9), data.assign(g="b")], ignore_index=True)
    alone = bh.rolling("y ~ x", data[:700], halflife=halflife)
    beside = bh.rolling("y ~ x", panel, halflife=halflife, by="g")
    close(beside.std_errors[900:1600], alone.std_errors, 1e-6)
    close(beside.predictions[900:1600], alone.predictions, 1e-6, 1e-8)


def test_the_default_errors_cover_under_autocorrelation():
    from scipy.signal import lfilter

    x, y = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(2, 60_000)))
    fits = bh.rolling("y ~ x", {"x": x, "y": y}, halflife=20)
    statistics = (fits.estimates["x"] / fits.std_errors["x"]).to_numpy()[100:]
    assert 0.92 < np.mean(np.abs(statistics) < 1.96) < 0.98


@pytest.mark.parametrize("halflife", [0, -3, float("nan"), True, "soon"])
def test_a_bad_halflife_is_named(halflife):
    with pytest.raises(bh.BetahatError, match="halflife"):
        bh.rolling("y ~ x", drifting(50), halflife=halflife)
