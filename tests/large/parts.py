"""A table whose first rows say little of the rest, and fits that must not notice how it is divided."""

import numpy as np
import pandas as pd
from support import close


def table(n=3_000):
    rng, i = np.random.default_rng(0), np.arange(n)
    x, z, e = rng.normal(size=(3, n))
    data = pd.DataFrame({"t": i, "x": x + i / 500, "z": z, "w": rng.uniform(0.5, 2, n)})
    data["g"] = np.where(
        i > n - 40, "a", rng.choice(list("mnp"), n)
    )  # the reference level comes last
    data["k"], data["firm"] = (
        np.where(i < 900, 10, rng.choice([2, 10, 33], n)),
        "f" + (data.t % 60).astype(str),
    )
    data["few"], data["year"] = i * 7 // n, i // 60
    data["y"] = 1 + data.x - z + (data.g == "n") + e * (1 + np.abs(z))
    data.loc[700:1399, "z"] = np.nan  # a whole block
    data.loc[[5, 2_000], ["w", "g"]] = [[0.0, "m"], [1.0, None]]
    return data


FORMULAS = [
    "y ~ x + z",
    "y ~ poly(x, 4) * g + scale(z) + factor(k)",
    'I(y - mean(y)) ~ ns(x, 4) + relevel(g, "n") + I(z > median(z)) + offset(z)',
    "y ~ 0 + cut(scale(x), c(-Inf, 0, 1, Inf)) + poly(I(z / sd(z) - min(z)), 2) + I(k == 2)",
    "y ~ x + I(2 * x) + I(x + z / 1e6)",
]
ERRORS = [
    {"errors": "HC0", "weights": "w"},
    {"errors": "HC3", "adjust": True, "weights": "1 / (1 + x^2)"},
    {"cluster": "firm"},
    {"cluster": "few"},
    {"cluster": ["firm", "year"], "errors": "CR1"},
    {"cluster": ["few", "k"]},
    {"time": "t"},
    {"time": "t", "horizon": 12},
    {"time": "t", "errors": "cosine"},
    {"cluster": "t"},
    {"time": "t", "lags": 9},
    {"time": "year", "unit": "firm"},
    {"time": "year", "unit": "firm", "errors": "cosine"},
]


def same_fit(got, want, rtol=1e-9):
    assert got._is_in_parts
    assert (got.terms, got._covariance.label) == (want.terms, want._covariance.label)
    assert got._sample.dropped_summary() == want._sample.dropped_summary()
    for key in ("estimate", "std_error", "ci_low"):
        close(got._coefficient_columns()[key], want._coefficient_columns()[key], rtol)
    close(*([model.stats.r2, model.stats.loglik, model.stats.f] for model in (got, want)), rtol)
