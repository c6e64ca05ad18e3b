"""How often cointegration and Granger's test find what is not there, and miss what is."""

import contextlib

import numpy as np
from scipy.signal import lfilter

import betahat as bh

N_RUNS, N_SCANS = 500, 100
HEADER = (
    "| Changes | Periods | Unrelated walks called cointegrated | Any of 45 such pairs | Related ones found"
    " | The slope's interval covers | False Granger causes: in walks | In their changes |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|"
)
CHANGES = {
    "Independent": lambda rng, n: rng.normal(size=n),
    "AR 0.5": lambda rng, n: lfilter([1], [1, -0.5], rng.normal(size=n)),
    "MA -0.4": lambda rng, n: lfilter([1, -0.4], [1], rng.normal(size=n)),
    "Heavy tails, in spells": lambda rng, n: (
        rng.standard_t(5, n) * np.exp(lfilter([0.2], [1, -0.95], rng.normal(size=n)))
    ),
}


def measure(draw, length):
    rng = np.random.default_rng(7)
    false, scans, found, covered, in_walks, in_changes = ([] for _ in range(6))
    for run in range(N_RUNS):
        changes = {name: draw(rng, length) for name in "yx"}
        walks = {name: values.cumsum() for name, values in changes.items()}
        in_walks.append(bh.granger("y ~ x", walks).p_value < 0.05)
        in_changes.append(bh.granger("y ~ x", changes).p_value < 0.05)
        spread = lfilter([1], [1, 25 / length - 1], changes["y"] + 0.6 * changes["x"])
        with contextlib.suppress(bh.BetahatError):  # a walk that seems stationary
            false.append(bh.cointegration("y ~ x", walks).is_cointegrated)
            related = bh.cointegration("y ~ x", walks | {"y": 2 * walks["x"] + spread})
            found.append(related.is_cointegrated)
            if related.is_cointegrated:
                slope = related.coefficients
                covered.append(slope["ci_low"][0] < 2 < slope["ci_high"][0])
        if run < N_SCANS:
            many = {f"s{index}": draw(rng, length).cumsum() for index in range(10)}
            scans.append(bool(bh.cointegration(". ~ .", many).pairs))
    return [f"{np.mean(hits):.1%}" for hits in (false, scans, found, covered, in_walks, in_changes)]


def run():
    for name, draw in CHANGES.items():
        for length in (50, 250):
            yield f"| {' | '.join([name, str(length), *measure(draw, length)])} |"
