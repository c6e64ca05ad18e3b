"""Simulated designs in which the truth is zero, for the coverage study and its quick part in the tests.

A design is a function of a random generator. It gives an estimate with its interval, or a p-value.
"""

import numpy as np
from scipy.signal import lfilter

import betahat as bh

ROBUST = {"errors": "HC3", "adjust": True}  # what analyze uses


def last(table):
    return tuple(float(table[name][-1]) for name in ("estimate", "ci_low", "ci_high"))


def slope(formula, data, **options):
    return last(bh.ols(formula, data, n_jobs=1, **options).coefficients)


def autoregressive(rng, rho, *shape):
    shocks = rng.normal(size=(*shape[:-1], shape[-1] + 200))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[..., 200:]


def crossed(units, periods):
    return np.divmod(np.arange(units * periods), periods)


def spreading(n, draw_x, power, draw_error=lambda rng, n: rng.normal(size=n)):
    def design(rng):
        x = draw_x(rng, n)
        return slope("y ~ x", {"x": x, "y": draw_error(rng, n) * np.abs(x) ** power}, **ROBUST)

    return design


def normal(rng, n):
    return rng.normal(size=n)


def lognormal(rng, n):
    return rng.lognormal(size=n)


def small_arm(n, treated, spread):
    def design(rng):
        x = np.arange(n) < treated
        y = rng.normal(size=n) * np.where(x, spread, 1)
        return slope("y ~ x", {"x": 1.0 * x, "y": y}, **ROBUST)

    return design


def blocks(count, size):
    def design(rng):
        block, place = crossed(count, size)
        data = {"block": block, "x": place % 2, "y": rng.normal(size=block.size)}
        return slope("y ~ factor(block) + x", data, **ROBUST)

    return design


def unequal_groups(sizes):
    def design(rng):
        group = np.repeat(range(len(sizes)), sizes)
        y = rng.normal(size=group.size) / np.sqrt(np.array(sizes))[group]
        return bh.ols("y ~ factor(g)", {"g": group, "y": y}, n_jobs=1, **ROBUST).stats.f_p

    return design


def slope_in_a_small_group(rng):
    group, x = np.arange(150) < 10, rng.lognormal(sigma=0.6, size=150)
    data = {"x": x, "g": np.where(group, "b", "a"), "y": rng.normal(size=150) * (1 + 2 * group)}
    return last(bh.ols("y ~ x * g", data, n_jobs=1, **ROBUST).effects("x", by="g").table)


def mean_at_the_edge(rng):
    x = rng.exponential(size=80)
    model = bh.ols("y ~ poly(x, 2)", {"x": x, "y": rng.normal(size=80) * (1 + x)}, **ROBUST)
    return model.predict_interval({"x": [3.0]}, kind="confidence").row(0)[:3]


def clustered(sizes, draw_x, weight_skew=0.0):
    def design(rng):
        group = np.repeat(range(len(sizes)), sizes)
        x, weights = draw_x(rng, len(sizes))[group], rng.lognormal(0, weight_skew, len(sizes))
        y = rng.normal(size=len(sizes))[group] + rng.normal(size=group.size)
        data = {"group": group, "x": x, "y": y, "w": weights[group]}
        return slope("y ~ x", data, cluster="group", weights="w")

    return design


def treated(count):
    return lambda rng, n: 1.0 * (rng.permutation(n) < count)


