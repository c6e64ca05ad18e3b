"""Rolling errors' coverage, the joint test of alphas' size and power, and false cointegration."""

import numpy as np
from scipy.signal import lfilter

import betahat as bh

RUNS, WINDOW = 300, 60
ROLLING = {  # the formula, the AR(1) of x and of the errors, and the power of |x| in their SD
    "Independent rows": ("y ~ x", 0, 0, 0),
    "The SD grows with x": ("y ~ x", 0, 0, 1),
    "x and errors AR 0.8": ("y ~ x", 0.8, 0.8, 0),
    "x and errors AR 0.95": ("y ~ x", 0.95, 0.95, 0),
    "Sums of 12 periods, x AR 0.95": ("lead(trailing_sum(y, 12), 12) ~ x", 0.95, 0, 0),
}
ALPHAS = {  # assets, whether the errors are lognormal, their AR(1), and the alphas' SD
    "25 assets": (25, False, 0, 0),
    "25, lognormal errors": (25, True, 0, 0),
    "25, errors AR 0.2": (25, False, 0.2, 0),
    "200, both": (200, True, 0.2, 0),
    "25, with alphas of SD 0.08": (25, False, 0, 0.08),
}
WALKS = {"2 walks": (1, ""), "2 and a trend": (1, " + t"), "11 walks": (10, "")}


def autoregress(shocks, rho):
    return lfilter([1], [1, -rho], shocks)


def rolling_coverage(formula, x_rho, y_rho, spread, errors):
    x, y = map(autoregress, np.random.default_rng(0).normal(size=(2, 300_000)), (x_rho, y_rho))
    data = {"t": np.arange(x.size), "x": x, "y": y * np.abs(x) ** spread}
    fits = bh.rolling(formula, data, window=WINDOW, time="t", errors=errors)
    misses = np.abs(fits.estimates["x"].to_numpy()[WINDOW:-WINDOW])
    margins = 1.96 * fits.std_errors["x"].to_numpy()[WINDOW:-WINDOW]
    return f"{np.mean(misses < margins):.0%}, {np.median(margins) / np.quantile(misses, 0.95):.2f}"


def alpha_rejections(rng, n_assets, is_skewed, rho, alpha, periods=120):
    factors, errors = rng.normal(0.15, 1, (3, periods)), rng.normal(size=(n_assets, periods))
    if is_skewed:
        errors = np.exp(errors) - np.exp(0.5)
    returns = rng.normal(1, 0.3, (n_assets, 3)) @ factors + autoregress(errors, rho)
    returns += alpha * rng.normal(size=(n_assets, 1))
    data = {f"a{i}": row for i, row in enumerate(returns)} | dict(zip("msh", factors, strict=True))
    # Neither joint test depends on the errors, and these are the quickest.
    fit = bh.factor_model(". ~ m + s + h", data, errors="classical", check_units=False)
    return [np.nan if np.isnan(t.p_value) else t.p_value < 0.05 for t in (fit.joint_test, fit.grs)]


def is_called_cointegrated(rng, count, trend, periods=150):
    y, *others = rng.normal(size=(count + 1, periods)).cumsum(axis=1)
    data = {f"x{j}": x for j, x in enumerate(others)}
    formula = f"y ~ {' + '.join(data)}{trend}"
    checks = bh.ols(formula, data | {"y": y, "t": np.arange(periods)}, time="t").check()
    return any((own.check, own.status) == ("stationarity", "minor") for own in checks.findings)


def share_of_runs(trial, design):
    return np.mean([trial(np.random.default_rng([3, run]), *design) for run in range(RUNS)], axis=0)


if __name__ == "__main__":
    for name, design in ROLLING.items():
        default, classical = (rolling_coverage(*design, errors) for errors in (None, "classical"))
        print(f"| {name} | {default} | {classical} |", flush=True)
    for name, design in ALPHAS.items():
        robust, grs = share_of_runs(alpha_rejections, design)
        print(f"| {name} | {robust:.0%} | {grs:.0%} |", flush=True)
    for name, design in WALKS.items():
        print(f"| {name} | {share_of_runs(is_called_cointegrated, design):.0%} |", flush=True)
