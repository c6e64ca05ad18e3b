"""Coverage and size of conformal sets for classes, and of conformal intervals for counts and amounts."""

import warnings

import numpy as np
from scipy import special, stats

import betahat as bh

HEADER = (
    "| Data | Model | Covered | In the rarest class, or the tenth with the highest mean | Size |"
    " An oracle's |\n|---|---|--:|--:|--:|--:|"
)
LEVEL, NEW_ROWS, GROUP_SIZE = 0.9, 4000, 20
CLASSES = {  # name: rows, each class's intercept, and the SD of a group's effect
    "Two even classes, 100 rows": (100, [0, 0], 0),
    "A class of 3%, 1,000 rows": (1000, [0, -4.4], 0),
    "Four classes, one of 2%, 1,000 rows": (1000, [0, 0, -1, -3.8], 0),
    "Three classes in 30 groups of 20": (600, [0, 0, -1], 1),
}
AMOUNTS = {  # name: rows, the family that is fitted, the mean's level, and the true distribution
    "Poisson, mean 0.3, 500 rows": (500, "poisson", 0.3, stats.poisson),
    "Overdispersed, mean 8, 500 rows": (500, "poisson", 8, lambda m: stats.nbinom(1, 1 / (1 + m))),
    "Lognormal amounts, 100 rows": (100, "gamma", 50, lambda m: stats.lognorm(1, scale=m)),
    "Amounts with zeros, 500 rows": (500, "tweedie", 50, lambda m: _WithZeros(m)),
}


class _WithZeros:
    """Half of the outcomes are 0, whatever the mean, which is not as Tweedie has it."""

    def __init__(self, means):
        self.amounts = stats.gamma(2, scale=means)

    def ppf(self, shares):
        return self.amounts.ppf(np.maximum(2 * shares - 1, 0))


def _tables(columns, rows):
    return [{k: v[part] for k, v in columns.items()} for part in (slice(rows), slice(rows, None))]


def class_trial(design, model, rng, by_class=True):
    rows, intercepts, spread = CLASSES[design]
    count, k = rows + NEW_ROWS, len(intercepts)
    x, groups = rng.normal(size=(3, count)), np.arange(count) // GROUP_SIZE
    angles = 2 * np.pi * np.arange(k)[:, None] / k
    eta = np.c_[intercepts] + (np.cos(angles) * x[0] + np.sin(angles) * x[1]) * (
        1.5 if k > 2 else 0.8
    )
    truth = special.softmax(eta, axis=0)
    y = (eta + spread * rng.normal(size=(k, count))[:, groups] + rng.gumbel(size=eta.shape)).argmax(
        0
    )
    old, new = _tables(
        {"a": x[0], "b": x[1], "c": x[2], "g": groups, "y": np.array(list("pqrs"))[y]}, rows
    )
    grouping = {"cluster" if model == "glm" else "group": "g"} if spread else {}
    fit = getattr(bh, model)("y ~ a + b + c", old, **grouping)
    members = fit.predict_set(new, level=LEVEL, by_class=by_class).to_numpy()[:, 2:].astype(bool)
    y, truth = y[rows:], truth[:, rows:]
    is_covered = members[np.arange(NEW_ROWS), y]
    cuts = np.array([[np.quantile(truth[c, y == c], 1 - LEVEL)] for c in range(k)])
    oracle = ((truth >= cuts) | (truth == truth.max(axis=0))).sum(axis=0)
    return is_covered.mean(), is_covered[y == k - 1].mean(), members.sum(1).mean(), oracle.mean()


def amount_trial(design, model, rng):
    rows, family, level, distribution = AMOUNTS[design]
    x, exposure = rng.normal(size=rows + NEW_ROWS), rng.uniform(0.2, 2, rows + NEW_ROWS)
    means = level * exposure * np.exp(0.6 * x - 0.28)
    y = distribution(means).ppf(rng.random(x.size))
    old, new = _tables({"x": x, "t": exposure, "y": y}, rows)
    formula, option = "y ~ x + offset(log(t))", "loss" if model == "boost" else "family"
    fit = getattr(bh, model)(formula, old, **{option: family})
    ends = fit.predict_interval(
        new, level=LEVEL, **({"kind": "conformal"} if model == "glm" else {})
    )
    low, high, means = ends["low"].to_numpy(), ends["high"].to_numpy(), means[rows:]
    is_covered = (low <= new["y"]) & (new["y"] <= high)
    oracle = np.diff(distribution(means).ppf(np.array([[1 - LEVEL], [1 + LEVEL]]) / 2), axis=0)
    is_high = means > np.quantile(means, 0.9)
    return is_covered.mean(), is_covered[is_high].mean(), np.mean(high - low), oracle.mean()


def _row(design, name, results):
    covered, hardest, size, oracle = np.mean(results, axis=0)
    return f"| {design} | {name} | {covered:.1%} | {hardest:.1%} | {size:.3g} | {oracle:.3g} |"


def run(class_models=("glm", "forest"), amount_models=("glm", "boost"), count=20):
    def rngs():
        return map(np.random.default_rng, range(count))

    for design in CLASSES:
        for model in class_models:
            yield _row(design, model, [class_trial(design, model, rng) for rng in rngs()])
        if "%" in design:
            pooled = [class_trial(design, "glm", rng, by_class=False) for rng in rngs()]
            yield _row(design, "glm, `by_class=False`", pooled)
    for design in AMOUNTS:
        for model in amount_models:
            yield _row(design, model, [amount_trial(design, model, rng) for rng in rngs()])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(HEADER, *run(), sep="\n")
