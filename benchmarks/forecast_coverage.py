"""How often ARIMA's 95% intervals hold the next 12 values of a simulated series of 40."""

import numpy as np
from scipy.signal import lfilter

import betahat as bh

N_SERIES, N_PAST, N_AHEAD, BURN_IN = 1_000, 40, 12, 200
PROCESSES = {  # AR terms, differences, MA terms, drift
    "White noise": ([], 0, [], 0.0),
    "AR 0.5": ([0.5], 0, [], 0.0),
    "AR 0.8": ([0.8], 0, [], 0.0),
    "AR 0.95": ([0.95], 0, [], 0.0),
    "AR 0.7, MA 0.4": ([0.7], 0, [0.4], 0.0),
    "Random walk": ([], 1, [], 0.0),
    "Random walk, drift 0.2": ([], 1, [], 0.2),
    "Differences with AR 0.6": ([0.6], 1, [], 0.0),
}


def measure(ar: list[float], d: int, ma: list[float], drift: float, is_given: bool) -> str:
    rng, errors, margins = np.random.default_rng(5), [], []
    options = {"order": (len(ar), d, len(ma)), "drift": bool(drift)} if is_given else {}
    for _ in range(N_SERIES):
        shocks = rng.normal(size=BURN_IN + N_PAST + N_AHEAD)
        series = lfilter([1, *ma], [1, *np.negative(ar)], shocks)[BURN_IN:] + drift
        series = np.cumsum(series) if d else series
        ahead = bh.arima("y ~ 1", {"y": series[:N_PAST]}, **options).forecast(N_AHEAD)
        errors.append(np.abs(series[N_PAST:] - ahead["prediction"].to_numpy()))
        margins.append((ahead["high"] - ahead["prediction"]).to_numpy())
    width = np.mean(margins) / np.quantile(errors, 0.95, axis=0).mean()
    return f"{np.mean(np.less(errors, margins)):.1%} | {width:.2f}"


if __name__ == "__main__":
    print("| Process | Order given | Width | Order chosen | Width |\n|---|---|---|---|---|")
    for name, process in PROCESSES.items():
        print(f"| {name} | {measure(*process, True)} | {measure(*process, False)} |")
