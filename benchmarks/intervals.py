"""How often conformal 95% prediction intervals hold a new outcome, and how wide they are."""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

import betahat as bh

HEADER = "| Data | Covered | In the noisiest tenth | Width over an oracle's |\n|---|--:|--:|--:|"
NEW_ROWS, TRIALS = 500, 200


def spreading(rows, draw_x, sd_of, rng):
    def table(count):
        x, z = draw_x(rng, count), rng.normal(size=count)
        return {"x": x, "z": z, "y": 2 * x + z + sd_of(x) * rng.normal(size=count)}

    new = table(NEW_ROWS)
    return bh.ols("y ~ x + z", table(rows)), new, sd_of(new["x"])


def grouped(count, size, share, rng, absorb=None):
    """`share` of the errors' variance is the group's. Unless they are absorbed, new groups follow."""

    def table(groups, levels, effects):
        x = levels[groups] + rng.normal(size=groups.size)
        own = np.sqrt(1 - share) * rng.normal(size=groups.size)
        return {"g": groups, "x": x, "y": x + np.sqrt(share) * effects[groups] + own}

    known = rng.normal(size=(2, count))
    data = table(np.repeat(np.arange(count), size), *known)
    model = bh.ols("y ~ x", data, cluster="g", absorb=absorb)
    if absorb:
        return model, table(rng.integers(count, size=NEW_ROWS), *known), np.sqrt(1 - share)
    return model, table(np.arange(NEW_ROWS), *rng.normal(size=(2, NEW_ROWS))), 1.0


def persistent(rows, rho, rng):
    shocks = rng.normal(size=(2, 50 + rows + NEW_ROWS))
    x, errors = lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 50:]
    data = {"t": np.arange(rows), "x": x[:rows], "y": (x + errors)[:rows]}
    return bh.ols("y ~ x", data, time="t"), {"x": x[rows:], "y": (x + errors)[rows:]}, 1.0


def uniform(rng, count):
    return rng.uniform(0, 10, count)


def skewed(rng, count):
    return rng.lognormal(0, 0.7, count)


def normal(rng, count):
    return rng.normal(size=count)


SCENARIOS = {
    "Equal SD, 100 rows": partial(spreading, 100, uniform, np.ones_like),
    "SD grows with x, 100 rows": partial(spreading, 100, uniform, lambda x: 0.5 + x),
    "The same, 1,000 rows": partial(spreading, 1000, uniform, lambda x: 0.5 + x),
    "SD proportional to a skewed x, 300 rows": partial(spreading, 300, skewed, np.abs),
    "SD proportional to abs(x), 300 rows": partial(spreading, 300, normal, np.abs),
    "SD of exp(x / 2), 2,000 rows": partial(spreading, 2000, normal, lambda x: np.exp(x / 2)),
    "15 groups of 20, with half of the variance": partial(grouped, 15, 20, 0.5),
    "15 groups of 40, with 90% of it": partial(grouped, 15, 40, 0.9),
    "15 groups of 20, with none of it": partial(grouped, 15, 20, 0.0),
    "8 groups of 30, with 70% of it": partial(grouped, 8, 30, 0.7),
    "15 absorbed groups of 20, with 95% of it": partial(grouped, 15, 20, 0.95, absorb="g"),
    "200 periods, AR(1) at 0.8": partial(persistent, 200, 0.8),
}


def run():
    for name, draw in SCENARIOS.items():
        rng, figures = np.random.default_rng(0), []
        for _ in range(TRIALS):
            model, new, sd = draw(rng)
            interval = model.predict_interval(new, kind="conformal")
            low, high = interval["low"].to_numpy(), interval["high"].to_numpy()
            inside, sd = (low <= new["y"]) & (new["y"] <= high), np.broadcast_to(sd, NEW_ROWS)
            noisiest = inside[sd >= np.quantile(sd, 0.9)].mean()
            figures.append([inside.mean(), noisiest, np.mean(high - low) / (3.92 * sd.mean())])
        overall, noisiest, width = np.mean(figures, axis=0)
        yield f"| {name} | {overall:.1%} | {noisiest:.1%} | {width:.2f} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(HEADER, *run(), sep="\n")
