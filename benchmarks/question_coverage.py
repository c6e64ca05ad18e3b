"""How often the default 95% intervals of pairs, functions of coefficients and event studies hold."""

import numpy as np
from scipy.special import expit

import betahat as bh

HEADER = "| Question | Design | Coverage | Width over an oracle's | Remark |\n|---|---|--:|--:|---|"
REPEATS = 400


def _ends(table):
    return table.select("estimate", "ci_low", "ci_high").to_numpy()


def _coverage(errors):
    """`errors` holds each repeat's estimates and ends, less the truth. All must hold at once."""
    return f"{((errors[..., 1] <= 0) & (errors[..., 2] >= 0)).all(axis=1).mean():.1%}"


def _row(question, design, errors, remark=""):
    scaled = np.abs(errors[..., 0]) / np.median(np.abs(errors[..., 0]), axis=0)
    oracle = 2 * np.quantile(scaled.max(axis=1), 0.95) * np.median(np.abs(errors[..., 0]), axis=0)
    width = np.mean(np.median(errors[..., 2] - errors[..., 1], axis=0) / oracle)
    shown = f"{width:.2f}" if np.isfinite(width) else "no bounds"
    return f"| {question} | {design} | {_coverage(errors)} | {shown} | {remark} |"


def _function(text, design, a, b, truth, n_clusters=0):
    """`a` and `b` are the true coefficients, in about their own standard errors."""
    rng, found, rows = (
        np.random.default_rng(0),
        {"fieller": [], "delta": []},
        120 if n_clusters else 30,
    )
    groups = np.arange(rows) % (n_clusters or rows)
    for _ in range(REPEATS):
        x, z, noise = rng.normal(size=(3, rows))[:, groups] + rng.normal(size=(3, rows)) * bool(
            n_clusters
        )
        error = (n_clusters or rows) ** -0.5
        data = {"y": (a * x + b * z) * error + noise, "a": x, "b": z, "g": groups}
        model = bh.ols("y ~ a + b", data, cluster="g" if n_clusters else None)
        for method, kept in found.items():
            kept.append(
                _ends(model.estimate(text, method=method).table) - truth(a * error, b * error)
            )
    errors = np.array(found["fieller"])
    delta, unbounded = _coverage(np.array(found["delta"])), np.isinf(errors[..., 2]).mean()
    remark = f"delta method {delta}; {unbounded:.0%} unbounded"
    return _row(f"`{text}`", design, errors, remark)


def _pairs(design, sizes, draw, means, fit):
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    first, second = np.triu_indices(len(sizes), 1)
    truth, errors = (np.array(means)[first] - np.array(means)[second])[:, None], []
    for _ in range(REPEATS):
        data = {
            "y": draw(rng, np.array(means)[levels], levels),
            "f": levels,
            "g": np.arange(levels.size) % 8,
        }
        errors.append(_ends(fit("y ~ factor(f)", data).pairs("f").table) - truth)
    return _row("All pairs", design, np.array(errors))


def _panel(rng, starts, n_never, noise):
    """Twelve periods. Effects grow, faster for earlier adopters, and errors persist."""
    first = np.append(starts, np.full(n_never, np.nan))[:, None]
    errors = rng.normal(size=(first.size, 12))
    if noise == "skewed":
        errors = rng.exponential(size=errors.shape) - 1
    for period in range(1, 12):
        errors[:, period] += 0.7 * errors[:, period - 1]
    if noise == "unequal":
        errors[: len(starts)] *= 3
    unit, time = np.indices(errors.shape)
    since = time - first
    effects = np.where(since >= 0, (since + 1) * (1 + 0.02 * (12 - first)), 0.0)
    y = rng.normal(size=first.shape) + rng.normal(size=12) + effects + errors
    columns = {"y": y, "unit": unit, "time": time, "treated": since >= 0}
    is_compared = (since >= 0) & (~(since >= 0)).any(axis=0)
    truth = effects[is_compared].mean(), effects[is_compared & (since == 1)].mean()
    return {name: values.ravel() for name, values in columns.items()}, truth


def _event_study(design, starts, n_never, noise="normal"):
    rng, overall, second, p_values = np.random.default_rng(0), [], [], []
    for _ in range(REPEATS):
        data, truth = _panel(rng, starts, n_never, noise)
        study = bh.event_study("y ~ 1", data, unit="unit", time="time", treated="treated")
        overall.append(_ends(study.overall) - truth[0])
        second.append(_ends(study.table.filter(period=1)) - truth[1])
        p_values.append(study.pre_test.p_value)
    rejected = np.mean(np.array(p_values) < 0.05)
    remark = f"period 1: {_coverage(np.array(second))}; earlier periods rejected in {rejected:.1%}"
    return _row("Imputation, overall", design, np.array(overall), remark)


def run():
    for strength in (0.5, 2, 6):
        yield _function("a / b", f"30 rows, t of b {strength:g}", 8, strength, np.divide)
    yield _function("a / b", "12 clusters, t of b 3", 8, 3, np.divide, n_clusters=12)
    yield _function("a * b", "30 rows, t of each 2", 2, 2, np.multiply)

    def robust(formula, data):
        return bh.ols(formula, data, errors="HC3", adjust=True)

    def normal(rng, means, levels):
        return rng.normal(means)

    def uneven(rng, means, levels):
        return rng.normal(means, 4.0 - levels)

    def clustered(rng, means, levels):
        return rng.normal(means) + rng.normal(size=(4, 8))[levels, np.arange(levels.size) % 8]

    yield _pairs("4 groups of 5", [5] * 4, normal, [0, 0, 1, 2], bh.ols)
    yield _pairs(
        "The smallest group varies most; robust", [5, 8, 15, 30], uneven, [0, 0, 1, 2], robust
    )
    yield _pairs(
        "8 clusters", [32] * 4, clustered, [0, 0, 1, 2], lambda *given: bh.ols(*given, cluster="g")
    )
    yield _pairs(
        "Logit, 3 groups of 25",
        [25] * 3,
        lambda rng, means, _: rng.random(75) < means,
        expit([-1, 0, 1]),
        bh.glm,
    )
    yield _pairs(
        "Poisson, 3 groups of 12",
        [12] * 3,
        lambda rng, means, _: rng.poisson(means),
        [1, 2, 5],
        lambda *given: bh.glm(*given, family="poisson"),
    )

    yield _event_study("30 of 50 units treated", [4, 6, 9] * 10, 20)
    yield _event_study("All 24 units treated", [4, 6, 8, 11] * 6, 0)
    yield _event_study("5 of 40 treated, skewed errors", [4, 5, 6, 8, 9], 35, "skewed")
    yield _event_study("3 of 40 treated, with 3 times the SD", [4, 6, 9], 37, "unequal")
    yield _event_study("2 of 30 treated", [5, 8], 28)
    yield _event_study("4 of 8 treated", [4, 6, 6, 9], 4)
