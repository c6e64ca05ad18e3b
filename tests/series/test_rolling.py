import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter
from support import close, column, printed, wave

import betahat as bh


def test_windows_are_independent():
    def slopes(name, rows, value):
        data = wave(100)
        data.loc[rows, name] = value
        return bh.rolling("y ~ x", data, window=20).estimates["x"]

    printed(slopes("x", [10], 1e9)[[30, 99]], (2.022906, 2.028426))
    assert list(np.flatnonzero(slopes("x", range(30, 60), 0.3)[19:].isna()) + 19) == list(
        range(49, 60)
    )
    assert np.isnan(slopes("y", range(30, 47), np.nan)[46])


@pytest.mark.parametrize(
    "formula", ["y ~ x + big", "y ~ 0 + x + z", "y ~ x + near + z", "y ~ x + z + I(x + z)"]
)
@pytest.mark.parametrize("expanding", [False, True])
def test_every_window_equals_a_fresh_fit(formula, expanding):
    data = wave(150).assign(
        big=lambda d: 1.7e9 + d.i,
        near=lambda d: d.x + 1e-5 * np.cos(d.i**2),
        w=lambda d: 1 + d.i % 3,
    )
    data.loc[[40, 41, 90], "x"], data.loc[30, "y"] = np.nan, 1e6
    result = bh.rolling(
        formula, data, window=25, weights="w", expanding=expanding, errors="classical"
    )
    for end in range(24, 149, 5):
        fresh = bh.ols(formula, data[0 if expanding else end - 24 : end + 1], weights="w")
        close(result.estimates.iloc[end], column(fresh), 1e-6)
        close(result.std_errors.iloc[end], column(fresh, "std_error"), 1e-6)
        close(result.stats.iloc[end], [fresh.stats.sigma, fresh.stats.r2, fresh.stats.nobs], 1e-6)
        close(result.residuals[end], fresh.residuals[-1], 1e-5, 1e-5)
        if not fresh.aliased:
            close(result.predictions[end + 1], fresh.predict(data[end + 1 : end + 2]), 1e-5, 1e-5)
    assert result.estimates[:24].isna().all(axis=None)


