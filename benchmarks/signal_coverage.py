"""How often a signal's intervals hold the truth, and how often noise is called a signal."""

import numpy as np
from scipy.signal import lfilter

import betahat as bh

N_RUNS, N_SCANS, N_UNITS = 400, 100, 40
TERMS = ("ic", "long_short", "sharpe", "alpha")
HEADER = (
    "| Design | Periods | IC covers | Width | Long-short | Sharpe | Alpha | IC at the longest horizon"
    " | A plain t test of the IC | Any of 10 useless signals found |\n|---|" + "--:|" * 9
)
# The periods, the span of a return, its tails' df, and the persistence of the signal's own premium.
DESIGNS = {
    "Monthly": (120, 1, None, 0.0),
    "Short": (24, 1, None, 0.0),
    "Heavy tails, in spells": (120, 1, 3, 0.0),
    "A premium that comes and goes": (120, 1, None, 0.8),
    "Held for 12 periods": (240, 12, None, 0.0),
    "Held for 12, short": (96, 12, None, 0.0),
}


def panel(rng, n_periods, tails, persistence, n_signals=1):
    """Slow signals that tilt towards a risk, whose premium averages zero."""
    shape = (n_periods + 60, N_UNITS)
    signals = lfilter([0.2], [1, -0.98], rng.normal(size=(n_signals, *shape)), axis=1)
    noise = rng.normal(size=shape) if tails is None else rng.standard_t(tails, shape) / 2
    premium = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=shape[0]))
    market = rng.normal(0.005, 0.04, (shape[0], 1))
    risk = 0.06 * noise + 0.01 * premium[:, None] * np.roll(signals[0], 1, axis=0)
    if tails is not None:
        risk *= np.exp(lfilter([0.15], [1, -0.95], rng.normal(size=shape[0])))[:, None]
    columns = {"r": np.maximum(market + risk, -0.9), "m": market + 0 * risk}
    columns["price"] = (1 + columns["r"]).cumprod(axis=0)
    columns |= {f"x{index}": values for index, values in enumerate(signals)}
    t, unit = np.divmod(np.arange(n_periods * N_UNITS), N_UNITS)
    return {"t": t, "unit": unit} | {name: values[60:].ravel() for name, values in columns.items()}


def measure(n_periods, span, tails, persistence):
    rng, outcome = np.random.default_rng(7), f"lead(returns(price, {span}), {span})"
    options = {"time": "t", "unit": "unit", "factors": ["m"]}
    covered, ics, margins, scans = [], [], [], []
    for run in range(N_RUNS):
        found = bh.signal(f"{outcome} ~ x0", panel(rng, n_periods, tails, persistence), **options)
        table, by_period = found.estimates, found.table["ic"]
        assert tuple(table["term"]) == TERMS
        plain = by_period.mean() / by_period.std() * np.sqrt(by_period.len())
        covered.append(
            [*(table["p_value"] > 0.05), found.by_horizon["p_value"][-1] > 0.05, abs(plain) < 1.96]
        )
        ics.append(found.ic)
        margins.append(table["ci_high"][0] - found.ic)
        if run < N_SCANS:
            formula = f"{outcome} ~ {' + '.join(f'x{index}' for index in range(10))}"
            data = panel(rng, n_periods, tails, persistence, 10)
            scans.append(
                bool(bh.signal(formula, data, time="t", unit="unit", horizons=[span]).found)
            )
    first, *others = (f"{share:.1%}" for share in np.mean(covered, axis=0))
    width = np.median(margins) / np.quantile(np.abs(ics), 0.95)
    return [first, f"{width:.2f}", *others, f"{np.mean(scans):.0%}"]


def run():
    for name, design in DESIGNS.items():
        yield f"| {' | '.join([name, str(design[0]), *measure(*design)])} |"
