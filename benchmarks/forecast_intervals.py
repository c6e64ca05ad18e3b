"""How often the 95% intervals of `ets` and `forecast` hold the next 12 values of a simulated series."""

import numpy as np
from scipy.signal import lfilter

import betahat as bh

HEADER = "| Process | Values | `ets` | Width | `forecast` | Width |\n|---|--:|--:|--:|--:|--:|"
N_SERIES, N_AHEAD = 150, 12


def _season(count, period=12):
    return np.sin(2 * np.pi * np.arange(count) / period)


PROCESSES = {  # the values that are known, the period, and the series from normal shocks
    "White noise": (20, 1, lambda e: e),
    "AR 0.8": (40, 1, lambda e: lfilter([1], [1, -0.8], e)),
    "Random walk": (40, 1, np.cumsum),
    "Random walk, drift 0.2": (40, 1, lambda e: np.cumsum(e + 0.2)),
    "A wandering slope": (60, 1, lambda e: e + np.cumsum(0.5 * e + np.cumsum(0.1 * e))),
    "A season, on a wandering level": (
        48,
        12,
        lambda e: 3 * _season(e.size) + e + np.cumsum(e) / 3,
    ),
    "A season, with lognormal noise": (72, 12, lambda e: np.exp(_season(e.size) / 2 + 0.4 * e)),
    "Counts with a mean of 0.5": (60, 1, lambda e: np.digitize(e, [0.27, 1.34, 2.19]) * 1.0),
}


def by_ets(values, period):
    return bh.ets("y ~ 1", {"y": values}, period=period).forecast(N_AHEAD)


def by_forecast(values, period):
    return bh.forecast("y ~ 1", {"y": values}, period=period, steps=N_AHEAD).table


def measure(method, count, period, process):
    """The width is over that of the interval about the same forecasts that holds exactly 95%."""
    rng, rows = np.random.default_rng(5), []
    for _ in range(N_SERIES):
        series = process(rng.normal(size=count + N_AHEAD))
        middle, low, high = method(series[:count], period)["prediction", "low", "high"]
        rows.append([series[count:], middle, low, high])
    outcomes, middles, lows, highs = np.array(rows).transpose(1, 0, 2)
    width = np.mean(highs - lows) / 2 / np.quantile(np.abs(outcomes - middles), 0.95, axis=0).mean()
    return f"{np.mean((lows <= outcomes) & (outcomes <= highs)):.1%} | {width:.2f}"


def run():
    for name, process in PROCESSES.items():
        cells = (measure(method, *process) for method in (by_ets, by_forecast))
        yield f"| {name} | {process[0]} | {' | '.join(cells)} |"
