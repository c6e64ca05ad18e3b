"""A signal's whole study beside the same in pandas and polars, and factor models of many assets."""

import numpy as np
import pandas as pd
import polars as pl

import betahat as bh
from benchmarks.harness import Row, best_time

HORIZONS, COST = (1, 5, 10, 21), 0.001


def stocks(n_stocks, n_days):
    """In the order of tickers, a third of which list late or leave early."""
    rng, shape = np.random.default_rng(0), (n_stocks, n_days)
    x = rng.normal(size=shape).cumsum(axis=1) / 30
    r = 0.0002 * np.roll(x, 1, 1) + 0.02 * rng.normal(size=shape) + 0.01 * rng.normal(size=n_days)
    first, last = rng.integers(-2 * n_days, n_days // 2, (2, n_stocks, 1))
    is_listed = ((np.arange(n_days) >= first) & (np.arange(n_days)[::-1] >= last)).ravel()
    tickers = pl.Series([f"S{index:04}" for index in range(n_stocks)])
    columns = {
        "date": np.tile(pd.bdate_range("2010-01-04", periods=n_days).to_numpy(), n_stocks),
        "ticker": tickers.gather(np.arange(n_stocks).repeat(n_days)),
        "x": x.ravel(),
        "r": r.ravel(),
    }
    return pl.DataFrame(columns).filter(is_listed)


def in_betahat(data):
    found = bh.signal("lead(r) ~ x", data, time="date", unit="ticker", cost=COST, horizons=HORIZONS)
    return found.ic, found.long_short, found.net, found.by_horizon, found.portfolios, found.table


def in_pandas(data):
    """On wide frames, which is quicker than by groups."""
    wide = data.pivot(index="date", columns="ticker", values=["x", "r"])
    x, r = wide["x"], wide["r"]
    ahead, wealth = r.shift(-1), np.log1p(r).fillna(0).cumsum()
    is_paired = x.notna() & ahead.notna()
    paired = x.where(is_paired).rank(axis=1)
    paired = paired.sub(paired.mean(axis=1), axis=0)
    ics, squares = [], (paired**2).sum(axis=1)
    for horizon in HORIZONS:
        later = (wealth.shift(-horizon) - wealth).where(is_paired).rank(axis=1)
        later = later.sub(later.mean(axis=1), axis=0)
        ics.append(
            ((paired * later).sum(axis=1) / np.sqrt(squares * (later**2).sum(axis=1))).mean()
        )
    places = np.floor((x.rank(axis=1) - 0.5).mul(5).div(x.count(axis=1), axis=0))
    means = [ahead.where(places == place).mean(axis=1) for place in range(5)]
    long, short = ((places == q).div((places == q).sum(axis=1), axis=0) for q in (4, 0))
    held = long - short
    traded = (held - (held * (1 + ahead.fillna(0))).shift().fillna(0)).abs().sum(axis=1)
    gross = means[4] - means[0]
    return ics[0], gross.mean(), (gross - COST * traded).mean()


def in_polars(data):
    c = pl.col
    place = ((c.x.rank() - 0.5) * 5 / c.x.count()).floor().over("date")
    frame = (
        data.lazy()
        .with_columns(
            ahead=c.r.shift(-1).over("ticker"), wealth=c.r.log1p().cum_sum().over("ticker"), q=place
        )
        .with_columns(
            *((c.wealth.shift(-h) - c.wealth).over("ticker").alias(f"h{h}") for h in HORIZONS),
            held=((c.q == 4) / (c.q == 4).sum() - (c.q == 0) / (c.q == 0).sum()).over("date"),
        )
        .with_columns(before=(c.held * (1 + c.ahead)).shift().over("ticker").fill_null(0))
        .group_by("date")
        .agg(
            *(pl.corr("x", f"h{h}", method="spearman").alias(f"ic{h}") for h in HORIZONS),
            *(c.ahead.filter(c.q == q).mean().alias(f"q{q}") for q in range(5)),
            traded=(c.held - c.before).abs().sum(),
        )
        .collect()
        .fill_nan(None)
    )
    gross = frame["q4"] - frame["q0"]
    return frame["ic1"].mean(), gross.mean(), (gross - COST * frame["traded"]).mean()


def assets(n_assets, is_ragged):
    rng = np.random.default_rng(0)
    factors = rng.normal(0.005, 0.04, (3, 240))
    returns = rng.normal(1, 0.3, (n_assets, 3)) @ factors + rng.normal(0, 0.05, (n_assets, 240))
    if is_ragged:
        first, last = rng.integers(-60, 90, (2, n_assets, 1))
        returns[(np.arange(240) < first) | (np.arange(240)[::-1] < last)] = np.nan
    columns = dict(zip("msh", factors, strict=True)) | {f"a{i}": r for i, r in enumerate(returns)}
    return pl.DataFrame(
        {"date": pd.date_range("2000", periods=240, freq="MS").to_numpy()} | columns
    )


def run():
    for n_stocks, n_days in ((3000, 2500), (100, 250)):
        polars = stocks(n_stocks, n_days)
        peers = ("pandas", in_pandas, polars.to_pandas()), ("polars", in_polars, polars)
        for name, study, data in peers:
            # The study in polars does not charge for selling a stock that has left.
            slack = 1e-5 if name == "polars" else 0
            np.testing.assert_allclose(in_betahat(data)[:3], study(data), rtol=1e-6, atol=slack)
            ours, theirs = (
                best_time(lambda call=call, data=data: call(data), 1.0, 1)
                for call in (in_betahat, study)
            )
            work = f"A signal's study, {n_stocks:,} stocks x {n_days:,} days"
            yield Row(work, name, ours, theirs, remark="betahat adds the errors")
    for is_ragged in (False, True):
        few, many = (
            best_time(lambda data=data: str(bh.factor_model(". ~ m + s + h", data)), 0.1, 1)
            for data in (assets(1_000, is_ragged), assets(10_000, is_ragged))
        )
        work = f"`factor_model`, 10,000 assets{' with their own histories' if is_ragged else ''}"
        yield Row(work, "Ten times its time on 1,000", many, 10 * few)
