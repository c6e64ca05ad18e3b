"""Forecasts of real series two years ahead, and the time of automatic ETS and of many series."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import statsforecast
from statsforecast.models import AutoARIMA, AutoETS, AutoTheta

import betahat as bh
from benchmarks.harness import Row, best_time, race
from benchmarks.seasonal_series import cases

PEERS = (AutoETS, AutoARIMA, AutoTheta)
CACHE = Path(tempfile.gettempdir()) / f"betahat-statsforecast-{statsforecast.__version__}.json"


def theirs(series):
    """By peer and series: the forecast, its bounds and the seconds. AutoARIMA's take minutes, once."""
    known = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    for peer in PEERS:
        own = known.setdefault(peer.__name__, {})
        for case in (case for case in series if case.name not in own):
            start = time.process_time()
            model = peer(season_length=case.period)
            ahead = model.forecast(case.past, case.future.size, level=[95])
            columns = [ahead[name].tolist() for name in ("mean", "lo-95", "hi-95")]
            own[case.name] = [*columns, time.process_time() - start]
    CACHE.write_text(json.dumps(known))
    return known


def ours(case):
    start = time.process_time()
    table = bh.forecast("y ~ 1", {"y": case.past}, steps=case.future.size, period=case.period).table
    return *table["prediction", "low", "high"].to_numpy().T, time.process_time() - start


def scores(case, means, lows, highs, seconds):
    covered = np.mean((lows <= case.future) & (case.future <= highs))
    return case.scaled_error(means), covered, seconds


def accuracy(series):
    known = theirs(series)
    own = np.array([scores(case, *ours(case)) for case in series])
    peers = {
        name: np.array([scores(case, *known[name][case.name]) for case in series])
        for name in (peer.__name__ for peer in PEERS)
    }
    sources = np.array([case.source for case in series])
    groups = {"real seasonal series": sources != ""}
    groups |= {f"of them: {source}": sources == source for source in dict.fromkeys(sources)}
    for label, rows in groups.items():
        means = {name: found[rows].mean(axis=0) for name, found in peers.items()}
        best = min(means, key=lambda name: means[name][0])
        error, covered, _ = own[rows].mean(axis=0)
        remark = f"95% intervals cover {covered:.1%}; the peer's {means[best][1]:.1%}"
        work = f"Two years ahead, {rows.sum()} {label}"
        yield Row(work, best, error, means[best][0], "MASE", remark)
    total = sum(found[:, 2].sum() for found in peers.values())
    yield Row("Those forecasts, in CPU time", "all three", own[:, 2].sum(), total)


def run():
    series = list(cases())
    monthly = [np.concatenate([case.past, case.future]) for case in series if case.period == 12]
    quarterly = [case.past[:32] for case in series if case.period == 4]
    for name, period, some in (
        ("168 months", 12, monthly[::6]),
        ("32 quarters", 4, quarterly[::4]),
    ):
        yield race(
            f"Automatic ETS, {len(some)} series of up to {name}",
            lambda m=period, some=some: [
                bh.ets("y ~ 1", {"y": y}, period=m).forecast(m) for y in some
            ],
            {
                "statsforecast": lambda m=period, some=some: [
                    AutoETS(m).forecast(y, m) for y in some
                ]
            },
        )
    yield from accuracy(series)
    sizes = [values.size for values in monthly] * 2
    panel = {"y": np.concatenate(monthly * 2), "id": np.repeat(np.arange(len(sizes)), sizes)}
    times = [
        best_time(lambda n=n_jobs: bh.forecast("y ~ 1", panel, by="id", period=12, n_jobs=n), 0, 1)
        for n_jobs in (None, 1)
    ]
    yield Row(f"{len(sizes)} monthly series with by=", "our own on one core", *times)
