"""The coverage of rolling fits' intervals when the weights decay, and their width over an oracle's."""

import numpy as np

import betahat as bh
from benchmarks.series_coverage import ROLLING, autoregress

HALFLIVES = (5, 20, 60)
HEADER = (
    f"| Design | {' | '.join(f'Half-life {length}' for length in HALFLIVES)} | 20, classical |\n"
    + "|---" * (len(HALFLIVES) + 2)
    + "|"
)


def coverage(formula, x_rho, y_rho, spread, halflife, errors=None):
    x, y = map(autoregress, np.random.default_rng(0).normal(size=(2, 400_000)), (x_rho, y_rho))
    data = {"t": np.arange(x.size), "x": x, "y": y * np.abs(x) ** spread}
    fits = bh.rolling(formula, data, halflife=halflife, time="t", errors=errors)
    misses = np.abs(fits.estimates["x"].to_numpy()[100:-100])
    margins = 1.96 * fits.std_errors["x"].to_numpy()[100:-100]
    return f"{np.mean(misses < margins):.0%}, {np.median(margins) / np.quantile(misses, 0.95):.2f}"


def run():
    for name, design in ROLLING.items():
        cells = [coverage(*design, length) for length in HALFLIVES]
        yield f"| {name} | {' | '.join(cells)} | {coverage(*design, 20, 'classical')} |"
