"""How often the default 95% intervals of multinomial and ordinal models hold the truth."""

import numpy as np
from scipy.special import expit, logit, ndtr, softmax

import betahat as bh

HEADER = (
    "| Design | Coverage of each slope | Width over an oracle's | Firth's | Proportional odds"
    " rejected at 5% |\n|---|---|---|---|---|"
)
REPEATS = 400
# Rows, the shares of four classes before any slopes, and the other options.
DESIGNS = {
    "60 rows": (60, [1, 1, 1, 1], {}),
    "500 rows": (500, [1, 1, 1, 1], {}),
    "400 rows, a class of 3%": (400, [12, 10, 10, 1], {}),
    "300 rows, skewed weights": (300, [1, 1, 1, 1], {"weights": "w"}),
    "12 uneven clusters": (480, [1, 1, 1, 1], {"cluster": "g"}),
    "200 periods, persistent": (200, [1, 1, 1, 1], {"time": "t"}),
}


def _normal(rng, groups, options):
    """Standard normal values, which share their cluster's or follow the last period's."""
    values = rng.normal(size=groups.size)
    if "cluster" in options:
        return np.sqrt(0.7) * values + np.sqrt(0.3) * rng.normal(size=12)[groups]
    if "time" in options:
        for period in range(1, values.size):
            values[period] = 0.6 * values[period - 1] + 0.8 * values[period]
    return values


def _table(rng, family, n_rows, shares, options):
    """Rows are dependent through a copula, which leaves each one's probabilities as they are."""
    groups = (12 * np.linspace(0, 1, n_rows, endpoint=False) ** 1.5).astype(int)
    x, d = _normal(rng, groups, options), 1.0 * (_normal(rng, groups, options) > 0.4)
    shares = np.array(shares) / sum(shares)
    if family == "ordinal":
        truth = np.array([0.7, -0.5])
        below = expit(logit(shares.cumsum()[:-1])[:, None] - truth @ [x, d])
    else:
        truth = np.array([[0, 0], [0.4, 0], [0.7, -0.5], [-0.3, 0.5]])
        below = softmax(np.log(shares)[:, None] + truth @ [x, d], axis=0).cumsum(axis=0)[:-1]
        truth = truth[1:].ravel()
    y = (ndtr(_normal(rng, groups, options)) > below).sum(axis=0)
    roles = {"w": rng.lognormal(0, 0.8, n_rows), "g": groups, "t": np.arange(n_rows)}
    return {"y": y, "x": x, "d": d, **roles}, truth


def _row(family, name, n_rows, shares, options):
    rng, found, n_firth, p_values = np.random.default_rng(0), [], 0, []
    while len(found) < REPEATS:
        data, truth = _table(rng, family, n_rows, shares, options)
        if np.unique(data["y"]).size < 4:
            continue
        model = bh.glm("y ~ x + d", data, family=family, **options)
        columns = model.coefficients.select("estimate", "ci_low", "ci_high").to_numpy().T
        found.append(columns[:, [term.endswith(("x", "d")) for term in model.terms]] - truth)
        n_firth += model.method == "firth"
        if family == "ordinal":
            p_values.append(model.check()["proportional_odds"].p_value)
    errors, low, high = np.swapaxes(found, 0, 1)
    coverage = ((low <= 0) & (high >= 0)).mean(axis=0)
    width = np.median(high - low, axis=0) / (2 * np.quantile(np.abs(errors), 0.95, axis=0))
    rejected = f"{np.mean(np.array(p_values) < 0.05):.0%}" if p_values else ""
    return (
        f"| {family.capitalize()}, {name} | {coverage.min():.1%} to {coverage.max():.1%} |"
        f" {width.mean():.2f} | {n_firth / REPEATS:.0%} | {rejected} |"
    )


def run():
    for family in ("multinomial", "ordinal"):
        for name, design in DESIGNS.items():
            yield _row(family, name, *design)
