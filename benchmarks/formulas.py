"""Functions within dates and over time, neutralised signals and decaying betas, on 3,000 x 2,500."""

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (adds pl.col().least_squares)

import betahat as bh
from benchmarks.harness import Row, best_time

STOCKS, DAYS = 3000, 2500
HEADER = "| Work | betahat | polars | pandas |\n|---|--:|--:|--:|"
X = pl.col("x")


def _winsorized(frame):
    by_date = frame.groupby("date").x
    return frame.x.clip(by_date.transform("quantile", 0.01), by_date.transform("quantile", 0.99))


def _scaled(frame):
    by_date = frame.groupby("date").x
    return (frame.x - by_date.transform("mean")) / by_date.transform("std")


TERMS = {  # the same column in polars and in pandas
    "rank(x, by = date)": (
        ((X.rank() - 0.5) / X.count()).over("date"),
        lambda frame: (frame.groupby("date").x.rank() - 0.5) / STOCKS,
    ),
    "winsorize(x, by = date)": (
        X.clip(X.quantile(0.01, "linear").over("date"), X.quantile(0.99, "linear").over("date")),
        _winsorized,
    ),
    "scale(x, by = date)": ((X - X.mean().over("date")) / X.std().over("date"), _scaled),
    "trailing_sd(x, 252)": (
        X.rolling_std(252).over("stock"),
        lambda frame: frame.groupby("stock").x.rolling(252).std(),
    ),
    "trailing_max(x, 252)": (
        X.rolling_max(252).over("stock"),
        lambda frame: frame.groupby("stock").x.rolling(252).max(),
    ),
    "ewma(x, 20)": (
        X.ewm_mean(half_life=20).over("stock"),
        lambda frame: frame.groupby("stock").x.ewm(halflife=20).mean(),
    ),
}


def panel():
    x, y = np.random.default_rng(0).normal(size=(2, STOCKS * DAYS))
    days = np.tile(np.busday_offset("2010-01-04", np.arange(DAYS)), STOCKS)
    return pl.DataFrame({"stock": np.repeat(np.arange(STOCKS), DAYS), "date": days, "x": x, "y": y})


def _slope(x, y):
    """The least that a peer must add to its column to give a fit."""
    is_used = ~np.isnan(x := np.asarray(x))
    x, y = x[is_used], np.asarray(y)[is_used]
    x -= x.mean()
    return x @ y / (x @ x)


def _line(work, *calls):
    row = Row(work, "", 1, 1)
    cells = (row.shown(best_time(call, 0, 1)) if call else "" for call in calls)
    return f"| {work} | {' | '.join(cells)} |"


def _term(term, frame, pandas):
    in_polars, in_pandas = TERMS[term]
    roles = {} if "by" in term else {"time": "date", "unit": "stock"}
    return _line(
        f"`y ~ {term}`",
        lambda: bh.ols(f"y ~ {term}", frame, errors="classical", **roles),
        lambda: _slope(frame.select(in_polars).to_series(), frame["y"]),
        lambda: _slope(in_pandas(pandas), pandas.y),
    )


def run():
    frame = panel()
    pandas = frame.to_pandas()
    for term in TERMS:
        yield _term(term, frame, pandas)
    fit = pl.col("y").least_squares
    yield _line(
        "Residuals by date",
        lambda: bh.ols("y ~ x", frame, by="date").residuals,
        lambda: frame.select(fit.ols("x", add_intercept=True, mode="residuals").over("date")),
        None,
    )
    decaying = fit.rls("x", add_intercept=True, half_life=60, mode="coefficients")
    yield _line(
        "Betas with a half-life; ours have errors",
        lambda: bh.rolling("y ~ x", frame, halflife=60, time="date", by="stock").estimates,
        lambda: frame.select(decaying.over("stock")),
        None,
    )