def test_groups_outcomes_and_calendar_windows_in_any_order():
    days = pd.bdate_range("2020-01-01", periods=30_000 // 4)
    data = wave(30_000).assign(day=np.repeat(days, 4)).sample(frac=1, random_state=0)
    result = bh.rolling("cbind(y, e) - z ~ x", data, window="3mo", time="day", by="g")
    for label in (400, 15_001, 29_999):
        end = data.loc[label]
        rows = data[
            (data.g == end.g)
            & (data.day <= end.day)
            & (data.day > end.day - pd.DateOffset(months=3))
        ]
        close(result["e"].estimates.loc[label], column(bh.ols("e - z ~ x", rows)), 1e-8)
    assert len(result.estimates) == 60_000


def test_a_window_that_never_fills_is_explained():
    with pytest.raises(bh.BetahatError, match="No window"):
        bh.rolling("y ~ x", wave(), window=60)


@pytest.mark.parametrize("formula", ["y ~ x + big", "y ~ 0 + x + z", "y ~ x + z + I(x + z)"])
@pytest.mark.parametrize("errors", ["HC0", "HC1", "HC2", "HC3", "HAC"])
def test_named_errors_are_the_textbook_ones(formula, errors):
    data = wave(90).assign(big=lambda d: 1.7e9 + d.i, w=lambda d: 1.0 + d.i % 3)
    lags = 3 if errors == "HAC" else None
    result = bh.rolling(formula, data, window=30, weights="w", errors=errors, lags=lags)
    simpler = formula.replace("big", "i").replace(" + I(x + z)", "")
    for end in (29, 47, 89):
        rows = data[end - 29 : end + 1]
        settings = {"maxlags": lags} if lags else None
        peer = smf.wls(simpler, rows, weights=rows.w).fit(cov_type=errors, cov_kwds=settings)
        slopes = [name for name in peer.bse.index if name != "Intercept"]
        close(
            result.std_errors.rename(columns={"big": "i"}).loc[end, slopes], peer.bse[slopes], 1e-6
        )


def test_an_estimate_that_rests_on_one_row_has_no_robust_error():
    data = wave(40).assign(event=lambda d: 1.0 * (d.i == 20))
    errors = bh.rolling("y ~ x + event", data, window=30, errors="HC3").std_errors.iloc[35]
    assert list(errors.isna()) == [False, False, True]


def default_errors_by_definition(columns, outcome):
    """From one window's rows, with the constant as its first column."""
    n, k = columns.shape
    influence = np.linalg.pinv(columns)
    residuals = outcome - columns @ (influence @ outcome)

    def persistence(series):
        return (series[..., 1:] * series[..., :-1]).sum(-1) / np.square(series).sum(-1)

    def widening(df):
        return (1 + 1.21 / df + 1.6 / df**2) ** 2

    r, observed = persistence(influence), persistence(residuals)
    taken, rho = np.array([1 - 1 / n, *r[1:]]), observed
    for _ in range(2):
        bias = (observed * (1 + rho * taken) - rho - taken) / (1 - rho * taken)
        rho = np.clip(observed - (bias.sum() - 2 * rho) / n, 2 / n - 1, 1 - 2 / n)
    left = max(n - ((1 + rho * taken) / (1 - rho * taken)).sum(), (n - k) / 4)
    variance = np.square(influence).sum(1) * (residuals @ residuals) / left
    variance *= (1 + rho * r) / (1 - rho * r)
    doubt = 2 * (1 + rho**2) / (1 - rho**2) + (1 - rho**2) * (2 * r / (1 - (rho * r) ** 2)) ** 2
    blocks = np.add.reduceat(influence * residuals, np.arange(8) * n // 8, axis=1)
    excess = np.maximum(np.square(blocks).sum(1) * 8 / 7 * (n - 1) / (n - k) - variance, 0)
    return np.sqrt(variance * widening(np.maximum(2 * (n - k) / doubt, 3)) + excess * widening(7))


@pytest.mark.parametrize("expanding", [False, True])
@pytest.mark.parametrize("closeness", [1, 1e-4])
def test_default_errors_depend_on_the_window_alone(expanding, closeness, monkeypatch):
    monkeypatch.setattr("betahat.series.rolling.windows._MOST_PREFIX_VALUES", 200)
    rng = np.random.default_rng(0)
    x, z, e = lfilter([1], [1, -0.5], rng.normal(size=(3, 200)))
    data = pd.DataFrame({"x": x, "z": x + closeness * z, "y": e * abs(x), "w": 1 + rng.random(200)})
    data.loc[[60, 61, 130], "x"] = np.nan
    data.loc[5, "y"] = 0 if expanding else 1e12
    result = bh.rolling("y ~ x + z", data, window=37, weights="w", expanding=expanding)
    for end in range(42, 200, 7):
        rows = data[0 if expanding else end - 36 : end + 1].dropna()
        roots = np.sqrt(rows.w.to_numpy())
        columns = np.column_stack([roots, rows.x * roots, rows.z * roots])
        expected = default_errors_by_definition(columns, rows.y.to_numpy() * roots)
        close(result.std_errors.iloc[end], expected, 1e-5)


@pytest.mark.parametrize(
    ("formula", "x_rho", "y_rho", "spread", "widest"),
    [
        ("y ~ x", 0, 0, 0, 1.2),
        ("y ~ x", 0.8, 0.8, 0, 1.25),
        ("y ~ x", 0, 0, 1, 1.15),
        ("lead(trailing_sum(y, 12), 12) ~ x", 0.95, 0, 0, 1.5),
        ("y ~ lag(x, 12)", 0.9, 0, 0, 1.2),
    ],
)
def test_default_errors_cover(formula, x_rho, y_rho, spread, widest):
    rng = np.random.default_rng(1)
    x, y = (lfilter([1], [1, -rho], rng.normal(size=60_000)) for rho in (x_rho, y_rho))
    data = {"t": np.arange(x.size), "x": x, "y": y * abs(x) ** spread}
    result = bh.rolling(formula, data, window=60, time="t")
    estimates, errors = (f.to_numpy()[100:-100, 1] for f in (result.estimates, result.std_errors))
    assert np.mean(abs(estimates) < 1.96 * errors) >= 0.89
    assert 1.96 * np.median(errors) <= widest * np.quantile(abs(estimates), 0.95)


@pytest.mark.parametrize(
    ("formula", "horizon", "gap"),
    [
        ("y ~ x", None, 1),
        ("lead(y, 3) ~ x", None, 3),
        ("trailing_sum(y, 12) ~ lag(x, 12)", None, 12),
        ("y ~ lag(x, 5)", None, 5),
        ("y ~ x", 6, 6),
    ],
)
def test_predictions_wait_until_the_outcomes_are_known(formula, horizon, gap):
    data = wave(120)
    result = bh.rolling(formula, data, window=30, time="i", horizon=horizon)
    inputs = bh.ols(formula, data, time="i").design_matrix(data)
    close(result.predictions[80], result.estimates.iloc[80 - gap] @ inputs.iloc[80])


@pytest.mark.parametrize("right", ["x", "I(x - 0 * mean(lag(x)))"])
def test_a_holiday_row_does_not_shorten_the_wait(right):
    data = wave(120).assign(day=pd.bdate_range("2021-01-04", periods=120))
    data.loc[79, ["x", "y"]] = np.nan
    result = bh.rolling(f"lead(y, 3) ~ {right}", data, window=30, time="day")
    close(result.predictions[80], result.estimates.iloc[76] @ [1, data.x[80]])


def test_a_tables_only_time_column_orders_the_windows():
    data = wave(60).assign(day=pd.date_range("2021-01-01", periods=60))
    newest_first = bh.rolling("y ~ x", data[::-1], window=20).estimates
    close(newest_first.loc[59], column(bh.ols("y ~ x", data[40:])))


def test_the_table_carries_the_time_and_the_group():
    data = wave(80).assign(
        day=np.repeat(pd.date_range("2020-01-01", periods=20, tz="Asia/Tokyo"), 4)
    )
    data = data.sample(frac=1, random_state=0)
    result = bh.rolling("y ~ x", data, window=10, time="day", by="g")
    pd.testing.assert_frame_equal(result.table[["g", "day"]], data[["g", "day"]], check_dtype=False)
    pd.testing.assert_series_equal(result.table["x"], result.estimates["x"])
    both = bh.rolling("cbind(y, e) ~ x", data, window=10, time="day", by="g").table
    assert list(both.columns[:4]) == ["g", "day", "outcome", "(Intercept)"]
    assert list(both.day) == 2 * list(data.day)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "CR1"}, "errors"),
        ({"errors": "HC1", "lags": 2}, "belongs"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.rolling("y ~ x", wave(), window=10, **options)
