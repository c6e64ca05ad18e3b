"""How often the default 95% intervals of robust and quantile fits hold the truth, which is zero."""

from functools import cache, partial

import numpy as np
from scipy import stats

from benchmarks.designs import autoregressive, crossed, measure
from benchmarks.interval_coverage import HEADER as HEADER
from betahat.linear.quantile.fit import quantile_regression
from betahat.linear.robust.fit import robust_regression

RUNS = 400
NORMAL, SKEWED, HEAVY = stats.norm(), stats.lognorm(0.8), stats.t(2)


def noise(law, quantile, normals):
    """With the ranks of `normals`, and with that quantile at zero."""
    return law.ppf(stats.norm.cdf(normals)) - law.ppf(quantile)


def independent(n, law=NORMAL, spread=0.0, others=1, draw_x=None):
    """The errors' SD is 1 + `spread` * x."""

    def draw(rng, quantile):
        x = rng.uniform(0, 2, n) if draw_x is None else draw_x(rng, n)
        y = noise(law, quantile, rng.normal(size=n)) * (1 + spread * x)
        return {f"z{i}": rng.normal(size=n) for i in range(others)} | {"x": x, "y": y}, {}

    return draw


def skewed_x(rng, n):
    return rng.lognormal(0, 0.8, n)


def small_arm(rng, n):
    return 1.0 * (np.arange(n) < n // 8)


def contaminated(n):
    def draw(rng, quantile):
        x, y = rng.normal(size=(2, n))
        is_wild = np.arange(n) < 0.15 * n
        return {"x": x + 5 * is_wild, "y": y + 15 * is_wild}, {}

    return draw


def discrete(n, draw_y, is_binary=True):
    def draw(rng, quantile):
        x = np.arange(n) % 2.0 if is_binary else rng.normal(size=n)
        return {"x": x, "y": draw_y(rng, n)}, {}

    return draw


def counts(mean):
    return lambda rng, n: rng.poisson(mean, n)


def rounded(rng, n):
    return np.round(4 * rng.normal(size=n))


def clustered(count, size, law=NORMAL, is_treatment=False):
    def draw(rng, quantile):
        group = crossed(count, size)[0]
        x, e = (rng.normal(size=(2, count))[:, group] + rng.normal(size=(2, group.size))) / 2**0.5
        data = {"x": group % 2.0 if is_treatment else x, "y": noise(law, quantile, e)}
        return data, {"cluster": group}

    return draw


def persistent(n, rho):
    def draw(rng, quantile):
        x, e = autoregressive(rng, rho, 2, n)
        return {"x": x, "y": noise(NORMAL, quantile, e)}, {"time": np.arange(n)}

    return draw


def interval(fit, draw, quantile=0.5, row=-1):
    def design(rng):
        data, roles = draw(rng, quantile)
        table = fit("y ~ .", data, n_jobs=1, **roles)._coefficient_columns()
        return tuple(table[name][row] for name in ("estimate", "ci_low", "ci_high"))

    return design


def skewed_intercept(method, n):
    """The truth is the estimate from very many evenly spaced quantiles of the errors."""
    fit = partial(robust_regression, method=method)

    @cache
    def centre():
        return fit("y ~ 1", {"y": SKEWED.ppf((np.arange(20_000) + 0.5) / 20_000)}).intercept

    def draw(rng, quantile):
        return {"x": rng.normal(size=n), "y": SKEWED.rvs(n, random_state=rng) - centre()}, {}

    return interval(fit, draw, row=0)


def at(quantile, draw, row=-1):
    return interval(partial(quantile_regression, quantile=quantile), draw, quantile, row)


def equal_slopes(quantiles, draw):
    def design(rng):
        data, roles = draw(rng, 0.5)
        model = quantile_regression("y ~ .", data, quantile=quantiles, n_jobs=1, **roles)
        return model.test_equal_slopes().p_value

    return design


ROBUST = {
    "20 rows": independent(20),
    "40 rows, 6 slopes": independent(40, others=5),
    "30 rows, skewed errors": independent(30, SKEWED),
    "50 rows, t errors on 2 df": independent(50, HEAVY),
    "60 rows, SD growing with a skewed x": independent(60, spread=2, draw_x=skewed_x),
    "300 rows, SD growing with a skewed x": independent(300, spread=2, draw_x=skewed_x),
    "An arm of 8 in 64, with three times the SD": independent(64, spread=2, draw_x=small_arm),
    "100 counts": discrete(100, counts(3)),
    "8 clusters of 20": clustered(8, 20),
    "12 clusters of 10, half treated, skewed errors": clustered(12, 10, SKEWED, True),
    "120 periods, AR(1) at 0.7": persistent(120, 0.7),
}
DESIGNS = {
    "MM": {name: interval(robust_regression, draw) for name, draw in ROBUST.items()}
    | {"60 rows, 15% of them wild in x and y": interval(robust_regression, contaminated(60))}
    | {"200 rows, skewed errors, intercept": skewed_intercept("MM", 200)},
    "Huber": {
        name: interval(partial(robust_regression, method="huber"), draw)
        for name, draw in ROBUST.items()
    }
    | {"200 rows, skewed errors, intercept": skewed_intercept("huber", 200)},
    "Quantile": {
        "0.5; 20 rows": at(0.5, independent(20)),
        "0.5; 40 rows, 6 slopes": at(0.5, independent(40, others=5)),
        "0.5; 200 rows": at(0.5, independent(200)),
        "0.25; 50 rows, skewed errors": at(0.25, independent(50, SKEWED)),
        "0.9; 60 rows": at(0.9, independent(60)),
        "0.9; 100 rows, skewed errors": at(0.9, independent(100, SKEWED)),
        "0.9; the same, intercept": at(0.9, independent(100, SKEWED), row=0),
        "0.1; 100 rows, skewed errors": at(0.1, independent(100, SKEWED)),
        "0.95; 200 rows, t errors on 2 df": at(0.95, independent(200, HEAVY)),
        "0.99; 1,000 rows": at(0.99, independent(1000)),
        "0.5; 60 rows, SD growing with a skewed x": at(
            0.5, ROBUST["60 rows, SD growing with a skewed x"]
        ),
        "0.9; 300 rows, SD growing with a skewed x": at(
            0.9, ROBUST["300 rows, SD growing with a skewed x"]
        ),
        "0.5; an arm of 8 in 64, with three times the SD": at(
            0.5, independent(64, spread=2, draw_x=small_arm)
        ),
        "0.5; 100 counts in two arms": at(0.5, discrete(100, counts(3))),
        "0.5; 400 counts, with the median at a step": at(0.5, discrete(400, counts(2.67))),
        "0.5; the same, along a number": at(0.5, discrete(400, counts(2.67), is_binary=False)),
        "0.75; 200 rounded outcomes": at(0.75, discrete(200, rounded, is_binary=False)),
        "0.5; 8 clusters of 20": at(0.5, clustered(8, 20)),
        "0.9; 15 clusters of 20": at(0.9, clustered(15, 20)),
        "0.5; 12 clusters of 10, half treated, skewed errors": at(
            0.5, clustered(12, 10, SKEWED, True)
        ),
        "0.5; 120 periods, AR(1) at 0.7": at(0.5, persistent(120, 0.7)),
        "0.1; 300 periods, AR(1) at 0.7": at(0.1, persistent(300, 0.7)),
    },
    "Equal slopes": {
        "Quartiles; 100 rows": equal_slopes([0.25, 0.5, 0.75], independent(100)),
        "0.1, 0.5 and 0.9; 400 rows, skewed errors": equal_slopes(
            [0.1, 0.5, 0.9], independent(400, SKEWED)
        ),
        "Quartiles; 20 clusters of 15": equal_slopes([0.25, 0.5, 0.75], clustered(20, 15)),
        "Quartiles; 300 periods, AR(1) at 0.7": equal_slopes(
            [0.25, 0.5, 0.75], persistent(300, 0.7)
        ),
    },
}


def run():
    for kind, designs in DESIGNS.items():
        for name, design in designs.items():
            coverage, width = measure(design, RUNS, seed=2027)
            yield f"| {kind} | {name} | {coverage:.1%} | {'' if np.isnan(width) else f'{width:.2f}'} |"
