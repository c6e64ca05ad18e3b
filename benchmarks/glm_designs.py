"""Simulated designs for generalised linear models, in the form of those in `designs`.

Each gives the last coefficient with its interval, less the truth, or a p-value under the null.
"""

import numpy as np
from scipy.special import expit

import betahat as bh
from benchmarks.designs import autoregressive, crossed, last, lognormal, normal, treated


def binary(rng, eta):
    return 1.0 * (rng.random(eta.size) < expit(eta))


def poisson(rng, eta):
    return rng.poisson(np.exp(eta))


def overdispersed(theta):
    return lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(theta, 1 / theta, eta.size))


def with_zeros(share):
    return lambda rng, eta: rng.poisson(np.exp(eta) / (1 - share)) * (rng.random(eta.size) > share)


def underdispersed(rng, eta):
    return rng.binomial(12, np.minimum(np.exp(eta) / 12, 1))


def gamma(shape):
    return lambda rng, eta: np.exp(eta) * rng.gamma(shape, 1 / shape, eta.size)


def skewed_costs(rng, eta):
    return np.exp(eta + rng.normal(-0.5, 1, eta.size))


def claims(rng, eta):
    return rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2)


def shares(rng, eta):
    return rng.beta(4 * expit(eta), 4 * expit(-eta))


def coefficient(formula, data, truth, **options):
    return tuple(np.array(last(bh.glm(formula, data, n_jobs=1, **options).coefficients)) - truth)


def plain(n, draw_y, family, intercept, slope=0.5, draw_x=normal, n_others=1):
    def design(rng):
        x, others = draw_x(rng, n), rng.normal(size=(n_others, n))
        while not np.ptp(y := draw_y(rng, intercept + slope * x + 0.3 * others[0])):
            pass
        data = {f"z{index}": values for index, values in enumerate(others)} | {"x": x, "y": y}
        return coefficient("y ~ .", data, slope, family=family)

    return design


def trials(n, size, precision):
    def design(rng):
        x = rng.normal(size=n)
        mean = expit(0.5 * x - 1)
        cured = rng.binomial(size, rng.beta(precision * mean, precision * (1 - mean)))
        return coefficient(f"cbind(y, {size} - y) ~ x", {"x": x, "y": cured}, 0.5)

    return design


def exposures(n, draw_y):
    def design(rng):
        x, exposure = rng.normal(size=n), rng.lognormal(sigma=1.0, size=n)
        data = {"x": x, "t": exposure, "y": draw_y(rng, 0.3 * x + np.log(exposure))}
        return coefficient("y ~ x + offset(log(t))", data, 0.3, family="poisson")

    return design


def surveyed(rng):
    x = rng.normal(size=400)
    data = {"x": x, "y": binary(rng, 0.5 * x), "w": rng.lognormal(5, 1, 400)}
    return coefficient("y ~ x", data, 0.5, weights="w")


def clustered(sizes, draw_y, family, intercept, draw_x=normal):
    def design(rng):
        group = np.repeat(range(len(sizes)), sizes)
        y = draw_y(rng, intercept + rng.normal(0, 0.6, len(sizes))[group])
        data = {"group": group, "x": draw_x(rng, len(sizes))[group], "y": y}
        return coefficient("y ~ x", data, 0.0, family=family, cluster="group")

    return design


def series(n, draw_y, family):
    def design(rng):
        x, shocks = autoregressive(rng, 0.8, 2, n)
        data = {"t": np.arange(n), "x": x, "y": draw_y(rng, 0.5 + 0.7 * shocks)}
        return coefficient("y ~ x", data, 0.0, family=family, time="t")

    return design


def panel(rng):
    unit, period = crossed(60, 12)
    x, shocks = (rng.normal(size=60)[unit] + rng.normal(size=12)[period] for _ in range(2))
    data = {"unit": unit, "period": period, "x": x, "y": poisson(rng, 0.4 * shocks)}
    return coefficient("y ~ x", data, 0.0, family="poisson", time="period", unit="unit")


def groups(count, size, draw_y, family, intercept):
    def design(rng):
        group = np.repeat(range(count), size)
        data = {"g": group, "y": draw_y(rng, np.full(group.size, intercept))}
        return bh.anova(bh.glm("y ~ factor(g)", data, family=family, n_jobs=1)).rows[0].p_value

    return design


