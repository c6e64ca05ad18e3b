"""How often nominal 95% intervals for a slope hold the truth, in 200 rows."""

import numpy as np
from scipy.signal import lfilter

import betahat as bh

HEADER = "| Data | Classical | `analyze` | Its errors |\n|---|--:|--:|---|"
ROWS, TRIALS = 200, 2000
SIZES = (4, 6, 8, 10, 14, 18, 22, 30, 38, 50)
CLUSTER = np.repeat(range(10), SIZES)


def spreading(x, rng):
    return {"x": x, "y": np.abs(x) * rng.normal(size=ROWS)}, {}


def persistent(rng):
    x, y = lfilter([1], [1, -0.7], rng.normal(size=(2, ROWS + 50)))[:, 50:]
    return {"x": x, "y": y, "t": np.arange(ROWS)}, {"time": "t"}


def shared(rng):
    return rng.normal(size=10)[CLUSTER] + rng.normal(size=ROWS)


def clustered(x, rng):
    return {"x": x, "y": shared(rng), "c": CLUSTER}, {"cluster": "c"}


SCENARIOS = {
    "Error SD proportional to abs(x), normal x": lambda rng: spreading(rng.normal(size=ROWS), rng),
    "The same, lognormal x": lambda rng: spreading(rng.lognormal(size=ROWS), rng),
    "x and errors both AR(1) at 0.7": persistent,
    "Ten clusters of 4 to 50 rows, continuous x": lambda rng: clustered(shared(rng), rng),
    "The same, three treated clusters": lambda rng: clustered(
        1.0 * (rng.permutation(10) < 3)[CLUSTER], rng
    ),
}


def run():
    for name, draw in SCENARIOS.items():
        rng, covered = np.random.default_rng(0), np.zeros(2)
        for _ in range(TRIALS):
            data, options = draw(rng)
            default = bh.ols("y ~ x", data, **(options or {"errors": "HC3", "adjust": True}))
            covered += [
                model.coefficients["p_value"][1] > 0.05
                for model in (bh.ols("y ~ x", data), default)
            ]
        assert (
            bh.analyze("y ~ x", data, compare=False, **options).model.covariance.label
            == default.covariance.label
        )
        yield (
            f"| {name} | {covered[0] / TRIALS:.1%} | {covered[1] / TRIALS:.1%} | {default.errors} |"
        )