def reform_data(rng, states, years, adopters, staggered=False):
    state, year = crossed(states, years)
    start = rng.integers(2, years - 1, states) if staggered else np.full(states, years // 2)
    y = autoregressive(rng, 0.7, states, years).ravel() + rng.normal(size=years)[year]
    x = 1.0 * (state < adopters) * (year >= start[state])
    return {"state": state, "year": year, "x": x, "y": y, "adopter": 1.0 * (state < adopters)}


def reform(*sizes, as_dummies=False):
    def design(rng):
        data = reform_data(rng, *sizes)
        if as_dummies:
            return slope("y ~ factor(state) + factor(year) + x", data, cluster="state")
        return slope("y ~ x", data, absorb=["state", "year"], cluster="state")

    return design


def event_study(rng):
    data = reform_data(rng, 40, 5, 12)
    data |= {f"d{year}": data["adopter"] * (data["year"] == year) for year in range(1, 5)}
    options = {"absorb": ["state", "year"], "cluster": "state", "n_jobs": 1}
    return bh.ols("y ~ d1 + d2 + d3 + d4", data, **options).stats.f_p


def panel_data(rng, units, periods, shock, rho=0.0):
    unit, t = crossed(units, periods)

    def draw():
        common = shock * autoregressive(rng, rho, periods)[t]
        return rng.normal(size=units)[unit] + common + rng.normal(size=t.size)

    return {"unit": unit, "t": t, "x": draw(), "y": draw(), "z": draw()}


def panel(*sizes, **options):
    options = options or {"time": "t", "unit": "unit"}
    return lambda rng: slope("y ~ x", panel_data(rng, *sizes), **options)


def panel_test(rng):
    return bh.ols(
        "y ~ x + z", panel_data(rng, 50, 20, 1), time="t", unit="unit", n_jobs=1
    ).stats.f_p


def panel_event(rng):
    data = panel_data(rng, 60, 25, 0.7)
    return slope("y ~ I(t == 12)", data, time="t", unit="unit")


def panel_overlap(rng):
    unit, t = crossed(40, 120)
    x = rng.normal(size=40)[unit]
    y = x * rng.normal(size=120)[t] + rng.normal(size=t.size)
    data = {"unit": unit, "t": t, "x": x, "y": y}
    return slope("lead(trailing_sum(y, 6), 6) ~ x", data, time="t", unit="unit")


def series(n, draw_x, draw_y, formula="y ~ x", **options):
    def design(rng):
        data = {"t": np.arange(n), "x": draw_x(rng, n), "y": draw_y(rng, n)}
        return slope(formula, data, time="t", **options)

    return design


def ar(rho):
    return lambda rng, n: autoregressive(rng, rho, n)


def window(first, length):
    return lambda _, n: 1.0 * ((np.arange(n) >= first) & (np.arange(n) < first + length))


def noisy_ar(rng, n):
    return autoregressive(rng, 0.9, n) + rng.normal(size=n)


def volatile(rng, n):
    return np.exp(0.7 * autoregressive(rng, 0.95, n)) * rng.normal(size=n)


def summed(length):
    return lambda rng, n: np.convolve(rng.normal(size=n + length - 1), np.ones(length), "valid")


def price(rng, n):
    return np.exp(0.02 * rng.normal(size=n).cumsum())


def series_test(rng):
    x, z, w, y = autoregressive(rng, 0.7, 4, 150)
    data = {"t": np.arange(150), "x": x, "z": z, "w": w, "y": y}
    return bh.ols("y ~ x + z + w", data, time="t", n_jobs=1).stats.f_p


def instrumented(count, strength, n=400, spread=0.0, clusters=None, term=-1):
    def design(rng):
        group = np.arange(n) % (clusters or n)

        def draw(*shape):
            return (
                rng.normal(size=(*shape, n))[..., group] + rng.normal(size=(*shape, n))
            ) / 2**0.5

        z, v, control = draw(count), draw(), draw()
        y = (0.9 * v + 0.44 * draw()) * np.abs(z[0]) ** spread
        x = z.sum(axis=0) * np.sqrt((strength - 1) / n) + v + control
        data = {f"z{j}": own for j, own in enumerate(z)}
        formula = "y ~ control + x | control + " + " + ".join(data)
        data |= {"x": x, "y": y, "control": control, "group": group}
        options = {"cluster": "group"} if clusters else ROBUST if spread else {}
        return last(bh.iv(formula, data, n_jobs=1, **options).coefficients[: 3 + term + 1])

    return design


def instruments_that_move_both(rng):
    z1, z2, v1, v2, e = rng.normal(size=(5, 500))
    data = {"z1": z1, "z2": z2, "x1": z1 + z2 + v1, "x2": z1 + 1.05 * z2 + v2}
    data["y"] = v1 - v2 + 0.3 * e
    return last(bh.iv("y ~ x1 + x2 | z1 + z2", data, n_jobs=1).coefficients)


def overlapping(horizon):
    return f"lead(trailing_sum(y, {horizon}), {horizon}) ~ x"


UNEQUAL = (4, 6, 8, 10, 14, 18, 22, 30, 38, 50)
DESIGNS = {
    "Rows": {
        "20, equal SD": spreading(20, normal, 0),
        "40, lognormal x, equal SD": spreading(40, lognormal, 0),
        "100, SD grows with x": spreading(100, normal, 1),
        "100, the same, lognormal x": spreading(100, lognormal, 1),
        "5,000, the same": spreading(5000, lognormal, 1),
        "60, errors from t(3)": spreading(60, normal, 0.5, lambda rng, n: rng.standard_t(3, n)),
        "60, exponential errors": spreading(
            60, normal, 0.5, lambda r, n: r.exponential(size=n) - 1
        ),
        "4 treated among 100, with 3 times the SD": small_arm(100, 4, 3),
        "6 blocks of 4": blocks(6, 4),
        "40 pairs": blocks(40, 2),
        "An effect in a group of 10": slope_in_a_small_group,
        "A quadratic's mean near the edge": mean_at_the_edge,
        "F test, 5 groups of 4 to 30": unequal_groups((4, 6, 10, 20, 30)),
        "F test, 14 groups of 3": unequal_groups((3,) * 14),
        "F test, 16 groups of 8": unequal_groups((8,) * 16),
    },
    "Clusters": {
        "6 of 20 rows": clustered((20,) * 6, normal),
        "10 of 4 to 50 rows": clustered(UNEQUAL, normal),
        "The same, 3 treated": clustered(UNEQUAL, treated(3)),
        "49, lognormal x": clustered((5,) * 49, lognormal),
        "52, lognormal x": clustered((5,) * 52, lognormal),
        "60, one with 40% of the rows": clustered((200,) + (5,) * 59, normal),
        "40, lognormal weights": clustered((5,) * 40, normal, 1.3),
        "2,000, 4 treated": clustered((3,) * 2000, treated(4)),
        "A reform in 3 of 30 states, absorbed": reform(30, 10, 3),
        "The same, as dummies": reform(30, 10, 3, as_dummies=True),
        "A staggered reform in 15 of 40": reform(40, 12, 15, True),
        "A reform in 6 of 1,500, over 20 years": reform(1500, 20, 6),
        "F test of an event study": event_study,
        "Two ways, 40 by 12": panel(40, 12, 1, cluster=["unit", "t"]),
        "Two ways, 200 by 4, one idle": panel(200, 4, 0, cluster=["unit", "t"]),
    },
    "Panels": {
        "100 x 20, common shocks": panel(100, 20, 1),
        "300 x 6, common shocks": panel(300, 6, 1),
        "12 x 80, common shocks": panel(12, 80, 1),
        "200 x 12, slight ones": panel(200, 12, 0.3),
        "300 x 4, none": panel(300, 4, 0),
        "100 x 15, none": panel(100, 15, 0),
        "50 x 40, shocks AR 0.7": panel(50, 40, 1, 0.7),
        "80 x 15, units absorbed": panel(80, 15, 1, time="t", unit="unit", absorb="unit"),
        "80 x 10, both absorbed": panel(80, 10, 1, time="t", unit="unit", absorb=["unit", "t"]),
        "An event in one period": panel_event,
        "A factor's returns, overlapping by 6": panel_overlap,
        "F test, common shocks": panel_test,
    },
    "Series": {
        "20, independent": series(20, normal, normal),
        "100, independent": series(100, normal, normal),
        "30, AR 0.6": series(30, ar(0.6), ar(0.6)),
        "60, AR 0.8": series(60, ar(0.8), ar(0.8)),
        "300, AR 0.95": series(300, ar(0.95), ar(0.95)),
        "3,000, AR 0.99": series(3000, ar(0.99), ar(0.99)),
        "100, AR -0.6": series(100, ar(0.6), ar(-0.6)),
        "250, AR 0.9 with noise": series(250, ar(0.9), noisy_ar),
        "500, volatility clusters": series(500, volatile, volatile),
        "A mean of 40, AR 0.6": series(40, normal, ar(0.6), "y ~ 1"),
        "A trend in 40, AR 0.5": series(40, normal, ar(0.5), "y ~ t"),
        "A trend in 150, AR 0.9": series(150, normal, ar(0.9), "y ~ t"),
        "An event of 1 in 60, AR 0.5": series(60, window(30, 1), ar(0.5)),
        "An event of 3 in 250": series(250, window(200, 3), normal),
        "An event of 10 in 100, AR 0.6": series(100, window(60, 10), ar(0.6)),
        "An event of 20 in 2,000, AR 0.7": series(2000, window(777, 20), ar(0.7)),
        "A break in the last 15 of 120, AR 0.5": series(120, window(105, 15), ar(0.5)),
        "Overlap of 4 in 80": series(80, ar(0.9), normal, overlapping(4)),
        "Overlap of 36 in 400": series(400, ar(0.97), normal, overlapping(36)),
        "Overlap of 250 in 5,000": series(5000, ar(0.995), normal, overlapping(250)),
        "The same 12, as a ratio of prices": series(
            240, ar(0.95), price, "log(lead(y, 12) / y) ~ x"
        ),
        "The same 12, by `horizon=`": series(240, ar(0.95), summed(12), horizon=12),
        "The same 12, not stated": series(240, ar(0.95), summed(12)),
        "One return, 12 ahead": series(240, ar(0.95), normal, "lead(y, 12) ~ x"),
        "F test of 3 terms, AR 0.7": series_test,
    },
    "Instruments": {
        "1, F = 2": instrumented(1, 2),
        "1, F = 12": instrumented(1, 12),
        "1, F = 35": instrumented(1, 35),
        "4, F = 5": instrumented(4, 5),
        "4, F = 38": instrumented(4, 38),
        "20, F = 15": instrumented(20, 15),
        "3, F = 150": instrumented(3, 150),
        "3, F = 4, unequal SD": instrumented(3, 4, spread=1),
        "3, F = 20, unequal SD": instrumented(3, 20, spread=1),
        "2, F = 15 before 25 clusters": instrumented(2, 15, clusters=25),
        "A control's coefficient, F = 5": instrumented(2, 5, term=-2),
        "Two regressors that move alike": instruments_that_move_both,
    },
}


def measure(design, runs, seed=0):
    """The coverage, and the median width over that of an oracle who knows the estimate's spread."""
    results = np.array([design(np.random.default_rng([seed, run])) for run in range(runs)])
    if results.ndim == 1:
        return float(np.mean(results > 0.05)), np.nan
    estimate, low, high = results.T
    width = np.median(high - low) / 2 / np.quantile(np.abs(estimate), 0.95)
    return float(np.mean((low <= 0) & (high >= 0))), float(width)