def new_outcome(n, draw_y, family):
    def design(rng):
        x = rng.normal(size=n + 1)
        y = draw_y(rng, 1.5 + 0.5 * x)
        model = bh.glm("y ~ x", {"x": x[1:], "y": y[1:]}, family=family, n_jobs=1)
        return tuple(np.array(model.predict_interval({"x": x[:1]}).row(0)) - y[0])

    return design


NB = "negative_binomial"
GLM_DESIGNS = {
    "Two classes": {
        "30 rows": plain(30, binary, "binomial", 0, 1.0),
        "60 rows, 8 predictors": plain(60, binary, "binomial", 0, 1.0, n_others=7),
        "10 events in 1,000": plain(1000, binary, "binomial", -4.8),
        "Rare events, 20 of 200 exposed": plain(200, binary, "binomial", -3, 1.0, treated(20)),
        "A strong effect, often separated": plain(40, binary, "binomial", -0.5, 3.0, treated(12)),
        "Survey weights": surveyed,
    },
    "Shares": {
        "Fractions, 50 rows": plain(50, shares, "binomial", -1),
        "Overdispersed trials, 25 rows of 40": trials(25, 40, 6),
    },
    "Counts": {
        "Poisson, 20 rows": plain(20, poisson, "poisson", 1),
        "Overdispersed, 40 rows": plain(40, overdispersed(1), "poisson", 1),
        "Overdispersed, 500 rows": plain(500, overdispersed(0.5), "poisson", 1),
        "Overdispersed, skewed x": plain(200, overdispersed(1), "poisson", 1, 0.15, lognormal),
        "Overdispersed, uneven exposures": exposures(150, overdispersed(1)),
        "Underdispersed": plain(100, underdispersed, "poisson", 1.7, 0.1),
        "40% extra zeros": plain(150, with_zeros(0.4), "poisson", 1),
        "5 events in 1,000": plain(1000, poisson, "poisson", -5.5),
        "10 events in 500": plain(500, poisson, "poisson", -4),
        "Rare events, 30 of 300 exposed": plain(300, poisson, "poisson", -3, 0.7, treated(30)),
        "Overdispersed, 10 of 100 exposed": plain(
            100, overdispersed(1), "poisson", 0, 0.5, treated(10)
        ),
        "Negative binomial, 50 rows": plain(50, overdispersed(1), NB, 1),
        "Negative binomial, extra zeros": plain(150, with_zeros(0.4), NB, 1),
        "F test, 5 groups of 20": groups(5, 20, overdispersed(1), "poisson", 1.0),
    },
    "Amounts": {
        "Gamma, 30 rows": plain(30, gamma(1), "gamma", 1),
        "Gamma on lognormal costs": plain(200, skewed_costs, "gamma", 1),
        "Gamma, 10 of 100 exposed": plain(100, gamma(1), "gamma", 1, 0.5, treated(10)),
        "Tweedie, 100 rows": plain(100, claims, "tweedie", -1),
    },
    "Dependent rows": {
        "Two classes, 6 clusters of 40": clustered([40] * 6, binary, "binomial", 0),
        "Two classes, 4 of 12 clusters treated": clustered(
            [30] * 12, binary, "binomial", -1, treated(4)
        ),
        "Rare events, 20 clusters": clustered([30] * 20, binary, "binomial", -3.5, treated(10)),
        "Counts, 8 clusters of 20": clustered([20] * 8, poisson, "poisson", 1),
        "Counts, 15 clusters of 2 to 200": clustered(
            np.geomspace(2, 200, 15).astype(int), poisson, "poisson", 0
        ),
        "Counts, 3 of 20 clusters treated": clustered([15] * 20, poisson, "poisson", 0, treated(3)),
        "Counts over 100 periods, AR 0.8": series(100, poisson, "poisson"),
        "Two classes over 200 periods, AR 0.8": series(200, binary, "binomial"),
        "Counts in a panel with common shocks": panel,
    },
    "New outcomes": {
        "Overdispersed counts, as Poisson": new_outcome(200, overdispersed(2), "poisson"),
        "Negative binomial": new_outcome(200, overdispersed(2), NB),
        "Gamma, 50 rows": new_outcome(50, gamma(2), "gamma"),
        "Tweedie": new_outcome(200, claims, "tweedie"),
    },
}
